//! One edge node's hub: the real pool core, with its disk and its LAN.

use std::collections::BTreeMap;

use holdfast_core::Moment;
use holdfast_core::pool::{
    Answer, Call, Delegation, NodeName, Output, PoolHub, RaftMessage, Refusal, Saved, TICK,
};

use holdfast_core::routing::{Bulletin, Reports};

use super::Plant;
use super::bad_links::Link;
use super::relay::Relay;
use super::routing::Backend;
use super::uplink::{Belief, CloudEvent};
use super::world::{Event, Ms, World, moment};

const DAY_MICROS: i64 = 86_400_000_000;

pub enum EdgeEvent {
    Tick,
    Raft(usize, RaftMessage),
    Call(usize, u32, Call),
    Reply(usize, u64, Result<Answer, Refusal>),
    RenewalEnded(Delegation, bool),
    Cloud(CloudEvent),
    KnockAnswered(usize),
    /// From whom, and whether it asks for a reply.
    Bulletin(usize, Bulletin, bool),
}

#[derive(Default)]
pub struct Edge {
    pub hub: Option<PoolHub>,
    /// Counts the hub's starts and stops.
    pub run: u32,
    pub booted: Ms,
    pub frozen_until: Ms,
    pub disk: Option<Saved>,
    saved_epoch: Option<u64>,
    pub certified: bool,
    pub powered_off: bool,
    pub kubelet_dead: bool,
    /// It has no way to the cloud, of its own or through a peer.
    pub cut: bool,
    pub relay: Relay,
    pub slow: bool,
    pub link: Link,
    pub cloud_out: bool,
    /// Its kubelet talks to the API server itself.
    pub is_hubless: bool,
    /// An admission policy refuses updates to the node's first pod.
    pub refuses_pod: bool,
    /// The kubelet's last pause, while it only gets its lease.
    pub backoff: Option<Ms>,
    /// When its hub last heard from the kubelet.
    pub last_attempt: Ms,
    /// The last such time that a peer could learn of. A hub in a crash loop may end between two calls.
    pub last_proof: Ms,
    /// The last proof that each peer has had.
    pub proofs_given: BTreeMap<usize, Ms>,
    /// When it gave the last proof to any.
    pub last_answer: Ms,
    pub clock_error_days: i64,
    pub clock_has_jumped: bool,
    pub belief: Belief,
    pub power_lost: Ms,
    pub reports: Option<Reports>,
    pub backend: Backend,
    /// Whether each node's backend is failing, in this hub's copy of the cloud's list.
    pub cached_failing: Vec<bool>,
}

impl Edge {
    pub fn new(is_hubless: bool) -> Self {
        Self {
            is_hubless,
            ..Self::default()
        }
    }

    /// Whether its hub runs and has `name` on its roster.
    pub fn knows(&self, name: &NodeName) -> bool {
        let roster = self.hub.as_ref().and_then(PoolHub::roster);
        roster.is_some_and(|roster| roster.member(name).is_some())
    }

    /// The hub's monotonic clock, which starts with each run.
    pub fn clock(&self, now: Ms) -> Moment {
        moment(now - self.booted)
    }

    pub fn wall_clock_micros(&self, now: Ms) -> i64 {
        (10 + self.clock_error_days) * DAY_MICROS + now as i64 * 1000
    }

    pub fn hub_runs(&self, now: Ms) -> bool {
        self.hub.is_some() && now >= self.frozen_until
    }

    pub fn is_alive(&self, now: Ms) -> bool {
        (self.is_hubless || self.hub_runs(now)) && self.kubelet_answers()
    }
}

impl World {
    pub fn start_hub(&mut self, node: usize) {
        let edge = &mut self.edges[node];
        if edge.hub.is_some() || edge.powered_off || edge.is_hubless {
            return;
        }
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let name = self.names[node].clone();
        edge.hub = Some(PoolHub::new(
            moment(0),
            name,
            edge.disk.clone(),
            self.rng.u64(..),
            logger,
        ));
        edge.reports = Some(Reports::new(self.names[node].clone(), self.rng.u64(1..)));
        edge.booted = self.now;
        edge.belief = Belief::default();
        let phase = self.rng.u64(..200);
        self.tell(node, phase, EdgeEvent::Tick);
    }

