//! The checks. They judge by what is really so, which no hub and no controller can see.

use std::collections::BTreeMap;

use holdfast_core::policy::{Autonomy, NodeReady, PodReady};
use holdfast_core::pool::Group;

use super::Guarantee;
use super::api::Pod;
use super::earshot::Earshot;
use super::setup::Timings;
use super::world::{Ms, SECOND, World};

const LEASE_TARGET: Ms = 20 * SECOND;
const ENDPOINTS_TARGET: Ms = 40 * SECOND;
/// A write that was planned before a node's renewal may land this long after it.
const UNDER_WAY: Ms = 2 * SECOND;

#[derive(Default)]
pub struct Promise {
    changed: Vec<usize>,
    leaders: BTreeMap<(Group, u64), usize>,
    /// The latest term of each node's hub.
    terms: BTreeMap<usize, (Group, u64)>,
    /// For each epoch, the last term in which a wiped disk may have held a vote.
    forgotten: BTreeMap<u64, (Group, u64)>,
}

impl Promise {
    pub fn pods_changed(&mut self, node: usize) {
        self.changed.push(node);
    }

    pub fn disk_wiped(&mut self, node: usize) {
        if let Some(term) = self.terms.remove(&node) {
            let last = self.forgotten.entry(term.0.epoch).or_insert(term);
            *last = term.max(*last);
        }
    }
}

impl World {
    pub fn check_node(&mut self, node: usize) {
        self.check_kept(node);
        self.check_lease(node);
        self.check_gone(node);
        self.check_closed(node);
        self.check_left_to_stock(node);
    }

    pub fn check_step(&mut self) {
        while let Some(node) = self.promise.changed.pop() {
            self.check_kept(node);
        }
    }

    fn check_kept(&mut self, node: usize) {
        let mut pods = self.api.nodes[node].pods.iter();
        let Some(wrong) = pods.find(|pod| pod.healthy != (pod.state.ready == PodReady::True))
        else {
            return;
        };
        if !wrong.healthy {
            self.violate(
                Guarantee::HonestReadiness,
                format!("an unready pod of n{node:02} was made ready"),
            );
        } else if self.is_covered(node) {
            self.violate(
                Guarantee::NoWrongEviction,
                format!("a pod of n{node:02} is out of its endpoints"),
            );
        }
    }

    pub fn check_eviction(&mut self, node: usize) {
        if self.is_covered(node) || self.api.nodes[node].autonomy == Autonomy::Forever {
            self.violate(
                Guarantee::NoWrongEviction,
                format!("a pod of n{node:02} was evicted"),
            );
        }
    }

    fn check_lease(&mut self, node: usize) {
        let written = self.api.leases[node].written;
        let untroubled = |since: Ms| since + self.catching_up() < written;
        if self.timings != Timings::PRODUCTION
            || !self.truth.standings[node].exposed.is_none_or(untroubled)
            || !untroubled(self.truth.controller_away)
            || self.truth.standings[node].excused > written
        {
            return;
        }
        let gap = self.now - written;
        self.tally.longest_lease_gap_ms = self.tally.longest_lease_gap_ms.max(gap);
        if gap > LEASE_TARGET {
            self.violate(
                Guarantee::LeaseTarget,
                format!("the lease of n{node:02} is {gap} ms old"),
            );
        }
    }

    fn check_gone(&mut self, node: usize) {
        let Some(died) = self.truth.standings[node].dead_since else {
            return;
        };
        let witnesses = self
            .peers(node)
            .filter_map(|peer| match self.earshot(peer, node) {
                Earshot::Hears(since) => Some(since.max(self.truth.standings[peer].witness_since?)),
                Earshot::Doubtful | Earshot::Deaf => None,
            });
        let Some(watched) = witnesses
            .min()
            .map(|since| since.max(self.truth.controller_away))
        else {
            return;
        };
        let (object, interval) = (&self.api.nodes[node], self.timings.interval);
        let died = died.max(self.truth.standings[node].excused);
        let shown_for = self.now.saturating_sub(died.max(watched));
        // The last proof runs out, the witness's run begins and spans its window, and it renews.
        let deadline =
            (interval + 5 * SECOND) + interval + (interval + 10 * SECOND) + interval + 5 * SECOND;
        let toleration = self.timings.toleration_seconds.unsigned_abs() * SECOND;
        let serving = object
            .pods
            .iter()
            .any(|pod| pod.state.ready == PodReady::True);
        // A pod whose time limits cannot be lifted or put back is not evicted.
        let is_free = |pod: &Pod| {
            (pod.restore_refused).is_none_or(|at| self.now - at > toleration + UNDER_WAY)
                && !self.stock.has_given_up(pod)
        };
        let kept = object.pods.iter().any(is_free) && object.autonomy == Autonomy::None;
        let plain_death = self.timings == Timings::PRODUCTION
            && self.edges[node].powered_off
            && watched + 2 * interval < died;
        if serving && plain_death {
            self.tally.slowest_endpoints_ms = self.tally.slowest_endpoints_ms.max(shown_for);
        }
        if serving
            && shown_for
                > if plain_death {
                    ENDPOINTS_TARGET
                } else {
                    deadline
                }
        {
            self.violate(
                Guarantee::NoMissedEviction,
                format!("n{node:02} has endpoints {shown_for} ms after its death"),
            );
        } else if kept && shown_for > deadline + toleration {
            self.violate(
                Guarantee::NoMissedEviction,
                format!("n{node:02} has pods {shown_for} ms after its death"),
            );
        }
    }

