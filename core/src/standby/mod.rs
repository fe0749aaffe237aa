//! Spare pods: the cloud places them ahead of time, and their own hubs start and stop them.
//!
//! [`plan`] says which spares one Deployment should have in one pool, and gives each a [`Duty`].
//! [`Spares`] holds a node's spares to their duties, by what the site itself sees.

mod duty;
mod plan;
mod spares;
#[cfg(test)]
mod tests;

pub use duty::{Duty, Original};
pub use plan::{Condition, Host, Order, Plan, Replica, Situation, Spare, Standing, plan};
pub use spares::{Sight, Spares, Stage};
