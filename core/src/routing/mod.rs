//! How a site steers its own traffic while the cloud's endpoint lists are frozen.
//!
//! [`Reports`] spreads what each kubelet says of its pods to all hubs of the pool. [`Knowledge`] lays
//! that, and the pool's verdict on who is dead, over one Service's endpoints.

mod reports;
mod route;
#[cfg(test)]
mod tests;

pub use reports::{Bulletin, Edition, MAX_PODS, PodReport, PodStatus, Reports};
pub use route::{Cause, Endpoint, Fate, Knowledge, ServiceRules, Topology};
