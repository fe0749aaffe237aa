//! How the hubs of a site elect a leader and vouch for each other.
//!
//! The leader calls the roll once a second, and renews the lease of each member that answers with
//! a fresh proof of life and no uplink. Its calls assure the others that it does so. A connected
//! hub calls the members that no leader vouches for, so that no lease depends on an election.

mod allowance;
mod contact;
mod election;
mod hub;
mod kubelet;
mod membership;
mod messages;
mod raft_input;
mod reprieve;
mod roll;
mod roster;
mod rota;
#[cfg(test)]
mod tests;

pub use election::RaftState;
pub use hub::{Abstention, Access, Output, PAUSE, PoolHub, Saved, TICK, Testimony};
pub use kubelet::{Attempt, Outcome};
pub use messages::{Answer, CALL_TIMEOUT, Call, Delegation, Group, Proof, RaftMessage, Refusal};
pub use reprieve::REPRIEVE_INTERVALS;
pub use roster::{Member, NodeName, Roster, RosterError};
pub(crate) use rota::fan_out;
