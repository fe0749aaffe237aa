//! Writes that the hub can answer without the API server, from what that last said to the same caller.

mod choice;
mod kubelet;
mod outcome;
mod repeats;
mod shutdown;
mod stand_in;
mod unchanged;
mod write;

pub(super) use self::choice::Writes;
pub(super) use self::repeats::Repeats;
pub(super) use self::stand_in::StandIn;
pub(super) use self::write::{APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Write};
