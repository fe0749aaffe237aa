//! The deletions at the version where a feed stands.
//!
//! etcd removes all objects whose time has run out in one transaction, so their events share a
//! version. A watch that breaks between two of them must go on from the version before.

use std::collections::BTreeSet;

use holdfast_wire::Version;
use holdfast_wire::watch::Change;

/// Far more than the API server lets share one of etcd's leases.
const MOST: usize = 10_000;

#[derive(Default)]
pub(in crate::source) struct LastDeletions {
    version: Version,
    keys: BTreeSet<String>,
}

impl LastDeletions {
    /// Takes an event, and says whether the reader has not had it yet.
    pub(in crate::source) fn is_news(
        &mut self,
        change: Change,
        key: &str,
        version: Version,
    ) -> bool {
        if version < self.version && change == Change::Bookmark && !self.keys.is_empty() {
            return false;
        }
        if version != self.version || change != Change::Deleted {
            (self.version, self.keys) = (version, BTreeSet::new());
        }
        change != Change::Deleted || self.keys.len() >= MOST || self.keys.insert(key.to_owned())
    }

    /// Where to watch from, for a feed that has come to `position`.
    pub(in crate::source) fn resume_from(&self, position: Version) -> Version {
        let may_be_incomplete = position == self.version && !self.keys.is_empty();
        position.saturating_sub(may_be_incomplete.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_that_breaks_within_one_version_misses_and_repeats_nothing() {
        let mut last = LastDeletions::default();
        assert!(last.is_news(Change::Modified, "a", 6));
        assert_eq!(last.resume_from(6), 6);
        assert!(last.is_news(Change::Deleted, "a", 7));
        assert_eq!(last.resume_from(7), 6);

        assert!(!last.is_news(Change::Bookmark, "/", 6));
        assert!(!last.is_news(Change::Deleted, "a", 7));
        assert!(last.is_news(Change::Deleted, "b", 7));
        assert!(last.is_news(Change::Bookmark, "/", 7));
        assert_eq!(last.resume_from(7), 7);
        assert!(last.is_news(Change::Deleted, "a", 9));
    }
}
