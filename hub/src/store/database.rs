//! One sled database, with a tally that shows any record that is lost, stale or changed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use sled::IVec;

use super::engine::Engine;
use super::error::Error;
use super::folder::{self, Folder};
use super::manifest::Manifest;
use super::pace::Urgency;
use super::record::Kind;

/// Sorts before every record.
const TALLY_KEY: &[u8] = &[0];
const FIRST_KEY: &[u8] = &[Kind::Object as u8];
/// For each byte that it is given, sled writes up to this many before it can reuse any.
pub(super) const AMPLIFICATION: u64 = 4;
/// What is written between two looks at a disk that has little room.
const SLICE: u64 = 128 << 10;
const LARGE_VALUE: u64 = 8 << 10;
const RECORD_OVERHEAD: u64 = 384;
/// The manifest costs two syncs, so it follows deferred saves only at every so many.
const MAX_MANIFEST_LAG: u64 = 16;

pub(super) type Records = Vec<(IVec, IVec)>;
/// `None` removes a record.
pub(super) type Changes = Vec<(IVec, Option<IVec>)>;

/// After any error but [`Error::Full`] it must be dropped, and after that one reconciled.
pub(super) struct Database {
    pub(super) engine: Engine,
    pub(super) manifest: Manifest,
    folder: Folder,
    tally: Tally,
    size_on_disk: u64,
    /// What its disk had free after the last write.
    room: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    generation: u64,
    /// The wrapping sum of the checksums of all records but stray objects.
    sum: u64,
}

impl Database {
    /// Opens the database at `path` without checking it, or makes an empty one.
    pub(super) fn open(folder: &Folder, manifest: Manifest, path: &Path) -> Result<Self, Error> {
        let engine = Engine::open(path)?;
        let tally = engine.get(TALLY_KEY)?;
        Ok(Self {
            tally: tally.and_then(Tally::parse).unwrap_or_default(),
            engine,
            manifest,
            folder: folder.clone(),
            size_on_disk: folder::size_of(path),
            room: 0,
        })
    }

    /// Makes a new database of `records`. The old one stays current until this one is on disk.
    pub(super) fn create(folder: &Folder, records: Records) -> Result<Self, Error> {
        folder.check_writable()?;
        let manifest = Manifest::new(folder.owner.clone());
        let path = manifest.database_path(&folder.path);
        let mut database = Self::open(folder, manifest, &path)?;
        database.tally.sum = sum(&records);
        // Nothing reads it before the manifest names it, so it needs no batch.
        database.write_loosely(records)?;
        database.tally.generation = 1;
        (database.engine).set(TALLY_KEY, Some(database.tally.to_bytes()))?;
        database.commit(Urgency::Prompt)?;
        Ok(database)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.manifest.database_path(&self.folder.path)
    }

    /// All records, if they are as they were saved.
    pub(super) fn read(&mut self) -> Result<Records, Error> {
        if self.tally.generation < self.manifest.generation.max(1) {
            return Err(Error::Damaged("it has rolled back".into()));
        }
        let mut records = self.engine.records(FIRST_KEY)?;
        if sum(&records) != self.tally.sum {
            let strays = take_strays(&mut records);
            if sum(&records) != self.tally.sum {
                return Err(Error::Damaged("its records fail their checksum".into()));
            }
            for (key, _) in strays {
                self.engine.set(&key, None)?;
            }
        }
        Ok(records)
    }

    /// The changes that would make it hold `records`, whatever a failed write has left in it.
    pub(super) fn reconcile(
        &mut self,
        records: &Records,
        is_same: impl Fn(&[u8], &IVec, &IVec) -> bool,
    ) -> Result<Changes, Error> {
        let present = self.engine.records(FIRST_KEY)?;
        self.tally.sum = sum(&present);
        self.tally.generation = self.tally.generation.max(self.manifest.generation);
        let (mut present, mut changes) = (BTreeMap::from_iter(present), Changes::new());
        for (key, new) in records {
            if !(present.remove(key)).is_some_and(|old| old == *new || is_same(key, &old, new)) {
                changes.push((key.clone(), Some(new.clone())));
            }
        }
        changes.extend(present.into_keys().map(|key| (key, None)));
        Ok(changes)
    }

    /// Applies `changes` as one, and returns when they are on disk.
    ///
    /// Many new objects go ahead of the batch. They are strays, which count for nothing, until it
    /// names them. That spares memory and room, and leaves sled less to fail in the middle of.
    pub(super) fn write(&mut self, changes: Changes, urgency: Urgency) -> Result<(), Error> {
        let is_large = size_of(&changes) > SLICE;
        let (mut batch, mut batch_size) = (sled::Batch::default(), 0);
        let mut ahead = Records::new();
        for (key, value) in changes {
            let old = self.engine.get(&key)?;
            let [old_sum, new_sum] =
                [&old, &value].map(|value| value.as_ref().map_or(0, |value| checksum(&key, value)));
            self.tally.sum = self.tally.sum.wrapping_sub(old_sum).wrapping_add(new_sum);
            match value {
                Some(value) if is_large && old.is_none() && is_of(Kind::Object, &key) => {
                    ahead.push((key, value));
                }
                Some(value) => {
                    batch_size += (key.len() + value.len()) as u64;
                    batch.insert(key, value);
                }
                None => batch.remove(key),
            }
        }
        self.write_loosely(ahead)?;
        self.folder.check_room(AMPLIFICATION * batch_size)?;
        self.tally.generation += 1;
        batch.insert(TALLY_KEY, self.tally.to_bytes());
        self.engine.apply(batch)?;
        self.commit(urgency)
    }

