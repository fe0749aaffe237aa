//! How many addresses a node should hold.

use serde::{Deserialize, Serialize};

/// A node's targets, for each family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Targets {
    /// Addresses to keep ready beyond those in use. 0 acts as 1, so that a pool always grows.
    pub warm: u32,
    /// Addresses to hold in all, however few are in use.
    pub minimum: u32,
    /// The most addresses to hold.
    pub capacity: u32,
}

/// A node's addresses of one family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Assigned to pods.
    pub used: u32,
    /// Ready for a new pod.
    pub warm: u32,
    /// Freed too recently for another pod to get them.
    pub cooling: u32,
    /// Asked for and not yet granted.
    pub requested: u32,
}

impl Targets {
    /// How many more addresses to ask for or, if negative, how many fewer to have available.
    pub(super) fn change(self, counts: Counts) -> i64 {
        let available = i64::from(counts.warm) + i64::from(counts.requested);
        let busy = i64::from(counts.used) + i64::from(counts.cooling);
        let total = (busy + i64::from(self.warm.max(1)))
            .max(self.minimum.into())
            .min(self.capacity.into());
        (total - busy).max(0) - available
    }
}
