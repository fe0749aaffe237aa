//! Holdfast's node agent: a caching API proxy and a member of its site's pool.

mod body;
pub mod config;
mod crypto;
pub mod heartbeat;
mod identity;
pub mod node_credential;
mod pool;
pub mod site;
pub mod state_file;
pub mod uplink;
