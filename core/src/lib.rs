//! Holdfast's decisions as state machines, with no sockets, disks or clocks.

pub mod batching;
mod former_names;
pub mod hearing;
pub mod ipam;
pub mod policy;
pub mod pool;
pub mod readiness;
pub mod rollout;
pub mod routing;
pub mod sharing;
pub mod site_log;
pub mod standby;
mod time;
pub mod uplink;

pub use time::Moment;
