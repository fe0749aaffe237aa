//! Whether there is a way to the API server, at which address, and how long to wait for it.

mod cause;
mod judge;
mod messages;
mod probes;
mod relay;
#[cfg(test)]
mod tests;
mod timeouts;
mod trial;
mod window;

pub use cause::Cause;
pub use judge::Judge;
pub use messages::{Doubt, Finding, Output, Probe, State};
pub use relay::relay_pause;
pub use timeouts::Timeouts;
pub use window::Window;
