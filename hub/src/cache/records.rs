//! The cache as keys and values, which is all that the store knows of it.

use sled::IVec;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seal::{Sealed, Sealer};

/// The first byte of a record's key. A kind sorts after the kinds that it refers to.
pub(super) mod kind {
    pub(in crate::cache) const OBJECT: u8 = 1;
    pub(in crate::cache) const VIEW: u8 = 2;
    pub(in crate::cache) const MEMBER: u8 = 3;
    pub(in crate::cache) const DOCUMENT: u8 = 4;
    pub(in crate::cache) const TOKEN: u8 = 5;
    pub(in crate::cache) const GRANT: u8 = 6;
    pub(in crate::cache) const EVENT: u8 = 7;
}

/// New values by key; `None` removes a record.
pub(super) type Changes = BTreeMap<Vec<u8>, Option<IVec>>;

/// The changes that the store has yet to take. A later change to a key replaces an earlier one.
pub(super) struct Journal {
    pub(super) sealer: Sealer,
    changes: Changes,
}

/// Small values that are kept decoded, and journaled as they change.
pub(super) struct Table<T> {
    kind: u8,
    rows: BTreeMap<[u8; 16], T>,
}

pub(super) fn key(kind: u8, id: &[u8]) -> Vec<u8> {
    [&[kind], id].concat()
}

impl Journal {
    pub(super) fn new(sealer: Sealer) -> Self {
        Self {
            sealer,
            changes: Changes::new(),
        }
    }

    pub(super) fn put(&mut self, key: Vec<u8>, value: IVec) {
        self.changes.insert(key, Some(value));
    }

    pub(super) fn put_sealed(&mut self, key: Vec<u8>, value: &impl Serialize) {
        let sealed = serde_json::to_vec(value)
            .ok()
            .and_then(|json| self.sealer.seal(&key, &json));
        self.changes.insert(key, sealed.map(|sealed| sealed.0));
    }

    pub(super) fn unseal<T: DeserializeOwned>(&self, key: &[u8], value: IVec) -> Option<T> {
        serde_json::from_slice(&self.sealer.open(key, &Sealed(value))?).ok()
    }

    pub(super) fn remove(&mut self, key: Vec<u8>) {
        self.changes.insert(key, None);
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub(super) fn take(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    pub(super) fn new(kind: u8) -> Self {
        Self {
            kind,
            rows: BTreeMap::new(),
        }
    }

    pub(super) fn insert(&mut self, journal: &mut Journal, id: [u8; 16], row: T) {
        journal.put_sealed(key(self.kind, &id), &row);
        self.rows.insert(id, row);
    }

    pub(super) fn remove(&mut self, journal: &mut Journal, id: &[u8; 16]) {
        if self.rows.remove(id).is_some() {
            journal.remove(key(self.kind, id));
        }
    }

    pub(super) fn retain(
        &mut self,
        journal: &mut Journal,
        mut keep: impl FnMut(&[u8; 16], &T) -> bool,
    ) {
        self.rows.retain(|id, row| {
            let kept = keep(id, row);
            if !kept {
                journal.remove(key(self.kind, id));
            }
            kept
        });
    }

    pub(super) fn export(&self, journal: &mut Journal) {
        for (id, row) in &self.rows {
            journal.put_sealed(key(self.kind, id), row);
        }
    }

    pub(super) fn restore(&mut self, journal: &Journal, key: &[u8], value: IVec) -> Option<()> {
        self.rows
            .insert(key.get(1..)?.try_into().ok()?, journal.unseal(key, value)?);
        Some(())
    }
}

impl<T> std::ops::Deref for Table<T> {
    type Target = BTreeMap<[u8; 16], T>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}
