//! What each node is owed, by what is really so. Nothing here reads a verdict or a record.

use holdfast_core::policy::{Autonomy, Renewer};
use holdfast_core::pool::REPRIEVE_INTERVALS;

use super::bad_links::Link;
use super::control_plane::Outage;
use super::earshot::{Earshot, Pair, ROUND};
use super::world::{CLOUD_STEP, Ms, SECOND, World};

/// How late a watch may show a write.
const LAG: Ms = SECOND;
/// A kubelet that is out of reach for this long may seem to have rebooted, which ends a wait.
const LONG_SPLIT: Ms = 12 * SECOND;

#[derive(Clone, Default)]
pub struct Standing {
    /// The last moment at which the promise did not cover the node.
    pub exposed: Option<Ms>,
    /// Since when it has been dead, while in the same pool.
    pub dead_since: Option<Ms>,
    /// Since when it has been fit to show that a peer is dead.
    pub witness_since: Option<Ms>,
    /// Its first own renewal since anything was wrong at its own end.
    pub well_since: Option<Ms>,
    /// When it last renewed its own lease.
    pub last_own: Ms,
    /// When it or a peer last did.
    last_heard: Ms,
    /// When it last did so twice in a row, which ends a hold.
    settled: Ms,
    /// A peer had good reason to take it for dead, and it has not been heard from since.
    is_forfeit: bool,
    /// It was not covered when etcd was backed up, or was in another pool.
    was_exposed: bool,
    pool: Option<usize>,
    pub moved: Ms,
    /// Only its hub has failed since it was last covered, so its peers must wait for it.
    is_reprieved: bool,
    /// Until when its peers may wait for it.
    pub excused: Ms,
}

pub struct Truth {
    pub standings: Vec<Standing>,
    pub pairs: Vec<Pair>,
    pub controller_away: Ms,
    pub outage_ended: Ms,
    /// All sites were well when the cloud's last outage began, so no time limit may end a hold.
    fell_together: bool,
    /// The last fault but a power cut or a failing pod, which are what routing is timed against.
    pub last_upset: Ms,
    lan_was_whole: Ms,
    /// By when each hub has called each peer again, after a long split of the LAN.
    reacquainted: Ms,
}

impl Truth {
    pub fn new(pools: impl ExactSizeIterator<Item = Option<usize>>) -> Self {
        let standing = |pool| Standing {
            pool,
            ..Standing::default()
        };
        Self {
            pairs: vec![Pair::default(); pools.len().pow(2)],
            standings: pools.map(standing).collect(),
            controller_away: 0,
            outage_ended: 0,
            fell_together: false,
            last_upset: 0,
            lan_was_whole: 0,
            reacquainted: 0,
        }
    }

    /// The promise assumes that the controller is not away for most of a node grace.
    pub fn controller_has_rested(&self, now: Ms) -> bool {
        now - self.controller_away > 14 * SECOND
    }
}

impl World {
    /// How long after a node comes under the promise again the cloud may still act on old news:
    /// the hub finds its uplink or a peer, the kubelet renews, and the controller undoes its work.
    pub fn catching_up(&self) -> Ms {
        self.timings.interval + 14 * SECOND
    }

    pub fn peers(&self, node: usize) -> impl Iterator<Item = usize> {
        let pool = self.api.nodes[node].pool;
        (0..self.names.len()).filter(move |peer| {
            *peer != node && pool.is_some() && self.api.nodes[*peer].pool == pool
        })
    }

    pub fn is_managed(&self, node: usize) -> bool {
        let object = &self.api.nodes[node];
        object.pool.is_some() || object.autonomy != Autonomy::None
    }

    pub fn is_covered(&self, node: usize) -> bool {
        let exposed = self.truth.standings[node].exposed;
        exposed.is_none_or(|at| self.now - at > self.catching_up())
    }

