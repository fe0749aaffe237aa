//! What the cloud makes of a silent node.
//!
//! The [`Judge`] turns lease renewals into a [`Ruling`] for each node, [`plan`] turns a ruling into
//! the next writes, and [`choose_voters`] picks each pool's Raft voters. On the node,
//! [`Settling`] says when an outage is over.

mod brake;
mod facts;
mod history;
mod judge;
mod mesh;
mod objects;
pub mod pace;
mod planner;
mod settling;
mod taints;
#[cfg(test)]
mod tests;
mod tolerations;
mod verdict;
mod voters;
mod witness;

pub use brake::BRAKE_LINGERS;
pub use facts::{Autonomy, NodeFacts, PoolRules, Renewal, Renewer, renew_time_step};
pub use judge::Judge;
pub use mesh::{DeafPair, Deafness, HubSign};
pub use objects::{NodeReady, NodeState, PodReady, PodState, Reason, Record, Recorded, Write};
pub use planner::{plan, plan_past_refusals};
pub use settling::{DEFAULT_SETTLE, Outage, Settling};
pub use taints::{TaintWrite, plan_taints};
pub use tolerations::{Covers, Lifted, Toleration, Tolerations};
pub use verdict::{Hold, Loss, Ruling, Verdict};
pub use voters::{Candidate, choose_voters};
