//! What every reader of the API server's watches needs.

mod last_deletions;
mod upstream_watch;

pub(super) use self::last_deletions::LastDeletions;
pub(super) use self::upstream_watch::{Piece, UpstreamWatch};
