//! Decides which views go when the cache is full, and whether one would fit again.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::share;

/// What a place in a view takes, about, even if its object is shared.
const MEMBER_SIZE: usize = 64;
/// A full cache frees this fraction of a limit at a time, so as not to choose at every request.
const SLACK: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The objects' size as they are held.
    pub(crate) bytes: usize,
    pub(crate) views: usize,
}

/// How much there is of all that is limited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Load {
    pub(super) bytes: usize,
    pub(super) views: usize,
    pub(super) members: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Bytes,
    Views,
    Members,
}

/// One view, in the measure that has run out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) identity: Identity,
    /// What it would take if it were alone.
    pub(super) whole: usize,
    /// With what it shares split evenly.
    pub(super) fair: usize,
    pub(super) is_fed: bool,
    pub(super) idle_hours: u32,
    pub(super) confirmed: Timestamp,
}

impl Measure {
    const ALL: [Self; 3] = [Self::Bytes, Self::Views, Self::Members];

    pub(super) fn of(self, load: Load) -> usize {
        match self {
            Self::Bytes => load.bytes,
            Self::Views => load.views,
            Self::Members => load.members,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Bytes | Self::Members => "cache.maxSizeMiB",
            Self::Views => "views",
        }
    }
}

impl Limits {
    pub(super) fn exceeded_by(self, load: Load) -> Option<Measure> {
        (Measure::ALL.into_iter()).find(|measure| measure.of(load) > self.of(*measure))
    }

    /// The indices of the claims to drop next; at least one, if there are any.
    pub(super) fn victims(self, measure: Measure, claims: &[Claim]) -> Vec<usize> {
        let limit = self.of(measure);
        if let Some(hopeless) = claims.iter().position(|claim| claim.whole > limit) {
            return vec![hopeless];
        }
        let amounts = claims.iter().map(|claim| (claim.identity, claim.fair));
        let greediest = share::greediest(amounts);
        let mut theirs = Vec::from_iter(claims.iter().enumerate());
        theirs.retain(|(_, claim)| greediest.is_none_or(|identity| identity == claim.identity));
        let largest = theirs.iter().map(|(_, claim)| claim.fair).max();
        let is_small = |claim: &Claim| Some(2 * claim.fair) < largest;
        theirs.sort_by_key(|(_, claim)| {
            let idle = Reverse(claim.idle_hours);
            (is_small(claim), claim.is_fed, idle, claim.confirmed)
        });
        let total: usize = theirs.iter().map(|(_, claim)| claim.fair).sum();
        let (slack, mut freed) = (limit.min(total) / SLACK, 0);
        let is_spare = |claim: &Claim| !claim.is_fed && claim.identity != Identity::Node;
        let doomed = theirs.iter().enumerate().take_while(|(rank, (_, claim))| {
            freed += claim.fair;
            *rank == 0 || (freed <= slack && is_spare(claim) && !is_small(claim))
        });
        doomed.map(|(_, (index, _))| *index).collect()
    }

    /// Whether a view that takes `need` would stay: there is room and some to spare, or another
    /// identity has so much more that it would give way.
    pub(super) fn would_keep(
        self,
        identity: Identity,
        need: Load,
        total: Load,
        by_identity: &HashMap<Identity, Load>,
    ) -> bool {
        Measure::ALL.into_iter().all(|measure| {
            let (limit, need) = (self.of(measure), measure.of(need));
            let need = need.saturating_add(need / 8);
            let own = by_identity.get(&identity).map_or(0, |own| measure.of(*own));
            let own = own.saturating_add(need);
            let mut pods = by_identity
                .iter()
                .filter(|(who, _)| **who != Identity::Node);
            measure.of(total).saturating_add(need) <= limit
                || match identity {
                    Identity::Node => own <= limit,
                    Identity::Account(_) => pods.any(|(_, load)| measure.of(*load) / 2 >= own),
                }
        })
    }

    fn of(self, measure: Measure) -> usize {
        measure.of(Load {
            bytes: self.bytes,
            views: self.views,
            members: self.bytes / MEMBER_SIZE,
        })
    }
}
