//! The site's log, which decides its Leases.
//!
//! It is Raft in which each entry is a snapshot, so a hub keeps only the last. An entry that only
//! renews Leases stays in memory. Voters change by joint consensus, and where their number is even
//! a record in the cloud is one more.

mod asks;
mod campaign;
mod entry;
mod grants;
mod leading;
mod ledger;
mod local;
mod messages;
mod replica;
mod voters;

pub use asks::QUORUM_TIMEOUT;
pub use entry::{Position, Term, TieBreak};
pub use grants::{Claim, Grant, Grants, Lease, MAX_LEASE_BYTES, MAX_LEASES};
pub use ledger::{Doubt, FIRST_VERSION, Ledger, Operation, Record, Reply, era};
pub use local::{Cloud, Output, Saved};
pub use messages::Message;
pub use replica::{SiteLog, TICK};

/// The former name of [`QUORUM_TIMEOUT`].
pub use QUORUM_TIMEOUT as PATIENCE;
