//! The task that owns the pool's state machine. It never waits on a peer, the disk or the cloud.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use holdfast_core::Moment;
use holdfast_core::pool::{Access, Attempt, NodeName, Output, PoolHub, Refusal, Saved, TICK};
use holdfast_core::routing::Knowledge;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::MissedTickBehavior;

use super::gossip::Gossip;
use super::input::Input;
use super::peers::Peers;
use super::status::{self, SiteStatus};
use super::{delegate, wire};
use crate::cloud::{Cloud, WatchState};
use crate::heartbeat::{PoolEnd, Renewal, Testimony};
use crate::identity::Keeper;
use crate::journal::{Earlier, Journal};
use crate::mesh::{Caller, Links};
use crate::pod_reports::PodPatch;
use crate::supervisor;
use crate::uplink::Uplink;

const INBOX_SIZE: usize = 256;

/// What the pool runs on.
pub struct Parts {
    pub node_name: NodeName,
    /// Holds the roster, the Raft state and the routing switch.
    pub state_dir: PathBuf,
    pub links: Links,
    pub identity: Keeper,
    pub cloud: Cloud,
    pub uplink: watch::Receiver<Uplink>,
    /// Down for as long as endpoints come from the cache, and so need what the site knows.
    pub settled_uplink: watch::Receiver<Uplink>,
    pub has_spares: watch::Receiver<bool>,
}

pub struct Driver {
    hub: PoolHub,
    origin: Instant,
    inbox: mpsc::Sender<Input>,
    inputs: mpsc::Receiver<Input>,
    peers: Peers,
    journal: Journal<Saved>,
    earlier: Earlier<Saved>,
    gossip: Gossip,
    delegations: status::Delegations,
    identity: Keeper,
    cloud: Cloud,
    uplink: watch::Receiver<Uplink>,
    settled_uplink: watch::Receiver<Uplink>,
    has_spares: watch::Receiver<bool>,
    status: watch::Sender<SiteStatus>,
}

impl Driver {
    pub async fn new(parts: Parts) -> (mpsc::Sender<Input>, Self) {
        let (inbox, inputs) = mpsc::channel(INBOX_SIZE);
        let file = parts.state_dir.join("pool");
        let (journal, mut earlier) = Journal::open(file, "the pool's state").await;
        let gossip = Gossip::new(parts.node_name.clone(), parts.state_dir.join("routing")).await;
        let driver = Self {
            hub: state_machine(Moment::default(), parts.node_name, earlier.at_once()),
            origin: Instant::now(),
            inbox: inbox.clone(),
            inputs,
            peers: Peers::new(parts.links),
            journal,
            earlier,
            gossip,
            delegations: status::Delegations::default(),
            identity: parts.identity,
            cloud: parts.cloud,
            uplink: parts.uplink,
            settled_uplink: parts.settled_uplink,
            has_spares: parts.has_spares,
            status: watch::Sender::default(),
        };
        (inbox, driver)
    }

    pub fn status(&self) -> watch::Receiver<SiteStatus> {
        self.status.subscribe()
    }

    pub fn knowledge(&self) -> watch::Receiver<Option<Arc<Knowledge>>> {
        self.gossip.knowledge()
    }