    pub(super) fn size_on_disk(&self) -> u64 {
        self.size_on_disk
    }

    /// Whether a new one is worth making, and possible. sled gives space back slowly, or never.
    pub(super) fn is_bloated(&self, content_size: usize) -> bool {
        let size = content_size as u64;
        self.size_on_disk > 8 * size + (64 << 20) && self.room > 2 * AMPLIFICATION * size
    }

    /// Inserts records one by one, with no batch.
    fn write_loosely(&self, records: Records) -> Result<(), Error> {
        let size = content_size(&records);
        if size == 0 {
            return Ok(());
        }
        self.folder.check_room(size)?;
        let is_tight = self.folder.room()? < AMPLIFICATION * size;
        self.insert_all(records, is_tight)
    }

    /// If room `is_tight`, sled gets to reuse some after each slice.
    pub(super) fn insert_all(&self, records: Records, is_tight: bool) -> Result<(), Error> {
        let mut allowed = 0;
        for (key, value) in records {
            let size = (key.len() + value.len()) as u64;
            if is_tight && size > allowed {
                allowed = size.max(SLICE);
                self.engine.flush()?;
                self.folder.check_room(AMPLIFICATION * allowed)?;
            }
            allowed = allowed.saturating_sub(size);
            self.engine.set(&key, Some(value))?;
        }
        self.engine.flush()
    }

    fn commit(&mut self, urgency: Urgency) -> Result<(), Error> {
        self.engine.sync()?;
        if urgency == Urgency::Deferred {
            self.engine.drop_cached_pages();
        }
        let lag = self.tally.generation - self.manifest.generation;
        if urgency == Urgency::Prompt || lag >= MAX_MANIFEST_LAG {
            self.manifest.generation = self.tally.generation;
            self.folder.store_manifest(&self.manifest)?;
        }
        self.size_on_disk = folder::size_of(&self.path());
        self.room = self.folder.room().unwrap_or(0);
        Ok(())
    }
}

impl Tally {
    fn parse(bytes: IVec) -> Option<Self> {
        let ([generation, sum], []) = bytes.as_chunks() else {
            return None;
        };
        Some(Self {
            generation: u64::from_be_bytes(*generation),
            sum: u64::from_be_bytes(*sum),
        })
    }

    fn to_bytes(self) -> IVec {
        let parts = [self.generation.to_be_bytes(), self.sum.to_be_bytes()];
        parts.concat().into()
    }
}

pub(super) fn content_size(records: &Records) -> u64 {
    let sizes = records.iter().map(|(key, value)| key.len() + value.len());
    sizes.sum::<usize>() as u64
}

/// What [`Database::create`] surely does with. Large values make large pages, whose old copies
/// sled keeps the longest.
pub(super) fn least_room(records: &Records) -> u64 {
    let sizes = || {
        records
            .iter()
            .map(|(key, value)| (key.len() + value.len()) as u64)
    };
    let kept = sizes().map(|size| match size {
        ..LARGE_VALUE => size * 9 / 4 + RECORD_OVERHEAD,
        LARGE_VALUE.. => size * 3,
    });
    kept.sum::<u64>() + AMPLIFICATION * sizes().fold(SLICE, u64::max)
}

fn size_of(changes: &Changes) -> u64 {
    let values = changes.iter().filter_map(|(_, value)| value.as_ref());
    values.map(|value| value.len() as u64).sum()
}

/// The objects that no member names. A member's value begins with its object's id.
fn take_strays(records: &mut Records) -> Records {
    let members = records.iter().filter(|(key, _)| is_of(Kind::Member, key));
    let named: HashSet<[u8; 16]> = members
        .filter_map(|(_, value)| value.first_chunk().copied())
        .collect();
    let is_named = |key: &IVec| {
        key.last_chunk()
            .is_some_and(|id: &[u8; 16]| named.contains(id))
    };
    let strays = records.extract_if(.., |(key, _)| is_of(Kind::Object, key) && !is_named(key));
    strays.collect()
}

fn is_of(kind: Kind, key: &[u8]) -> bool {
    key.first() == Some(&(kind as u8))
}

fn sum(records: &Records) -> u64 {
    let checksums = records.iter().map(|(key, value)| checksum(key, value));
    checksums.fold(0, u64::wrapping_add)
}

fn checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    // The high half counts records.
    1 << 32 | u64::from(hasher.finalize())
}
