//! Holdfast's decisions as state machines, with no sockets, disks or clocks.

pub mod policy;
pub mod pool;
mod time;

pub use time::Moment;
