//! What crosses a node's uplink: the kubelet's renewals, the hub's watches and delegated writes.

use std::time::Duration;

use holdfast_core::policy::{HubSign, NodeReady, PodReady, Renewer};
use holdfast_core::pool::{Access, Attempt, Delegation, Outcome};

use super::Plant;
use super::bad_links::Link;
use super::edge::EdgeEvent;
use super::stock::replace_readiness;
use super::world::{CLOUD_STEP, Event, Ms, SECOND, World};

/// A hub gives up on its uplink this long after a request went unanswered.
pub const GIVE_UP: Ms = 4 * SECOND;

/// What a hub knows of the cloud.
#[derive(Default)]
pub struct Belief {
    pub down: bool,
    pub down_since: Ms,
    roster_current: bool,
    /// A probe or a read of the roster is under way.
    asking: bool,
    certificate_asked: Option<Ms>,
    /// The version of its lease that the kubelet has.
    lease_version: u64,
    renewing: bool,
}

/// A kubelet's renewal on its way up.
pub struct OwnRenewal {
    node: usize,
    /// The run of the hub that sent it.
    run: u32,
    by: Renewer,
    sign: HubSign,
}

pub enum CloudEvent {
    RenewalStored,
    RenewalConflicted,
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
        let is_served = edge.hub_runs(self.now) || (edge.is_hubless && edge.kubelet_answers());
        if !tries || !is_served || edge.belief.renewing {
            let pause = self.rng.u64(200..2 * SECOND);
            return self.after(pause, Event::Kubelet(node));
        }
        if edge.is_hubless && self.is_api_late() {
            return self.after(CLOUD_STEP, Event::Kubelet(node));
        }
        let pause = interval + self.rng.u64(..interval / 25);
        self.after(pause, Event::Kubelet(node));
        if self.edges[node].is_hubless {
            return self.renew_without_hub(node);
        }
        self.send_renewal(node);
    }

    /// With no hub to change them, the lease keeps its annotations.
    fn renew_without_hub(&mut self, node: usize) {
        let is_probed = self.api.leases[node].is_probed;
        let by = Renewer::Own {
            witness: !is_probed,
            alive_peers: Vec::new(),
        };
        if !self.edges[node].is_silenced() {
            let sign = if is_probed {
                HubSign::Carried
            } else {
                HubSign::None
            };
            self.store_renewal(node, by, sign);
        }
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
        let sign = HubSign::Reports(hub.hearing(edge.clock(self.now)));
        let arrival = Event::Renewal(OwnRenewal {
            node,
            run: edge.run,
            by,
            sign,
        });
        self.report_attempt(node, Outcome::Pending);
        if let Link::Crawls(round_trip) = self.edges[node].link {
            // The hub answers the kubelet in time, and the renewal goes on without it.
            self.edges[node].belief.renewing = false;
            return self.after(round_trip / 2, arrival);
        }
        let delay = self.round_trip(node);
        self.after(delay, arrival);
    }

    fn report_attempt(&mut self, node: usize, outcome: Outcome) {
        let (is_immortal, edge) = (self.planted(Plant::ImmortalKubelet), &mut self.edges[node]);
        edge.belief.renewing = outcome == Outcome::Pending;
        // A request ends with the connection that it came on.
        if edge.kubelet_dead && !is_immortal {
            return;
        }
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

    pub fn renewal_arrives(&mut self, renewal: OwnRenewal) {
        if self.is_api_late() {
            return self.after(CLOUD_STEP, Event::Renewal(renewal));
        }
        let OwnRenewal {
            node,
            run,
            by,
            sign,
        } = renewal;
        let failing = self.time_to_fail(node);
        let (edge, version) = (&mut self.edges[node], self.api.leases[node].version);
        let is_patch = matches!(edge.link, Link::Crawls(_));
        let (delay, answer) = if edge.is_silenced() {
            (failing, CloudEvent::RenewalUnanswered)
        } else if std::mem::replace(&mut edge.belief.lease_version, version) != version && !is_patch
        {
            (0, CloudEvent::RenewalConflicted)
        } else {
            edge.belief.lease_version += 1;
            self.store_renewal(node, by, sign);
            (0, CloudEvent::RenewalStored)
        };
        self.after(delay, Event::Edge(node, run, EdgeEvent::Cloud(answer)));
    }

    fn store_renewal(&mut self, node: usize, by: Renewer, sign: HubSign) {
        let lease = &mut self.api.leases[node];
        // The proxy never lets the time go back.
        let time = (self.edges[node].wall_clock_micros(self.now)).max(lease.time + 1);
        lease.is_probed = sign == HubSign::Carried;
        lease.sign = sign;
        self.write_lease(node, time, by);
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
            self.truth.last_upset = self.truth.last_upset.max(self.now);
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
        let is_request = matches!(
            event,
            CloudEvent::RosterRead | CloudEvent::LeaseRead(_) | CloudEvent::DelegationArrives(..)
        );
        if is_request && self.is_api_late() {
            return self.tell(node, CLOUD_STEP, EdgeEvent::Cloud(event));
        }
        let (failing, edge) = (self.time_to_fail(node), &mut self.edges[node]);
        match event {
            CloudEvent::RenewalStored => self.report_attempt(node, Outcome::Stored),
            CloudEvent::RenewalConflicted => {
                self.report_attempt(node, Outcome::NotStored);
                self.edges[node].belief.renewing = true;
                self.ask(node, CloudEvent::RenewalRepeated);
            }
            CloudEvent::RenewalRepeated => self.send_renewal(node),
            CloudEvent::RosterRead => self.roster_read(node),
            CloudEvent::RenewalUnanswered => {
                self.handle_cloud(node, CloudEvent::Unanswered);
                self.report_attempt(node, Outcome::NotStored);
            }
            CloudEvent::Unanswered => {
                if !std::mem::replace(&mut edge.belief.down, true) {
                    edge.belief.down_since = self.now;
                }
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