    pub fn stop_hub(&mut self, node: usize) {
        let edge = &mut self.edges[node];
        edge.hub = None;
        edge.run += 1;
        edge.frozen_until = 0;
    }

    /// Schedules an event for the hub that runs on `node` now.
    pub fn tell(&mut self, node: usize, delay: Ms, event: EdgeEvent) {
        self.after(delay, Event::Edge(node, self.edges[node].run, event));
    }

    pub fn handle_edge(&mut self, node: usize, run: u32, event: EdgeEvent) {
        let edge = &self.edges[node];
        if edge.run != run || edge.hub.is_none() {
            return;
        }
        if self.now < edge.frozen_until {
            return self.tell(node, edge.frozen_until - self.now, event);
        }
        if matches!(event, EdgeEvent::Tick) {
            self.tell(node, TICK.as_millis() as Ms, EdgeEvent::Tick);
            self.follow_cloud(node);
            self.spread_reports(node);
            self.knock(node);
        }
        let now = self.edges[node].clock(self.now);
        let Some(hub) = &mut self.edges[node].hub else {
            return;
        };
        match event {
            EdgeEvent::Tick => hub.handle_tick(now),
            EdgeEvent::KnockAnswered(peer) => hub.handle_knock_answered(now, &self.names[peer]),
            EdgeEvent::Raft(from, message) => {
                hub.handle_raft(now, &self.names[from], &message).ok();
            }
            EdgeEvent::Reply(from, nonce, reply) => {
                hub.handle_reply(now, &self.names[from], nonce, reply)
            }
            EdgeEvent::RenewalEnded(delegation, stored) => {
                hub.handle_renewal_ended(&delegation, stored)
            }
            EdgeEvent::Call(from, callers_run, call) => {
                let reply = EdgeEvent::Reply(
                    node,
                    call.nonce,
                    hub.handle_call(now, &self.names[from], call),
                );
                let edge = &mut self.edges[node];
                if edge.last_attempt >= edge.booted {
                    (edge.last_proof, edge.last_answer) = (edge.last_attempt, self.now);
                    edge.proofs_given.insert(from, edge.last_attempt);
                }
                if self.edges[from].run == callers_run {
                    self.transmit(node, from, reply);
                }
            }
            EdgeEvent::Bulletin(from, bulletin, wants_reply) => {
                self.take_bulletin(node, from, bulletin, wants_reply)
            }
            EdgeEvent::Cloud(event) => self.handle_cloud(node, event),
        }
        while let Some(output) = self.edges[node].hub.as_mut().and_then(PoolHub::poll_output) {
            self.carry_out(node, output);
        }
        self.check_leader(node);
    }

    fn carry_out(&mut self, node: usize, output: Output) {
        let (to, event) = match output {
            Output::Save(saved) => return self.save(node, saved),
            Output::Renew(delegation) => return self.start_delegation(node, delegation),
            Output::Call(..) if self.planted(Plant::NoStandIn) && !self.leads(node) => return,
            Output::Call(to, call) => (to, EdgeEvent::Call(node, self.edges[node].run, call)),
            Output::Raft(to, message) => (to, EdgeEvent::Raft(node, message)),
        };
        if let Some(to) = self.index_of(to.as_str()) {
            self.transmit(node, to, event);
        }
    }

    fn save(&mut self, node: usize, saved: Option<Saved>) {
        let (forgets, edge) = (self.planted(Plant::ForgetsVotes), &mut self.edges[node]);
        let epoch = (edge.hub.as_ref().and_then(PoolHub::roster)).map(|roster| roster.epoch());
        let is_of_same_roster = std::mem::replace(&mut edge.saved_epoch, epoch) == epoch;
        if !(forgets && is_of_same_roster) {
            edge.disk = saved;
        }
    }

    pub fn transmit(&mut self, from: usize, to: usize, event: EdgeEvent) {
        let roll_call = !matches!(event, EdgeEvent::Raft(..));
        if self.edges[from].certified
            && self.edges[to].certified
            && let Some(delay) = self
                .lan
                .transit(self.now, (from, to), roll_call, &mut self.rng)
        {
            self.tell(to, delay, event);
        }
    }

    pub fn leads(&self, node: usize) -> bool {
        let hub = self.edges[node].hub.as_ref();
        hub.and_then(PoolHub::leader) == Some(&self.names[node])
    }
}
