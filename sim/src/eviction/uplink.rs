//! What crosses a node's uplink: the kubelet's renewals, the hub's watches and delegated writes.

use std::time::Duration;

use holdfast_core::policy::{NodeReady, PodReady, Renewer};
use holdfast_core::pool::{Access, Attempt, Delegation, Outcome};

use super::Plant;
use super::bad_links::Link;
use super::edge::EdgeEvent;
use super::stock::replace_readiness;
use super::world::{Event, Ms, SECOND, World};

/// A hub gives up on its uplink this long after a request went unanswered.
const GIVE_UP: Ms = 4 * SECOND;

/// What a hub knows of the cloud.
#[derive(Default)]
pub struct Belief {
    pub down: bool,
    roster_current: bool,
    /// A probe or a read of the roster is under way.
    asking: bool,
    certificate_asked: Option<Ms>,
    /// The version of its lease that the kubelet has.
    lease_version: u64,
    renewing: bool,
}

pub enum CloudEvent {
    RenewalArrives(Renewer),
    RenewalRepeated,
    RenewalUnanswered,
    Unanswered,
    Probed,
    RosterRead,
    LeaseRead(Delegation),
    DelegationArrives(Delegation, u64),
}

impl World {
    fn round_trip(&mut self, node: usize) -> Ms {
        if let Link::Crawls(round_trip) = self.edges[node].link {
            return round_trip + self.rng.u64(..round_trip / 10);
        }
        match self.edges[node].slow {
            true if self.rng.u8(..20) == 0 => self.rng.u64(1200..1800),
            true => 600,
            false => self.rng.u64(10..100),
        }
    }

    /// How long a request that fails takes to do so.
    fn time_to_fail(&self, node: usize) -> Ms {
        let edge = &self.edges[node];
        if edge.link == Link::Errs && !edge.cut {
            1
        } else {
            GIVE_UP
        }
    }

    fn ask(&mut self, node: usize, event: CloudEvent) {
        let delay = self.round_trip(node);
        self.tell(node, delay, EdgeEvent::Cloud(event));
    }

    /// Whether a node's renewals get through, or will as soon as its hub finds out that they can.
    pub fn is_connected(&self, node: usize) -> bool {
        self.edges[node].is_alive(self.now) && !self.edges[node].is_silenced()
    }

    pub fn kubelet_renews(&mut self, node: usize) {
        if let Some(pause) = self.kubelet_backoff(node) {
            return self.after(pause, Event::Kubelet(node));
        }
        let (edge, interval) = (&self.edges[node], self.timings.interval);
        let tries = !edge.kubelet_dead || self.planted(Plant::ImmortalKubelet);
        if !tries || !edge.hub_runs(self.now) || edge.belief.renewing {
            let pause = self.rng.u64(200..2 * SECOND);
            return self.after(pause, Event::Kubelet(node));
        }
        let pause = interval + self.rng.u64(..interval / 25);
        self.after(pause, Event::Kubelet(node));
        self.send_renewal(node);
    }

    fn send_renewal(&mut self, node: usize) {
        let edge = &self.edges[node];
        let Some(hub) = edge
            .hub
            .as_ref()
            .filter(|_| !edge.belief.down && !edge.kubelet_dead)
        else {
            return self.report_attempt(node, Outcome::NotStored);
        };
        let said = (!self.planted(Plant::NoTestimony)).then(|| hub.testimony(edge.clock(self.now)));
        let said = said.unwrap_or_default();
        let by = Renewer::Own {
            witness: said.abstention.is_none(),
            alive_peers: said.alive.iter().map(ToString::to_string).collect(),
        };
        self.report_attempt(node, Outcome::Pending);
        let arrival = CloudEvent::RenewalArrives(by);
        if let Link::Crawls(round_trip) = self.edges[node].link {
            // The hub answers the kubelet in time, and the renewal goes on without it.
            self.edges[node].belief.renewing = false;
            return self.tell(node, round_trip / 2, EdgeEvent::Cloud(arrival));
        }
        self.ask(node, arrival);
    }

    fn report_attempt(&mut self, node: usize, outcome: Outcome) {
        let edge = &mut self.edges[node];
        edge.belief.renewing = outcome == Outcome::Pending;
        edge.last_attempt = self.now;
        let attempt = Attempt {
            at: edge.clock(self.now),
            wall_clock_micros: edge.wall_clock_micros(self.now),
            interval: Duration::from_millis(self.timings.interval),
            outcome,
        };
        if let Some(hub) = &mut edge.hub {
            hub.handle_attempt(attempt);
        }
    }

    fn renewal_arrives(&mut self, node: usize, by: Renewer) {
        let failing = self.time_to_fail(node);
        let (edge, lease) = (&mut self.edges[node], &self.api.leases[node]);
        if edge.is_silenced() {
            return self.tell(
                node,
                failing,
                EdgeEvent::Cloud(CloudEvent::RenewalUnanswered),
            );
        }
        let is_patch = matches!(edge.link, Link::Crawls(_));
        let held = std::mem::replace(&mut edge.belief.lease_version, lease.version);
        if held != lease.version && !is_patch {
            self.report_attempt(node, Outcome::NotStored);
            self.edges[node].belief.renewing = true;
            return self.ask(node, CloudEvent::RenewalRepeated);
        }
        edge.belief.lease_version += 1;
        // The proxy never lets the time go back.
        let time = edge.wall_clock_micros(self.now).max(lease.time + 1);
        self.write_lease(node, time, by);
        self.report_attempt(node, Outcome::Stored);
        if self.api.nodes[node].ready != NodeReady::True {
            self.stock.hear(self.now, node);
            self.write_node(node, |object| object.ready = NodeReady::True);
        }
        self.write_pods(node, |pod| {
            replace_readiness(pod, PodReady::Overridden, PodReady::True)
        });
    }

