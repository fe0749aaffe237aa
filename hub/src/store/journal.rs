//! The changes that the store has yet to take.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::record::{Changes, Key, Value};

/// A later change to a key replaces an earlier one, and a record that comes and goes between two
/// takes leaves nothing to write.
#[derive(Default)]
pub(crate) struct Journal(BTreeMap<Key, Pending>);

struct Pending {
    value: Option<Value>,
    was_taken: bool,
}

impl Journal {
    /// `is_new` says that there is no record of this key at present.
    pub(crate) fn put(&mut self, key: Key, value: Value, is_new: bool) {
        let pending = self.0.entry(key).or_insert(Pending {
            value: None,
            was_taken: !is_new,
        });
        pending.value = Some(value);
    }

    pub(crate) fn remove(&mut self, key: Key) {
        match self.0.entry(key) {
            Entry::Occupied(pending) if !pending.get().was_taken => drop(pending.remove()),
            Entry::Occupied(mut pending) => pending.get_mut().value = None,
            Entry::Vacant(place) => {
                place.insert(Pending {
                    value: None,
                    was_taken: true,
                });
            }
        }
    }

    pub(crate) fn into_changes(self) -> Changes {
        let changes = self.0.into_iter();
        changes.map(|(key, pending)| (key, pending.value)).collect()
    }
}
