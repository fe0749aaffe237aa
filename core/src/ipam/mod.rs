//! Warm addresses: the controller grants them, and each hub hands its own to pods.
//!
//! The two sides share one [`Record`] per node and write it only by compare-and-swap. The
//! controller ([`plan`]) writes the [`Grant`]; the hub ([`WarmPool`]) writes the [`Report`].

mod book;
mod family;
mod grantor;
mod record;
mod settings;
mod shares;
mod targets;
#[cfg(test)]
mod tests;
mod warm_pool;

pub use book::{Attachment, Book, IpConfig, Pod};
pub use family::{Family, PerFamily};
pub use grantor::{Member, Plan, Snapshot, Write, plan};
pub use record::{Grant, Record, Report};
pub use settings::{InvalidSetting, Ranges, Settings};
pub use targets::{Counts, Targets};
pub use warm_pool::{AddRequest, PodLifecycle, Refusal, Supply, WarmPool};

/// The former name of [`IpConfig`].
pub type Lease = IpConfig;
/// The former name of [`PodLifecycle`].
pub use PodLifecycle as PodFate;