    /// What the hub's driver does at each tick.
    pub fn follow_cloud(&mut self, node: usize) {
        let edge = &mut self.edges[node];
        let (now, is_cut, belief) = (edge.clock(self.now), edge.is_cut(), &mut edge.belief);
        let Some(hub) = &mut edge.hub else { return };
        let access = Access {
            uplink: !belief.down,
            identity: edge.certified,
            roster_current: belief.roster_current,
        };
        hub.handle_access(now, access);
        let published = self.api.nodes[node]
            .pool
            .and_then(|pool| self.api.rosters[pool].as_ref());
        let published = published.filter(|roster| roster.member(hub.name()).is_some());
        let news = !is_cut
            && published.map(|roster| roster.epoch()) != hub.roster().map(|roster| roster.epoch());
        if belief.asking || (belief.roster_current && !news) {
            return;
        }
        belief.asking = true;
        if belief.down {
            let pause = self.rng.u64(500..4 * SECOND);
            self.tell(node, pause, EdgeEvent::Cloud(CloudEvent::Probed));
        } else {
            self.ask(node, CloudEvent::RosterRead);
        }
    }

    fn roster_read(&mut self, node: usize) {
        let (failing, edge) = (self.time_to_fail(node), &mut self.edges[node]);
        if edge.is_cut() {
            return self.tell(node, failing, EdgeEvent::Cloud(CloudEvent::Unanswered));
        }
        edge.belief.asking = false;
        if !edge.certified {
            // Getting a certificate takes the controller, and some round trips.
            self.promise.last_upset = self.promise.last_upset.max(self.now);
            let asked = *edge.belief.certificate_asked.get_or_insert(self.now);
            edge.certified =
                self.controller.running && self.now - asked > self.rng.u64(SECOND..12 * SECOND);
            return;
        }
        edge.belief.roster_current = !edge.belief.down;
        let now = edge.clock(self.now);
        let roster = self.api.nodes[node]
            .pool
            .and_then(|pool| self.api.rosters[pool].clone());
        if let Some(hub) = &mut edge.hub {
            hub.handle_roster(now, roster);
        }
    }

    pub fn start_delegation(&mut self, node: usize, delegation: Delegation) {
        self.ask(node, CloudEvent::LeaseRead(delegation));
    }

    fn delegation_arrives(
        &mut self,
        node: usize,
        delegation: Delegation,
        peer: usize,
        version: u64,
    ) {
        let lease = &self.api.leases[peer];
        let pair = [&self.names[node], &self.names[peer]];
        let mut rosters = self.api.rosters.iter().flatten();
        let allowed = rosters.any(|roster| pair.iter().all(|name| roster.member(name).is_some()));
        let stored = allowed && lease.version == version;
        if stored {
            let time = match self.planted(Plant::DelegatesClock) {
                true => self.edges[node].wall_clock_micros(self.now),
                false => delegation.renew_time_micros(lease.time),
            };
            self.tally.delegations += 1;
            self.write_lease(peer, time, Renewer::Peer);
        }
        self.tell(node, 1, EdgeEvent::RenewalEnded(delegation, stored));
    }

    pub fn handle_cloud(&mut self, node: usize, event: CloudEvent) {
        let (failing, edge) = (self.time_to_fail(node), &mut self.edges[node]);
        match event {
            CloudEvent::RenewalArrives(by) => self.renewal_arrives(node, by),
            CloudEvent::RenewalRepeated => self.send_renewal(node),
            CloudEvent::RosterRead => self.roster_read(node),
            CloudEvent::RenewalUnanswered => {
                self.handle_cloud(node, CloudEvent::Unanswered);
                self.report_attempt(node, Outcome::NotStored);
            }
            CloudEvent::Unanswered => {
                edge.belief.down = true;
                edge.belief.roster_current = false;
                edge.belief.asking = false;
            }
            CloudEvent::Probed => {
                edge.belief.down &= edge.is_cut();
                edge.belief.asking = false;
            }
            CloudEvent::LeaseRead(delegation) | CloudEvent::DelegationArrives(delegation, _)
                if edge.is_cut() =>
            {
                self.tell(node, failing, EdgeEvent::Cloud(CloudEvent::Unanswered));
                self.tell(node, failing, EdgeEvent::RenewalEnded(delegation, false));
            }
            CloudEvent::LeaseRead(delegation) => {
                let fresh = edge.clock(self.now) <= delegation.not_after;
                match self.index_of(delegation.node.as_str()).filter(|_| fresh) {
                    Some(peer) => self.ask(
                        node,
                        CloudEvent::DelegationArrives(delegation, self.api.leases[peer].version),
                    ),
                    None => self.tell(node, 1, EdgeEvent::RenewalEnded(delegation, false)),
                }
            }
            CloudEvent::DelegationArrives(delegation, version) => {
                if let Some(peer) = self.index_of(delegation.node.as_str()) {
                    self.delegation_arrives(node, delegation, peer, version);
                }
            }
        }
    }
}
