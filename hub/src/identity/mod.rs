//! The certificates that the cluster signs for a hub: getting, keeping and checking them.

mod keeper;
mod request;
mod trust;

pub use keeper::Keeper;
pub use request::Purpose;
pub use trust::{Trust, hub_node};