    /// A node is about to turn NotReady.
    pub fn check_marking(&mut self, node: usize) {
        let well_since = self.truth.standings[node].well_since;
        if self.is_managed(node) && well_since.is_some_and(|since| self.now - since > UNDER_WAY) {
            let detail = format!("n{node:02} turned NotReady, and nothing is wrong with it");
            self.violate(Guarantee::NodeStatus, detail);
        }
    }

    fn check_closed(&mut self, node: usize) {
        let (object, standing) = (&self.api.nodes[node], &self.truth.standings[node]);
        let since = (standing.last_own.max(standing.moved)).max(self.truth.controller_away);
        // A peer renews the lease once, it is overdue, and a witness has had its time.
        let deadline = 4 * self.timings.interval + 28 * SECOND;
        let is_open = object.ready == NodeReady::True && !object.closed;
        if is_open && self.is_managed(node) && self.now - since > deadline {
            let detail = format!("n{node:02} still takes new pods {deadline} ms into its absence");
            self.violate(Guarantee::NodeStatus, detail);
        }
    }

    /// Held nodes must not stop Kubernetes from evicting a dead node that is in no pool.
    fn check_left_to_stock(&mut self, node: usize) {
        let (object, standing) = (&self.api.nodes[node], &self.truth.standings[node]);
        let Some(died) = standing.dead_since.filter(|_| !self.is_managed(node)) else {
            return;
        };
        let has_moved = |other: &usize| self.truth.standings[*other].moved > 0;
        let turns = self.setup.taint_pause * self.names.len() as Ms;
        let since = (died.max(self.truth.controller_away)).max(self.api.leases[node].written);
        if !object.tainted
            && self.now - since > self.timings.node_grace + turns + 10 * SECOND
            && (0..self.names.len()).filter(has_moved).count() <= 2
        {
            let detail = format!("n{node:02} is dead and in no pool, and has no taint");
            self.violate(Guarantee::NoMissedEviction, detail);
        }
    }

    pub fn check_leader(&mut self, node: usize) {
        let term = self.edges[node].hub.as_ref().and_then(|hub| hub.term());
        self.promise.terms.extend(term.map(|term| (node, term)));
        let Some(term) = term.filter(|_| self.leads(node)) else {
            return;
        };
        let first = self.promise.leaders.insert(term, node);
        if first.is_none() {
            self.trace(format_args!("n{node:02} leads {term:?}"));
        }
        let forgotten = self.promise.forgotten.get(&term.0.epoch);
        if first.is_some_and(|first| first != node) && forgotten.is_none_or(|last| term > *last) {
            self.violate(
                Guarantee::OneLeader,
                format!("{first:?} and {node} both lead {term:?}"),
            );
        }
    }

    pub fn check_recovery(&mut self) {
        for node in 0..self.names.len() {
            let (object, hub) = (&self.api.nodes[node], self.edges[node].hub.as_ref());
            let restored = object.pods.iter().all(|pod| {
                let tolerations = &pod.state.tolerations;
                tolerations.lifted.is_empty()
                    && tolerations
                        .entries
                        .iter()
                        .all(|entry| entry.seconds.is_some())
            });
            let leaders = self
                .peers(node)
                .chain([node])
                .filter(|member| self.leads(*member))
                .count();
            let pool_works = object.pool.is_none()
                || (leaders == 1
                    && hub.is_some_and(|hub| hub.leader().is_some() && hub.dead().is_empty()));
            if object.ready != NodeReady::True
                || object.excluded
                || object.closed
                || object.record.is_some()
                || !restored
            {
                self.violate(
                    Guarantee::Recovery,
                    format!("n{node:02} is left as {object:?}"),
                );
            } else if !pool_works {
                let view = hub.map(|hub| (hub.leader(), hub.dead(), hub.term()));
                self.violate(
                    Guarantee::Recovery,
                    format!("n{node:02} has {leaders} leaders and sees {view:?}"),
                );
            }
        }
    }
}
