//! Holdfast's cloud controller: tells cut-off nodes from dead ones.
//!
//! Watches feed slim copies of objects into a model. Four times a second the leading replica
//! compares the model with what the policy wants, and sends conditional writes for the difference.

mod admin;
mod clock;
mod connection;
mod credentials;
mod crypto;
mod definitions;
mod dispatch;
mod election;
mod engine;
mod error;
mod events;
mod evicted;
mod following;
#[cfg(test)]
mod format_1;
mod guard;
mod ipam;
mod listener;
mod mirror;
mod model;
mod notary;
pub mod plugin;
mod pool_metrics;
mod reconcile;
mod run;
mod signer;
mod site_dns;
mod site_leases;
mod standby;
mod stop;
mod uninstall;
mod upkeep;
mod view;
mod warnings;
mod watches;
mod workloads;

pub use connection::Connection;
pub use definitions::definitions;
pub use error::Error;
pub use run::{Settings, run};
pub use stop::stop;
pub use uninstall::uninstall;
