//! Shared feeds: one list and watch, from the API server or from a peer, for any number of readers.
//!
//! A feed keeps a mirror of its objects and of their recent events. It answers each reader from that
//! as the API server would, so the reader's view and its own feed know no difference.

mod mirror;
mod peers;
mod pump;
mod reader;
mod registry;
mod replies;
mod scopes;

pub(super) use self::reader::Readers;
pub(crate) use self::registry::{FeedStatus, SharedFeeds};
