//! Reads the store that a folder holds, and harms none that it cannot read.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::database::{Database, Records};
use super::error::Error;
use super::folder::{self, Folder};
use super::manifest::Manifest;

/// A database that has killed this many starts, as by a huge allocation, is not read again.
const MAX_UNFINISHED_LOADS: u32 = 3;

/// The manifest of a store that is this hub's to read; `None` if there is no store.
pub(super) fn manifest(folder: &Folder) -> Result<Option<Manifest>, Error> {
    match Manifest::load(&folder.path)? {
        None if folder.databases()?.is_empty() => Ok(None),
        None => Err(Error::Damaged("its manifest is missing".into())),
        Some(manifest) if !manifest.owner.is_same(&folder.owner) => {
            Err(Error::Foreign("from another node or cluster".into()))
        }
        Some(manifest) if manifest.unfinished_loads >= MAX_UNFINISHED_LOADS => {
            Err(Error::Damaged("reading it ends the process".into()))
        }
        Some(manifest) => Ok(Some(manifest)),
    }
}

/// Reads and checks the database. It is not returned if it could be read but not written.
pub(super) fn read(
    folder: &Folder,
    mut manifest: Manifest,
) -> Result<(Option<Database>, Records), Error> {
    let path = manifest.database_path(&folder.path);
    folder::read_through(&path)?;
    manifest.unfinished_loads += 1;
    let is_counted = folder.store_manifest(&manifest).is_ok();
    (manifest.owner, manifest.unfinished_loads) = (folder.owner.clone(), 0);
    let in_place =
        (is_counted && folder.check_writable().is_ok()).then(|| read_at(folder, &manifest, &path));
    let outcome = match in_place {
        Some(Ok((database, records))) => Ok((Some(database), records)),
        Some(Err(cause)) if !cause.may_pass() => Err(cause),
        _ => read_copy(folder, &manifest, &path).map(|records| (None, records)),
    };
    // The process has outlived it, however it went.
    let _ = folder.store_manifest(&manifest);
    outcome
}

/// Opens the current database again after a failed write, to be reconciled.
pub(super) fn reopen(folder: &Folder, manifest: &Manifest) -> Result<Database, Error> {
    let path = manifest.database_path(&folder.path);
    folder.check_writable()?;
    folder::read_through(&path)?;
    unless_it_panics(|| Database::open(folder, manifest.clone(), &path))
}

/// sled panics on some kinds of damage.
pub(super) fn unless_it_panics<T>(call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    outcome.unwrap_or_else(|_| Err(Error::Damaged("sled panicked".into())))
}

fn read_at(
    folder: &Folder,
    manifest: &Manifest,
    path: &Path,
) -> Result<(Database, Records), Error> {
    unless_it_panics(|| {
        let mut database = Database::open(folder, manifest.clone(), path)?;
        let records = database.read()?;
        Ok((database, records))
    })
}

/// sled writes as it opens, so a database on a full or read-only disk is read from a copy.
fn read_copy(folder: &Folder, manifest: &Manifest, path: &Path) -> Result<Records, Error> {
    let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    folder::copy(path, scratch.path())?;
    let (database, records) = read_at(folder, manifest, scratch.path())?;
    drop(database);
    // sled may have it open for a while yet, and its pages are memory.
    let _ = std::fs::File::create(scratch.path().join("db"));
    Ok(records)
}
