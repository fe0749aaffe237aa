//! How identities share what is limited: any may use free room, and who has most loses first.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::identity::Identity;

const REPEAT_AFTER: Duration = Duration::from_secs(3600);
const MAX_REMEMBERED: usize = 256;

/// The identity whose amounts add up to most. It is the node only if no other has any.
pub(super) fn greediest(amounts: impl IntoIterator<Item = (Identity, usize)>) -> Option<Identity> {
    let mut totals = BTreeMap::<Identity, usize>::new();
    for (identity, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0) {
        *totals.entry(identity).or_default() += amount;
    }
    let totals = totals.into_iter();
    let most = totals.max_by_key(|(identity, total)| (*identity != Identity::Node, *total));
    most.map(|(identity, _)| identity)
}

/// Logs who is over its share, once an hour for each identity and limit.
#[derive(Default)]
pub(super) struct OverShareLog(Mutex<HashMap<(Identity, &'static str), Instant>>);

impl OverShareLog {
    pub(super) fn make(&self, identity: Identity, of: &'static str, name: impl FnOnce() -> String) {
        let mut made = self.0.lock();
        made.retain(|_, when| when.elapsed() < REPEAT_AFTER);
        if made.len() < MAX_REMEMBERED && !made.contains_key(&(identity, of)) {
            made.insert((identity, of), Instant::now());
            drop(made);
            tracing::warn!(
                identity = name(),
                of,
                "an identity is over its share of the cache, and loses some of what it has read"
            );
        }
    }
}
