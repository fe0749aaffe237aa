//! The node's addresses at a glance.

use holdfast_core::ipam::{Counts, PerFamily, Supply};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub supply: Option<Supply>,
    pub counts: PerFamily<Counts>,
    pub waiting: u32,
    /// Why the book cannot be read or written.
    pub problem: Option<String>,
}
