//! Small values that are kept decoded, and journaled as they change.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::{Changes, Digest, Journal, Key, Kind, Packed, Records, Value};

pub(super) type Rows<T> = BTreeMap<Digest, T>;

pub(super) struct Table<T> {
    kind: Kind,
    rows: Rows<T>,
    journal: Journal,
}

pub(super) trait Row: Sized {
    fn to_value(&self) -> Value;
    fn from_value(value: Value) -> Option<Self>;
}

/// A row with bytes that stay packed.
pub(super) struct WithBody<T> {
    pub(super) fields: T,
    pub(super) body: Packed,
}

/// Splits the rows of `kind` off the end of `records`; `None` if one makes no sense.
pub(super) fn read<T: Row>(records: &mut Records, kind: Kind) -> Option<Rows<T>> {
    let first = Key::new(kind, &[]);
    let rows = records.drain(records.partition_point(|(key, _)| *key < first)..);
    rows.map(|(key, value)| Some((key.digest()?, T::from_value(value)?)))
        .collect()
}

impl<T: Row> Table<T> {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            rows: Rows::new(),
            journal: Journal::default(),
        }
    }

    pub(super) fn insert(&mut self, id: Digest, row: T) {
        let value = row.to_value();
        let is_new = self.rows.insert(id, row).is_none();
        (self.journal).put(Key::new(self.kind, &[&id.0]), value, is_new);
    }

    pub(super) fn remove(&mut self, id: &Digest) -> Option<T> {
        let row = self.rows.remove(id)?;
        self.journal.remove(Key::new(self.kind, &[&id.0]));
        Some(row)
    }

    /// Returns whether there was any.
    pub(super) fn remove_where(&mut self, mut is_doomed: impl FnMut(&Digest, &T) -> bool) -> bool {
        let before = self.rows.len();
        for (id, _) in self.rows.extract_if(.., |id, row| is_doomed(id, row)) {
            self.journal.remove(Key::new(self.kind, &[&id.0]));
        }
        self.rows.len() < before
    }

    /// Takes in rows that are saved already. One that it holds is newer, and stays.
    pub(super) fn adopt(&mut self, mut rows: Rows<T>) {
        rows.append(&mut self.rows);
        self.rows = rows;
    }

    pub(super) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.journal).into_changes()
    }

    pub(super) fn take_everything(&mut self) -> Records {
        self.journal = Journal::default();
        let rows = self.rows.iter();
        rows.map(|(id, row)| (Key::new(self.kind, &[&id.0]), row.to_value()))
            .collect()
    }
}

impl<T> std::ops::Deref for Table<T> {
    type Target = Rows<T>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<T: Serialize + DeserializeOwned> Row for T {
    fn to_value(&self) -> Value {
        Value::row(self, None)
    }

    fn from_value(value: Value) -> Option<Self> {
        Some(value.into_row()?.0)
    }
}

impl<T: Serialize + DeserializeOwned> Row for WithBody<T> {
    fn to_value(&self) -> Value {
        Value::row(&self.fields, Some(self.body.clone()))
    }

    fn from_value(value: Value) -> Option<Self> {
        let (fields, body) = value.into_row()?;
        Some(Self {
            fields,
            body: body?,
        })
    }
}
