//! Who could really hear whom, and whether the cloud has had time to learn it.

use holdfast_core::pool::PoolHub;

use super::bad_links::Link;
use super::world::{Ms, SECOND, World};

/// A hub calls each peer of a small pool this often.
pub const ROUND: Ms = 10 * SECOND;
/// In a larger pool, a hub may take longer to notice that a peer is out of reach.
const SMALL_POOL: usize = 5;
/// A node that renews after so long out of reach was not just about to die.
const OUTLIVED: Ms = 5 * SECOND;

/// What one member's silence about another is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earshot {
    /// The other's death must be found, counting from this moment.
    Hears(Ms),
    /// The cloud may know either way.
    Doubtful,
    /// Nothing.
    Deaf,
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub earshot: Earshot,
    /// Since when the first has been unable to reach the second's hub.
    apart_since: Option<Ms>,
    /// Since when the first has been telling the cloud the same: that it hears the second, or not.
    telling: Option<(bool, Ms)>,
}

impl Default for Pair {
    fn default() -> Self {
        Self {
            earshot: Earshot::Deaf,
            apart_since: Some(0),
            telling: None,
        }
    }
}

impl World {
    pub fn earshot(&self, witness: usize, node: usize) -> Earshot {
        self.truth.pairs[witness * self.names.len() + node].earshot
    }

    fn pair(&mut self, witness: usize, node: usize) -> &mut Pair {
        &mut self.truth.pairs[witness * self.names.len() + node]
    }

    fn epoch(&self, node: usize) -> Option<u64> {
        Some((self.edges[node].hub.as_ref().and_then(PoolHub::roster)?).epoch())
    }

    /// Whether a node's hub has its pool's latest roster, and is on it.
    pub fn knows_its_pool(&self, node: usize) -> bool {
        let published = (self.api.nodes[node].pool).and_then(|it| self.api.rosters[it].as_ref());
        published.is_some_and(|roster| self.epoch(node) == Some(roster.epoch()))
    }

    /// Whether a node's renewals get through now, with all that its hub has to say.
    pub fn testifies(&self, node: usize) -> bool {
        let edge = &self.edges[node];
        self.is_connected(node) && edge.certified && !edge.belief.down && edge.link == Link::Sound
    }

    pub fn survey_earshot(&mut self) {
        let (now, size, interval) = (self.now, self.names.len(), self.timings.interval);
        let is_noted = self.controller_works();
        for witness in 0..size {
            let epoch = self.epoch(witness);
            let tells = is_noted && self.testifies(witness) && self.knows_its_pool(witness);
            for node in (0..size).filter(|node| *node != witness) {
                let (edge, other) = (&self.edges[node], &self.edges[witness]);
                let reaches = edge.hub_runs(now) && edge.certified && other.certified;
                let reaches = reaches && self.lan.joins(witness, node);
                let are_peers = self.api.nodes[node].pool == self.api.nodes[witness].pool;
                let is_known = (epoch.is_some() && self.epoch(node) == epoch)
                    || self.edges[node].knows(&self.names[witness]);
                let is_plain = match reaches {
                    true => is_known,
                    false => size <= SMALL_POOL && self.testifies(node),
                };
                let pair = self.pair(witness, node);
                pair.apart_since = (!reaches || !is_known).then(|| pair.apart_since.unwrap_or(now));
                let since = pair.telling.filter(|(it, _)| *it == reaches);
                pair.telling = (tells && are_peers && is_plain)
                    .then(|| (reaches, since.map_or(now, |(_, since)| since)));
                pair.earshot = match (pair.telling, pair.earshot) {
                    (Some((true, _)), hears @ Earshot::Hears(_)) => hears,
                    (Some((true, since)), _) if now - since > interval + ROUND + 4 * SECOND => {
                        Earshot::Hears(now)
                    }
                    // A call goes out, misses go on for long enough, and a renewal tells of them.
                    (Some((false, since)), _) if now - since > 2 * interval + 3 * ROUND => {
                        Earshot::Deaf
                    }
                    (_, Earshot::Deaf) if reaches => Earshot::Doubtful,
                    (_, earshot) => earshot,
                };
            }
        }
    }

    /// A node's site has renewed its lease, so those that cannot reach it may have been found out.
    pub fn doubt_those_apart(&mut self, node: usize) {
        for peer in 0..self.names.len() {
            let apart_since = self.pair(peer, node).apart_since;
            if apart_since.is_some_and(|since| self.now - since >= OUTLIVED) {
                for (one, other) in [(peer, node), (node, peer)] {
                    let earshot = &mut self.pair(one, other).earshot;
                    if matches!(earshot, Earshot::Hears(_)) {
                        *earshot = Earshot::Doubtful;
                    }
                }
            }
        }
    }

    /// In another pool, a node is a stranger to all.
    pub fn forget_earshot(&mut self, node: usize) {
        for peer in 0..self.names.len() {
            for (one, other) in [(peer, node), (node, peer)] {
                let pair = self.pair(one, other);
                pair.telling = None;
                if matches!(pair.earshot, Earshot::Hears(_)) {
                    pair.earshot = Earshot::Doubtful;
                }
            }
        }
    }
}
