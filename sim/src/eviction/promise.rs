//! The checks. They judge by what is really so, which no hub and no controller can see.

use std::collections::BTreeMap;

use holdfast_core::policy::{Autonomy, Hold, NodeReady, PodReady, Recorded};
use holdfast_core::pool::{Group, REPRIEVE_INTERVALS};

use super::Guarantee;
use super::bad_links::Link;
use super::world::{Ms, SECOND, Timings, World};

const LEASE_TARGET: Ms = 20 * SECOND;
const ENDPOINTS_TARGET: Ms = 40 * SECOND;

#[derive(Clone, Default)]
struct Standing {
    /// The last moment at which the promise did not cover the node.
    exposed: Option<Ms>,
    /// Since when it has been dead, while in the same pool.
    dead_since: Option<Ms>,
    /// Since when it has been fit to show that a peer is dead.
    witness_since: Option<Ms>,
    pool: Option<usize>,
    /// Only its hub has failed since it was last covered, so its peers must wait for it.
    is_reprieved: bool,
    /// Until when its peers may wait for it.
    excused: Ms,
}

pub struct Promise {
    standings: Vec<Standing>,
    changed: Vec<usize>,
    leaders: BTreeMap<(Group, u64), usize>,
    controller_away: Ms,
    /// After a lost disk, a member may vote twice in one term.
    pub votes_forgotten: bool,
    pub faults_end: Ms,
    /// The last fault but a power cut or a failing pod, which are what routing is timed against.
    pub last_upset: Ms,
    /// Whether a node has changed its pool, after which hubs may differ on who belongs to it.
    pub moved: bool,
}

impl Promise {
    pub fn new(size: usize) -> Self {
        Self {
            standings: vec![Standing::default(); size],
            changed: Vec::new(),
            leaders: BTreeMap::new(),
            controller_away: 0,
            votes_forgotten: false,
            faults_end: 0,
            last_upset: 0,
            moved: false,
        }
    }

    pub fn pods_changed(&mut self, node: usize) {
        self.changed.push(node);
    }

    /// The promise assumes that the controller is not away for most of a node grace.
    pub fn controller_has_rested(&self, now: Ms) -> bool {
        now - self.controller_away > 14 * SECOND
    }
}

impl World {
    /// How long after a node comes under the promise again the cloud may still act on old news:
    /// the hub finds its uplink or a peer, the kubelet renews, and the controller undoes its work.
    fn catching_up(&self) -> Ms {
        self.timings.interval + 14 * SECOND
    }

    fn peers(&self, node: usize) -> impl Iterator<Item = usize> {
        let pool = self.api.nodes[node].pool;
        (0..self.names.len()).filter(move |peer| {
            *peer != node && pool.is_some() && self.api.nodes[*peer].pool == pool
        })
    }

    /// Whether the promise covers a node's pods now.
    fn is_protected(&self, node: usize) -> bool {
        let (edge, object) = (&self.edges[node], &self.api.nodes[node]);
        // An uplink is of no use until the hub has found that it is back.
        if !edge.is_alive(self.now) || !(edge.is_silenced() || edge.belief.down) {
            return edge.is_alive(self.now) || self.promise.standings[node].is_reprieved;
        }
        let can_speak = |peer: usize| {
            let other = &self.edges[peer];
            other.hub_runs(self.now)
                && !other.is_silenced()
                && other.certified
                && edge.certified
                && self.lan.joins(node, peer)
        };
        // A peer on a bad link may fail to delegate, but is no witness against one that it hears.
        let can_help = |peer: usize| can_speak(peer) && self.edges[peer].link == Link::Sound;
        let is_harmless = |peer: usize| !self.is_connected(peer) || can_speak(peer);
        let found_dead = matches!(
            object.record.map(|record| record.state),
            Some(Recorded::Lost(_) | Recorded::Held(Hold::AutonomousDead))
        );
        // A node that is already lost stays lost when its pool goes dark.
        let dark = !found_dead && self.peers(node).all(is_harmless);
        let managed = object.pool.is_some() || object.autonomy != Autonomy::None;
        self.peers(node).any(can_help) || (dark && managed)
    }

