//! Lists whose next page has not been asked for yet.

use holdfast_wire::Version;

use super::identity::Identity;
use super::share;
use super::view::{Draft, ViewKey};

const MAX_PAUSED_LISTS: usize = 64;

/// Oldest first.
#[derive(Default)]
pub(super) struct PausedLists(Vec<Paused>);

pub(super) struct Paused {
    pub(super) key: ViewKey,
    pub(super) continue_token: String,
    pub(super) version: Version,
    pub(super) draft: Draft,
}

impl PausedLists {
    /// Returns who has lost a list to make room.
    pub(super) fn push(&mut self, list: Paused, max_size: usize) -> Vec<Identity> {
        self.0.push(list);
        let mut losers = Vec::new();
        while let Some(at) = self.over_share(max_size) {
            losers.push(self.0.remove(at).key.identity);
        }
        losers
    }

    pub(super) fn take(&mut self, key: &ViewKey, continue_token: &str) -> Option<Paused> {
        let is_it = |list: &Paused| list.key == *key && list.continue_token == continue_token;
        Some(self.0.remove(self.0.iter().position(is_it)?))
    }

    fn over_share(&self, max_size: usize) -> Option<usize> {
        let is_too_large = self.0.iter().map(|list| list.draft.size()).sum::<usize>() > max_size;
        if !is_too_large && self.0.len() <= MAX_PAUSED_LISTS {
            return None;
        }
        let greediest = share::greediest(self.0.iter().map(|list| {
            let amount = if is_too_large { list.draft.size() } else { 1 };
            (list.key.identity, amount)
        }))?;
        (self.0.iter()).position(|list| list.key.identity == greediest)
    }
}