    /// Whether the promise covers a node's pods now.
    fn is_protected(&self, node: usize) -> bool {
        let (edge, standing) = (&self.edges[node], &self.truth.standings[node]);
        if !edge.is_alive(self.now) {
            return standing.is_reprieved && !self.is_out_of_time(node, || true);
        }
        // An uplink is of no use until the hub has found that it is back.
        if !edge.is_silenced() && !edge.belief.down {
            let has_renewed = self.now - standing.last_own <= self.timings.interval + 5 * SECOND;
            return has_renewed || !self.is_out_of_time(node, || false);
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
        let can_help = |peer: usize| {
            let other = &self.edges[peer];
            can_speak(peer) && other.link == Link::Sound && !other.belief.down
        };
        let is_harmless = |peer: usize| {
            !self.is_connected(peer) || can_speak(peer) || self.earshot(peer, node) == Earshot::Deaf
        };
        let is_helped = self.peers(node).any(can_help);
        let is_dark = !standing.is_forfeit && self.peers(node).all(is_harmless);
        let is_dark = is_dark && self.is_managed(node);
        (is_helped || is_dark) && !self.is_out_of_time(node, || !is_helped || !self.is_known(node))
    }

    /// Whether its hub and its peers' can renew each other's leases.
    fn is_known(&self, node: usize) -> bool {
        let mut all = self.peers(node).chain([node]);
        all.all(|member| self.edges[member].hub.is_none() || self.knows_its_pool(member))
    }

    /// Whether a pool's own rules let a node go that does not renew its lease.
    fn is_out_of_time(&self, node: usize, is_silent: impl Fn() -> bool) -> bool {
        let (rules, standing) = (self.setup.rules, &self.truth.standings[node]);
        let away = u128::from(self.now - standing.settled);
        let is_limited = (!rules.autonomy && is_silent())
            || rules.max_hold.is_some_and(|it| away >= it.as_millis());
        let is_clouds_fault = self.control_plane.outage.is_some()
            || self.now - self.truth.outage_ended < self.timings.interval + 7 * SECOND;
        is_limited
            && self.api.nodes[node].autonomy == Autonomy::None
            && !(self.truth.fell_together && is_clouds_fault)
    }

    fn survey_reprieve(&mut self, node: usize) {
        let (now, edge) = (self.now, &self.edges[node]);
        let longest = self.timings.interval * u64::from(REPRIEVE_INTERVALS);
        let is_heard = self.setup.has_bad_links && edge.kubelet_answers() && !edge.is_hubless;
        let is_waited_for = |peer: usize| {
            let other = &self.edges[peer];
            other.hub.is_none() || other.knows(&self.names[node])
        };
        // Each peer counts from the last proof that it has had itself, which a round of calls renews.
        let still_waits = |peer: usize| {
            let (other, proof) = (&self.edges[peer], edge.proofs_given.get(&peer));
            other.hub.is_none()
                || proof.is_none_or(|at| now < other.booted.max(*at) + ROUND + longest)
        };
        let is_owed = is_heard
            && self.lan.is_whole()
            && self.lan.firewalled.is_none()
            && self.api.nodes[node].pool.is_some()
            && now < edge.last_proof + longest
            && self.peers(node).all(still_waits)
            && edge.last_answer >= self.truth.reacquainted
            && self.peers(node).all(is_waited_for);
        let is_sound = edge.is_alive(now) && edge.backoff.is_none() && self.is_covered(node);
        let (latest, standing) = (
            self.truth.last_upset + longest,
            &mut self.truth.standings[node],
        );
        standing.is_reprieved = is_owed && (is_sound || standing.is_reprieved);
        if is_heard && !(edge.hub_runs(now) && self.lan.has_open_port(node)) {
            standing.excused = now.min(latest) + 6 * SECOND;
        }
    }

    /// Takes stock of the truth, and checks the deadlines.
    pub fn survey(&mut self) {
        let now = self.now;
        if !self.controller_works() {
            self.truth.controller_away = now;
        }
        if self.lan.is_whole() {
            self.truth.lan_was_whole = now;
        } else if now - self.truth.lan_was_whole >= LONG_SPLIT {
            self.truth.reacquainted = now + ROUND;
        }
        self.survey_earshot();
        for node in 0..self.names.len() {
            let pool = self.api.nodes[node].pool;
            if self.truth.standings[node].pool != pool {
                self.note_move(node, pool);
            }
            self.survey_reprieve(node);
            // A cloud that is frozen catches up with nothing.
            let is_stuck = self.is_api_away() && !self.is_covered(node);
            let (protected, witness) = (self.is_protected(node) && !is_stuck, self.testifies(node));
            let (edge, standing) = (&self.edges[node], &mut self.truth.standings[node]);
            standing.exposed = standing.exposed.max((!protected).then_some(now));
            standing.dead_since = (!edge.is_alive(now)).then(|| standing.dead_since.unwrap_or(now));
            standing.witness_since = witness.then(|| standing.witness_since.unwrap_or(now));
            let is_unreachable =
                matches!(self.control_plane.outage, Some((Outage::Unreachable, _)));
            (standing.well_since).take_if(|_| is_unreachable || !edge.is_well(now));
        }
        for node in 0..self.names.len() {
            self.check_node(node);
        }
    }

    /// Counts one step of each node's time, as exempt if the node works and a check lets it off.
    pub fn count_exemptions(&mut self) {
        for node in 0..self.names.len() {
            let (edge, standing) = (&self.edges[node], &self.truth.standings[node]);
            let is_waited_for = standing.excused > self.now && !standing.is_reprieved;
            let is_catching_up = standing.exposed < Some(self.now) && !self.is_covered(node);
            let is_stranger = edge.hub.is_some() && self.is_stranger(node);
            self.tally.node_ms += CLOUD_STEP;
            if is_waited_for || is_catching_up || is_stranger {
                self.tally.exempt_node_ms += CLOUD_STEP;
            }
        }
    }

    /// Whether a node has changed its pool, and it or its peers have yet to be told.
    pub fn is_stranger(&self, node: usize) -> bool {
        let moved = self.truth.standings[node].moved;
        let pool = self.api.nodes[node].pool;
        let is_misled = |other: usize| {
            let is_peer = pool.is_some() && self.api.nodes[other].pool == pool;
            self.edges[other].hub.is_some() && self.edges[other].knows(&self.names[node]) != is_peer
        };
        let is_told =
            || !(0..self.names.len()).any(is_misled) && (pool.is_none() || self.is_known(node));
        moved > 0 && (self.now - moved < self.catching_up() || !is_told())
    }

    fn note_move(&mut self, node: usize, pool: Option<usize>) {
        self.forget_earshot(node);
        self.truth.fell_together = false;
        let standing = &mut self.truth.standings[node];
        (standing.pool, standing.moved, standing.is_reprieved) = (pool, self.now, false);
        standing.was_exposed = true;
        (standing.dead_since, standing.witness_since) = (None, None);
        standing.well_since = None;
        // Taking a node out of its pool ends its hold, whether or not it is on its way back.
        if pool.is_none() {
            standing.exposed = Some(self.now);
        }
    }

    /// The API server has stored a renewal.
    pub fn note_renewal(&mut self, node: usize, by: &Renewer) {
        if *by == Renewer::Cloud {
            return;
        }
        self.doubt_those_apart(node);
        let (now, interval, is_seen) = (self.now, self.timings.interval, self.controller_works());
        let standing = &mut self.truth.standings[node];
        let was_own = standing.last_heard == standing.last_own;
        (standing.last_heard, standing.is_forfeit) = (now, false);
        if *by == Renewer::Peer {
            return;
        }
        let since_own = now - std::mem::replace(&mut standing.last_own, now);
        let were_seen = now - since_own > self.truth.controller_away;
        if was_own && were_seen && (interval * 3 / 4..interval + 5 * SECOND).contains(&since_own) {
            standing.settled = now;
        }
        standing.well_since = standing.well_since.or(is_seen.then_some(now));
        for peer in Vec::from_iter(self.peers(node)) {
            let silence = now - self.truth.standings[peer].last_heard;
            self.truth.standings[peer].is_forfeit |= silence + LAG >= interval + 10 * SECOND
                && !self.is_covered(peer)
                && self.earshot(node, peer) != Earshot::Deaf;
        }
    }

    pub fn note_outage_begins(&mut self) {
        let (size, ended) = (self.names.len(), self.truth.outage_ended);
        for (standing, edge) in self.truth.standings.iter_mut().zip(&self.edges) {
            // It is not yet over its last trouble, and the cloud cannot wait for ever.
            (standing.well_since).take_if(|_| standing.last_own <= ended || edge.belief.down);
        }
        let is_at_rest = |it: &Standing| it.well_since.is_some() && it.settled == it.last_own;
        let has_members = |pool| self.api.nodes.iter().any(|node| node.pool == Some(pool));
        self.truth.fell_together = self.truth.standings.iter().all(is_at_rest)
            && (0..size).all(|node| self.is_covered(node))
            && (has_members(0) && has_members(1));
    }

    pub fn note_backup(&mut self) {
        for node in 0..self.names.len() {
            self.truth.standings[node].was_exposed = !self.is_covered(node);
        }
    }

    /// What the backup says of a node that was not covered then, the cloud now takes to be so.
    pub fn note_restore(&mut self) {
        self.truth.fell_together = false;
        for standing in &mut self.truth.standings {
            (standing.well_since, standing.settled) = (None, 0);
            if standing.was_exposed {
                (standing.exposed, standing.is_forfeit) = (Some(self.now), true);
            }
        }
    }
}
