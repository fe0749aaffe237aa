//! One sled database, with a tally that shows any record that is lost, stale or changed.

use sled::IVec;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::error::Error;
use super::manifest::{Manifest, Owner};

/// Sorts before every record.
const TALLY_KEY: &[u8] = &[0];
/// A database that has killed this many starts, as by a huge allocation, is not read again.
const MAX_UNFINISHED_LOADS: u32 = 3;
/// Where the last database that failed its check is kept, for whoever wants to know why.
const SET_ASIDE: &str = "damaged";

type Records = Vec<(Vec<u8>, IVec)>;
pub(super) type Changes = Vec<(Vec<u8>, Option<IVec>)>;

pub(super) struct Database {
    sled: sled::Db,
    folder: PathBuf,
    manifest: Manifest,
    tally: Tally,
    size_on_disk: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    generation: u64,
    /// The wrapping sum of all records' checksums.
    sum: u64,
}

impl Database {
    /// Reads and checks the current database, if there is one. It is not returned if it could be
    /// read but not written.
    pub(super) fn open(
        folder: &Path,
        owner: Owner,
    ) -> Result<Option<(Option<Self>, Records)>, Error> {
        let Some(mut manifest) = Manifest::load(folder)? else {
            return Ok(None);
        };
        if !manifest.owner.is_same(&owner) {
            return Err(Error::Foreign("from another node or cluster".into()));
        }
        if manifest.unfinished_loads >= MAX_UNFINISHED_LOADS {
            return Err(Error::Damaged("reading it ends the process".into()));
        }
        let path = manifest.database_path(folder);
        manifest.unfinished_loads += 1;
        if manifest
            .store(folder)
            .and_then(|()| check_room(folder, &Changes::new()))
            .is_err()
        {
            let records = read_copy(&path, &manifest)?;
            manifest.unfinished_loads = 0;
            let _ = manifest.store(folder);
            return Ok(Some((None, records)));
        }
        let (sled, tally, records) = read(&path, &manifest)?;
        (manifest.owner, manifest.unfinished_loads) = (owner, 0);
        let database = Self {
            sled,
            folder: folder.to_owned(),
            manifest,
            tally,
            size_on_disk: 0,
        };
        Ok(Some((
            database.manifest.store(folder).is_ok().then_some(database),
            records,
        )))
    }

    /// Makes a new database of `records`. The old one stays current until this one is on disk.
    pub(super) fn create(folder: &Path, owner: Owner, records: Changes) -> Result<Self, Error> {
        let old = Manifest::load(folder).ok().flatten();
        let old_path = old.as_ref().map(|old| old.database_path(folder));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        remove_databases_except(folder, old_path.as_deref())?;
        check_room(folder, &records)?;
        let manifest = Manifest {
            owner,
            database: fastrand::u64(..),
            generation: 0,
            unfinished_loads: 0,
        };
        let path = manifest.database_path(folder);
        let mut empty = Self {
            sled: open_sled(&path)?,
            folder: folder.to_owned(),
            manifest,
            tally: Tally::default(),
            size_on_disk: 0,
        };
        // Nothing reads it before the manifest names it, so it needs no batch.
        for (key, value) in records {
            if let Some(value) = value {
                empty.tally.sum = empty.tally.sum.wrapping_add(checksum(&key, &value));
                empty.sled.insert(key, value)?;
            }
        }
        let database = empty.write(Changes::new())?;
        if let Some(damaged) = old_path.filter(|_| old.is_some_and(|old| old.unfinished_loads > 0))
        {
            let _ = fs::remove_dir_all(folder.join(SET_ASIDE));
            let _ = fs::rename(damaged, folder.join(SET_ASIDE));
        }
        remove_databases_except(folder, Some(&path))?;
        Ok(database)
    }

    /// Applies `changes` as one, and returns when they are on disk.
    pub(super) fn write(mut self, changes: Changes) -> Result<Self, Error> {
        check_room(&self.folder, &changes)?;
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            if let Some(old) = self.sled.get(&key)? {
                self.tally.sum = self.tally.sum.wrapping_sub(checksum(&key, &old));
            }
            match value {
                Some(value) => {
                    self.tally.sum = self.tally.sum.wrapping_add(checksum(&key, &value));
                    batch.insert(key, value);
                }
                None => batch.remove(key),
            }
        }
        self.tally.generation += 1;
        batch.insert(
            TALLY_KEY,
            [
                self.tally.generation.to_be_bytes(),
                self.tally.sum.to_be_bytes(),
            ]
            .concat(),
        );
        self.sled.apply_batch(batch)?;
        self.sled.flush()?;
        self.manifest.generation = self.tally.generation;
        self.manifest.store(&self.folder)?;
        self.size_on_disk = self.sled.size_on_disk()?;
        Ok(self)
    }

    /// sled gives space back slowly, or never.
    pub(super) fn is_bloated(&self, content_size: usize) -> bool {
        self.size_on_disk > 8 * content_size as u64 + (64 << 20)
    }
}

fn open_sled(path: &Path) -> Result<sled::Db, Error> {
    Ok(sled::Config::new()
        .path(path)
        .flush_every_ms(None)
        .cache_capacity(4 << 20)
        .open()?)
}

fn read(path: &Path, manifest: &Manifest) -> Result<(sled::Db, Tally, Records), Error> {
    let sled = open_sled(path)?;
    let tally = sled
        .get(TALLY_KEY)?
        .and_then(|tally| match tally.as_chunks() {
            ([generation, sum], []) => Some(Tally {
                generation: u64::from_be_bytes(*generation),
                sum: u64::from_be_bytes(*sum),
            }),
            _ => None,
        });
    let tally = tally
        .filter(|tally| tally.generation >= manifest.generation)
        .ok_or_else(|| Error::Damaged("it has rolled back".into()))?;
    let records = sled
        .range([1]..)
        .map(|record| record.map(|(key, value)| (key.to_vec(), value)))
        .collect::<Result<Records, _>>()?;
    if records.iter().fold(0, |sum, (key, value)| {
        checksum(key, value).wrapping_add(sum)
    }) != tally.sum
    {
        return Err(Error::Damaged("its records fail their checksum".into()));
    }
    Ok((sled, tally, records))
}

/// sled writes as it opens, so a database on a full or read-only disk is read from a copy.
fn read_copy(path: &Path, manifest: &Manifest) -> Result<Records, Error> {
    let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    copy_folder(path, scratch.path())?;
    Ok(read(scratch.path(), manifest)?.2)
}

pub(super) fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir(&copy)?;
            copy_folder(&entry.path(), &copy)?;
        } else {
            fs::write(copy, fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// Keeps sled away from a full disk. It would hang there, holding a lock that all its databases
/// in this process share.
fn check_room(folder: &Path, changes: &Changes) -> Result<(), Error> {
    let size: usize = changes
        .iter()
        .map(|(key, value)| key.len() + value.as_ref().map_or(0, |value| value.len()))
        .sum();
    let needed = 4 * size as u128 + (2 << 20);
    let space = nix::sys::statvfs::statvfs(folder).map_err(std::io::Error::from)?;
    if space.blocks() > 0
        && u128::from(space.blocks_available()) * u128::from(space.fragment_size()) < needed
    {
        return Err(Error::Disk(format!(
            "it has less than {} MiB free",
            needed.div_ceil(1 << 20)
        )));
    }
    Ok(tempfile::tempfile_in(folder)?.write_all(b"writable")?)
}

fn remove_databases_except(folder: &Path, kept: Option<&Path>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"db-") && Some(&*entry.path()) != kept
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    // The high half counts records.
    1 << 32 | u64::from(hasher.finalize())
}
