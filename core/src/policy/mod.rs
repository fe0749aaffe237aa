//! What the cloud makes of a silent node.
//!
//! The [`Judge`] turns lease renewals into a [`Ruling`] for each node, [`plan`] turns a ruling into
//! the next writes, and [`choose_voters`] picks each pool's Raft voters. On the node,
//! [`Settling`] says when an outage is over.

mod facts;
mod judge;
mod objects;
pub mod pace;
mod planner;
mod settling;
#[cfg(test)]
mod tests;
mod tolerations;
mod trail;
mod verdict;
mod voters;
mod witness;

pub use facts::{Autonomy, NodeFacts, PoolRules, Renewal, Renewer};
pub use judge::Judge;
pub use objects::{NodeReady, NodeState, PodReady, PodState, Reason, Record, Recorded, Write};
pub use planner::plan;
pub use settling::{DEFAULT_SETTLE, Outage, Settling};
pub use tolerations::{Covers, Lifted, Toleration, Tolerations};
pub use verdict::{Hold, Loss, Ruling, Verdict};
pub use voters::{Candidate, choose_voters};
