//! Feeds: each is one list and watch upstream, which keeps a view current and outlasts an outage.
//!
//! Its reader pulls the events, so nothing is read ahead for a slow one.

mod follower;
mod last_deletions;
mod opening;
mod stream;
mod streamed_list;
mod upstream_watch;

pub(super) use self::opening::Feeds;
pub(super) use self::streamed_list::fill_by_watch;
