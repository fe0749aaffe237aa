//! Holdfast's node agent: a caching API proxy and a member of its site's pool.

pub mod heartbeat;
pub mod site;
pub mod state_file;
