//! A store in a folder of its own, and something simple for it to save.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::store::error::Error;
use crate::store::folder::{self, Folder};
use crate::store::manifest::Manifest;
use crate::store::pace::Urgency;
use crate::store::volume::Volume;
use crate::store::*;

/// Rows that each hold a version and a password.
#[derive(Default)]
pub(super) struct Rows {
    records: Mutex<(BTreeMap<Key, Value>, Journal)>,
    pub(super) confirmed: Mutex<Option<Timestamp>>,
}

pub(super) struct Site {
    pub(super) state: TempDir,
    pub(super) owner: Owner,
}

impl Rows {
    pub(super) fn put(&self, key: Key, value: Value) {
        let (records, journal) = &mut *self.records.lock();
        let is_new = records.insert(key.clone(), value.clone()).is_none();
        journal.put(key, value, is_new);
    }

    pub(super) fn write(&self, numbers: std::ops::Range<usize>, version: u64) {
        for number in numbers {
            let key = Key::new(Kind::Grant, &[format!("object-{number:04}").as_bytes()]);
            self.put(key, Value::row(&(version, "hunter2"), None));
        }
    }

    pub(super) fn versions(&self) -> Vec<u64> {
        let rows = self.records.lock().0.clone().into_values();
        Vec::from_iter(rows.filter_map(|row| Some(row.into_row::<(u64, String)>()?.0.0)))
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        Vec::from_iter(self.records.lock().0.keys().cloned())
    }
}

impl Contents for Rows {
    fn adopt(&self, records: Records) -> Option<()> {
        for (key, value) in records {
            self.records.lock().0.entry(key).or_insert(value);
        }
        Some(())
    }

    fn take_changes(&self) -> Changes {
        std::mem::take(&mut self.records.lock().1).into_changes()
    }

    fn take_everything(&self) -> Records {
        let (records, journal) = &mut *self.records.lock();
        *journal = Journal::default();
        records.clone().into_iter().collect()
    }

    fn save_positions(&self) {}

    fn size(&self) -> Size {
        Size {
            objects: self.records.lock().0.len(),
            confirmed: *self.confirmed.lock(),
            ..Size::default()
        }
    }
}

impl Site {
    /// With twenty rows, saved at versions 1 to 3.
    pub(super) fn filled() -> Self {
        Self::filled_for(owner("edge-1", &authority()))
    }

    pub(super) fn filled_for(owner: Owner) -> Self {
        let state = tempfile::tempdir().unwrap();
        let site = Self { state, owner };
        site.fill(1..=3);
        site
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.state.path().join(name)
    }

    pub(super) fn key(&self) -> KeyLocation {
        KeyLocation::new(None, self.state.path())
    }

    pub(super) fn manifest(&self) -> Manifest {
        Manifest::load(&self.path("cache")).unwrap().unwrap()
    }

    pub(super) fn database(&self) -> PathBuf {
        self.manifest().database_path(&self.path("cache"))
    }

    pub(super) fn load(&self) -> Result<(Volume, Rows), Error> {
        let folder = Folder::new(self.path("cache"), self.owner.clone());
        let (mut volume, rows) = (Volume::new(folder, self.key()), Rows::default());
        volume.load(&rows)?;
        Ok((volume, rows))
    }

    /// One run of a hub, which saves its rows at each of `versions`.
    pub(super) fn fill(&self, versions: std::ops::RangeInclusive<u64>) {
        let (mut volume, rows) = self.load().unwrap();
        for version in versions {
            rows.write(0..20, version);
            volume.save(&rows, Urgency::Prompt).unwrap();
        }
    }

    /// As a power cut would leave it.
    pub(super) fn copy(&self) -> Self {
        let (state, owner) = (tempfile::tempdir().unwrap(), self.owner.clone());
        folder::copy(self.state.path(), state.path()).unwrap();
        Self { state, owner }
    }

    /// The version that a new run finds, or why it finds nothing.
    pub(super) fn found(&self) -> Result<u64, String> {
        let copy = self.copy();
        let (_, rows) = copy.load().map_err(|cause| cause.to_string())?;
        let versions = rows.versions();
        assert_eq!(versions, [versions[0]; 20], "neither whole nor reported");
        Ok(versions[0])
    }
}

pub(super) fn owner(node_name: &str, authority: &rcgen::Certificate) -> Owner {
    Owner::new(node_name, std::slice::from_ref(authority.der()))
}

pub(super) fn authority() -> rcgen::Certificate {
    rcgen::generate_simple_self_signed([]).unwrap().cert
}

pub(super) async fn until(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let outcome = tokio::time::timeout(Duration::from_secs(120), waiting).await;
    assert!(outcome.is_ok(), "gave up waiting for {what}");
}
