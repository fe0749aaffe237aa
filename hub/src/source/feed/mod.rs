//! Feeds: each carries one reader's watch, upstream or from a shared feed. It keeps a view current and outlasts an outage.
//!
//! Its reader pulls the events, so nothing is read ahead for a slow one.

mod follower;
mod opening;
mod stream;
mod streamed_list;

pub(super) use self::opening::Feeds;
pub(super) use self::streamed_list::fill_by_watch;