    fn survey_reprieve(&mut self, node: usize) {
        let (now, edge) = (self.now, &self.edges[node]);
        let longest = self.timings.interval * u64::from(REPRIEVE_INTERVALS);
        let is_heard = self.has_bad_links && edge.kubelet_answers();
        let is_owed = is_heard
            && self.lan.is_whole()
            && !self.promise.moved
            && self.api.nodes[node].pool.is_some()
            && now < edge.last_attempt + longest;
        let is_sound = edge.is_alive(now) && edge.backoff.is_none() && self.is_covered(node);
        let (latest, standing) = (
            self.promise.last_upset + longest,
            &mut self.promise.standings[node],
        );
        standing.is_reprieved = is_owed && (is_sound || standing.is_reprieved);
        if is_heard && !edge.hub_runs(now) {
            standing.excused = now.min(latest) + 6 * SECOND;
        }
    }

    /// Takes stock of the truth, and checks the deadlines.
    pub fn survey(&mut self) {
        let now = self.now;
        if !self.controller.running || self.controller.standby || self.is_etcd_frozen() {
            self.promise.controller_away = now;
        }
        for node in 0..self.names.len() {
            self.survey_reprieve(node);
            let (protected, pool) = (self.is_protected(node), self.api.nodes[node].pool);
            let edge = &self.edges[node];
            let witness = self.is_connected(node)
                && edge.certified
                && !edge.belief.down
                && edge.link == Link::Sound;
            let standing = &mut self.promise.standings[node];
            if std::mem::replace(&mut standing.pool, pool) != pool {
                (standing.dead_since, standing.witness_since) = (None, None);
                // Taking a node out of its pool ends its hold, whether or not it is on its way back.
                if pool.is_none() {
                    standing.exposed = Some(now);
                }
            }
            standing.exposed = if protected {
                standing.exposed
            } else {
                Some(now)
            };
            standing.dead_since = (!edge.is_alive(now)).then(|| standing.dead_since.unwrap_or(now));
            standing.witness_since = witness.then(|| standing.witness_since.unwrap_or(now));
        }
        for node in 0..self.names.len() {
            self.check_kept(node);
            self.check_lease(node);
            self.check_gone(node);
        }
    }

    fn is_covered(&self, node: usize) -> bool {
        let exposed = self.promise.standings[node].exposed;
        exposed.is_none_or(|at| self.now - at > self.catching_up())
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
            || !self.promise.standings[node].exposed.is_none_or(untroubled)
            || !untroubled(self.promise.controller_away)
            || self.promise.standings[node].excused > written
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
        let Some(died) = self.promise.standings[node].dead_since else {
            return;
        };
        let witnesses = self
            .peers(node)
            .filter_map(|peer| self.promise.standings[peer].witness_since);
        let Some(watched) = witnesses
            .min()
            .map(|since| since.max(self.promise.controller_away))
        else {
            return;
        };
        let (object, interval) = (&self.api.nodes[node], self.timings.interval);
        let died = died.max(self.promise.standings[node].excused);
        let shown_for = self.now.saturating_sub(died.max(watched));
        // The last proof runs out, the witness's run begins and spans its window, and it renews.
        let deadline =
            (interval + 5 * SECOND) + interval + (interval + 10 * SECOND) + interval + 5 * SECOND;
        let toleration = self.timings.toleration_seconds.unsigned_abs() * SECOND;
        let serving = object
            .pods
            .iter()
            .any(|pod| pod.state.ready == PodReady::True);
        let kept = !object.pods.is_empty() && object.autonomy == Autonomy::None;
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

    pub fn check_leader(&mut self, node: usize) {
        let term = self.edges[node].hub.as_ref().and_then(|hub| hub.term());
        let Some(term) = term.filter(|_| self.leads(node)) else {
            return;
        };
        let first = self.promise.leaders.insert(term, node);
        if first.is_none() {
            self.trace(format_args!("n{node:02} leads {term:?}"));
        }
        if first.is_some_and(|first| first != node) && !self.promise.votes_forgotten {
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
