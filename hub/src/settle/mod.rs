//! Keeps the cloud's changes from the node after an outage, until the link has held.
//!
//! [`holdfast_core::policy::Settling`] decides. The sources ask the [`Gate`].

mod caught_up;
mod driver;
mod gate;

pub(crate) use self::caught_up::caught_up;
pub(crate) use self::driver::{Driver, Inputs};
pub(crate) use self::gate::{Gate, OutageStatus};