    pub async fn run(mut self, mut heartbeat: PoolEnd, mut patches: mpsc::Receiver<PodPatch>) {
        let mut ticks = tokio::time::interval(TICK);
        // Ticks made up for after a pause would start elections against a healthy leader.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    self.read_cloud();
                    self.hub.handle_spares(*self.has_spares.borrow());
                    self.hub.handle_tick(self.now());
                    self.publish(&heartbeat.testimony);
                    self.spread_reports();
                    self.knock();
                }
                Some(patch) = patches.recv() => {
                    let now = self.now();
                    self.gossip.reports.handle_patch(now, &patch.uid, patch.status, patch.stored);
                }
                Ok(()) = heartbeat.renewals.changed() => {
                    if let Some(renewal) = *heartbeat.renewals.borrow_and_update() {
                        self.handle_renewal(renewal);
                    }
                }
                Some(input) = self.inputs.recv() => self.handle_input(input),
                Some(saved) = self.earlier.late() => {
                    // Nothing has been saved, so the state machine has had no roster to act on.
                    self.hub = state_machine(self.now(), self.hub.name().clone(), Some(saved));
                    self.cloud.pool.mark_changed();
                    heartbeat.renewals.mark_changed();
                }
                Some(()) = self.gossip.recover() => {}
            }
            while let Some(output) = self.hub.poll_output() {
                self.carry_out(output);
            }
        }
    }

    fn now(&self) -> Moment {
        Moment::after_origin(self.origin.elapsed())
    }

    fn read_cloud(&mut self) {
        let now = self.now();
        let node_current = self.cloud.node.borrow().watch_state == WatchState::Current;
        let outside = self.cloud.is_outside_pools();
        let pool = self.cloud.pool.borrow_and_update();
        if node_current && outside {
            self.hub.handle_roster(now, None);
            self.gossip.switch(true);
        } else if pool.has_changed() && pool.watch_state == WatchState::Current {
            let roster = pool.object.as_deref().and_then(wire::published_roster);
            self.hub.handle_roster(now, roster.map(Arc::new));
            let site_routing = pool.object.as_ref().and_then(|pool| pool.spec.site_routing);
            self.gossip.switch(site_routing.unwrap_or(true));
        }
        if pool.watch_state == WatchState::Refused {
            self.identity.report_refusal();
        }
        let access = Access {
            uplink: *self.uplink.borrow() == Uplink::Up,
            identity: self.identity.certificate.borrow().is_some()
                && pool.watch_state != WatchState::Refused,
            roster_current: node_current && pool.watch_state == WatchState::Current,
        };
        self.hub.handle_access(now, access);
    }

    fn handle_renewal(&mut self, renewal: Renewal) {
        let age = i64::try_from(renewal.at.elapsed().as_micros()).unwrap_or(0);
        self.hub.handle_attempt(Attempt {
            at: Moment::after_origin(renewal.at.saturating_duration_since(self.origin)),
            wall_clock_micros: jiff::Timestamp::now().as_microsecond() - age,
            interval: renewal.lease_duration / 4,
            outcome: renewal.outcome,
        });
    }

    fn handle_input(&mut self, input: Input) {
        let now = self.now();
        match input {
            Input::Raft(caller, message, reply) => {
                let result = self.hub.handle_raft(now, &caller.node, &message);
                self.respond(caller, result, reply);
            }
            Input::Call(caller, call, reply) => {
                let result = self.hub.handle_call(now, &caller.node, call);
                self.respond(caller, result, reply);
            }
            Input::Bulletin(caller, bulletin, reply) => {
                let reports = &mut self.gossip.reports;
                let result = self.hub.admit(now, &caller.node).map(|()| {
                    reports.handle_bulletin(now, &caller.node, bulletin);
                    reports.bulletin_for(&caller.node)
                });
                self.respond(caller, result, reply);
            }
            Input::BulletinReply(from, bulletin) => {
                self.gossip.reports.handle_bulletin(now, &from, bulletin)
            }
            Input::Reply(from, nonce, reply) => self.hub.handle_reply(now, &from, nonce, reply),
            Input::KnockAnswered(node) => self.hub.handle_knock_answered(now, &node),
            Input::Survey(reply) => {
                let members = self
                    .hub
                    .roster()
                    .into_iter()
                    .flat_map(|roster| roster.members());
                let peers = members.map(|member| {
                    let is_peer = member.name != *self.hub.name();
                    let peer = is_peer.then(|| self.peers.get(self.hub.roster(), &member.name));
                    (member.name.clone(), peer.flatten())
                });
                reply.send(peers.collect()).ok();
            }
            Input::RenewalEnded(delegation, result) => {
                self.hub.handle_renewal_ended(&delegation, result.is_ok());
                self.delegations.record(now, &delegation, &result);
            }
        }
    }

    fn respond<T>(
        &mut self,
        caller: Caller,
        result: Result<T, Refusal>,
        reply: oneshot::Sender<Result<T, Refusal>>,
    ) {
        if result.is_ok() {
            self.peers.learn(caller);
        }
        // The caller may have hung up.
        reply.send(result).ok();
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Save(saved) => self.journal.save(saved),
            Output::Raft(to, message) => {
                if let Some(peer) = self.peers.get(self.hub.roster(), &to) {
                    peer.send_raft(self.journal.barrier(), message);
                }
            }
            Output::Call(to, call) => {
                if let Some(peer) = self.peers.get(self.hub.roster(), &to) {
                    let (nonce, calling) = (call.nonce, peer.roll_call(call));
                    self.spawn(async move { Some(Input::Reply(to, nonce, calling.await?)) });
                }
            }
            Output::Renew(delegation) => {
                let client = self.cloud.client.borrow().clone();
                let me = self.hub.name().clone();
                let deadline = self.origin + delegation.not_after.since(Moment::default());
                let peer = self.peers.get(self.hub.roster(), &delegation.node);
                self.spawn(async move {
                    let unstarted = async { peer?.unstarted_pods().await };
                    let result =
                        delegate::renew(client, &me, &delegation, deadline, unstarted).await;
                    Some(Input::RenewalEnded(delegation, result))
                });
            }
        }
    }

    fn spread_reports(&mut self) {
        let (now, uplink) = (self.now(), *self.settled_uplink.borrow() == Uplink::Up);
        for (to, bulletin) in self.gossip.handle_tick(now, &self.hub, uplink) {
            if let Some(peer) = self.peers.get(self.hub.roster(), &to) {
                self.spawn(async move {
                    Some(Input::BulletinReply(to, peer.exchange(bulletin).await?))
                });
            }
        }
    }

    fn knock(&mut self) {
        for to in self.hub.poll_knocks(self.now()) {
            if let Some(peer) = self.peers.get(self.hub.roster(), &to) {
                let knocking = peer.knock(self.cloud.kubelet_port());
                self.spawn(async move { knocking.await.then_some(Input::KnockAnswered(to)) });
            }
        }
    }

    /// The state machine keeps at most one call and one renewal open for each peer.
    fn spawn(&self, work: impl Future<Output = Option<Input>> + Send + 'static) {
        let inbox = self.inbox.clone();
        supervisor::short_lived(async move { inbox.send(work.await?).await.ok() });
    }

    fn publish(&mut self, testimony: &watch::Sender<(Instant, Testimony)>) {
        let now = self.now();
        self.peers.prune(self.hub.roster());
        let said = (!self.cloud.is_outside_pools())
            .then(|| wire::annotations(&self.hub.testimony(now), &self.hub.hearing(now)));
        testimony.send_replace((Instant::now(), said.unwrap_or_default()));
        let status = SiteStatus::of(&self.hub, now, self.delegations.current(now));
        self.status
            .send_if_modified(|shown| shown.become_and_log(status));
    }
}

fn state_machine(now: Moment, name: NodeName, saved: Option<Saved>) -> PoolHub {
    // raft-rs narrates each vote at its info level; the driver logs the outcome instead.
    let drain = slog::LevelFilter::new(tracing_slog::TracingSlogDrain, slog::Level::Error);
    let logger = slog::Logger::root(slog::IgnoreResult::new(drain), slog::o!());
    PoolHub::new(now, name, saved, fastrand::u64(..), logger)
}
