//! What an operator sees of a running hub: `status`, `doctor`, `cache`, the page and the support
//! bundle, and the way in for `apply-changes` and `restart`.
//!
//! The status holds no secret and is on the admin port. The others reach further, and so go
//! through a socket in the state folder, which only the hub's own user can open.

mod bundle;
mod client;
mod commands;
mod contents;
mod doctor;
mod error;
mod finding;
mod outline;
mod page;
mod render;
mod report;
mod socket;
mod status;

pub(crate) use self::client::status_at;
pub use self::commands::Command;
pub use self::error::Error;
pub(crate) use self::page::page;
pub(crate) use self::report::report;
pub(crate) use self::socket::serve;
pub(crate) use self::status::{Heartbeat, Observer, Status};
