//! Holdfast's node agent: a caching API proxy and a member of its site's pool.

mod admin;
pub mod agent;
mod body;
mod cache;
pub mod config;
mod crypto;
pub mod heartbeat;
mod identity;
pub mod inspect;
pub mod install;
pub mod ipam;
mod kubelet_access;
mod listener;
mod metrics;
pub mod node_credential;
mod pool;
mod proxy;
pub mod readiness;
pub mod site;
mod small_file;
pub mod state_file;
mod supervisor;
pub mod systemd;
pub mod uplink;
