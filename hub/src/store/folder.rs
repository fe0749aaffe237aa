//! The store's folder: its manifest, its databases, and the room that its disk has left.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::Error;
use super::manifest::{Manifest, Owner};

/// Where the last store that could not be read is kept, for whoever wants to know why.
const SET_ASIDE: &str = "damaged";
/// sled begins segments and rewrites pages whatever it is given.
const MARGIN: u64 = 2 << 20;

#[derive(Clone)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) owner: Owner,
    /// Set when the thread that works here is given up on. If it wakes, it must change nothing.
    is_abandoned: Arc<AtomicBool>,
}

impl Folder {
    pub(super) fn new(path: PathBuf, owner: Owner) -> Self {
        Self {
            path,
            owner,
            is_abandoned: Arc::default(),
        }
    }

    /// Returns the same folder, for the next thread.
    pub(super) fn abandon(&self) -> Self {
        self.is_abandoned.store(true, Ordering::Release);
        Self::new(self.path.clone(), self.owner.clone())
    }

    pub(super) fn check_held(&self) -> Result<(), Error> {
        match self.is_abandoned.load(Ordering::Acquire) {
            true => Err(Error::Stuck),
            false => Ok(()),
        }
    }

    pub(super) fn make(&self) -> io::Result<()> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.path)
    }

    pub(super) fn store_manifest(&self, manifest: &Manifest) -> Result<(), Error> {
        self.check_held()?;
        manifest.store(&self.path)
    }

    pub(super) fn databases(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let databases = entries.into_iter();
        Ok(databases
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"db-"))
            .map(|entry| entry.path())
            .collect())
    }

    pub(super) fn remove_databases_except(&self, kept: Option<&Path>) -> Result<(), Error> {
        for database in self.databases()? {
            if Some(&*database) != kept {
                self.check_held()?;
                // sled may have it open still, and its space is needed now.
                let _ = File::create(database.join("db"));
                remove(&database)?;
            }
        }
        Ok(())
    }

    /// Leaves the folder as if it had never held a store.
    pub(super) fn set_aside(&self) -> Result<(), Error> {
        let (aside, manifest) = (self.path.join(SET_ASIDE), Manifest::path(&self.path));
        let (databases, has_manifest) = (self.databases()?, manifest.symlink_metadata().is_ok());
        self.check_held()?;
        if !databases.is_empty() {
            self.remove_set_aside()?;
        }
        // Last, so that a store that has gone only in part still fails to load.
        for file in databases.iter().chain(has_manifest.then_some(&manifest)) {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&aside)?;
            fs::rename(file, aside.join(file.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    pub(super) fn remove_set_aside(&self) -> io::Result<()> {
        remove(&self.path.join(SET_ASIDE))
    }

    /// What the disk has free, less the margin; an error if it has not even that.
    pub(super) fn room(&self) -> Result<u64, Error> {
        self.room_with(0)
    }

    /// Like [`Self::room`], if another `freed` bytes were free.
    pub(super) fn room_with(&self, freed: u64) -> Result<u64, Error> {
        let space = nix::sys::statvfs::statvfs(&self.path).map_err(io::Error::from)?;
        let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
        // Some file systems do not say.
        let free = u64::try_from(free).ok().filter(|_| space.blocks() > 0);
        let free = free.unwrap_or(u64::MAX).saturating_add(freed);
        free.checked_sub(MARGIN).ok_or(Error::Full(MARGIN))
    }

    /// Keeps sled away from a full disk, since a failed write costs a reopening.
    pub(super) fn check_room(&self, needed: u64) -> Result<(), Error> {
        match self.room()? >= needed {
            true => Ok(()),
            false => Err(Error::Full(needed + MARGIN)),
        }
    }

    /// Not for each save: the file that it makes wears the flash too.
    pub(super) fn check_writable(&self) -> Result<(), Error> {
        self.room()?;
        Ok(tempfile::tempfile_in(&self.path)?.write_all(b"writable")?)
    }

    pub(super) fn size_of_databases(&self) -> u64 {
        let databases = self.databases().unwrap_or_default();
        databases.iter().map(|path| size_of(path)).sum()
    }

    /// What the databases take, and the one that was set aside.
    pub(super) fn reclaimable(&self) -> u64 {
        self.size_of_databases() + size_of(&self.path.join(SET_ASIDE))
    }

    /// Changes whenever someone mends the manifest or a database.
    pub(super) fn fingerprint(&self) -> Vec<(u64, i64, i64)> {
        let databases = self.databases().unwrap_or_default().into_iter();
        let mut all = Vec::from_iter(
            (databases.chain([Manifest::path(&self.path)]))
                .flat_map(|path| files(&path).unwrap_or_default())
                .filter_map(|file| file.metadata().ok())
                .map(|file| (file.len(), file.ctime(), file.ctime_nsec())),
        );
        all.sort_unstable();
        all
    }
}

pub(super) fn size_of(path: &Path) -> u64 {
    let files = files(path).unwrap_or_default().into_iter();
    (files.filter_map(|file| Some(file.metadata().ok()?.blocks() * 512))).sum()
}

/// Reads all of a database. sled takes a missing file for an empty one and a failed read for the
/// end of its log, and then mends the database to match.
pub(super) fn read_through(database: &Path) -> io::Result<()> {
    let required = ["conf", "db"].map(|name| database.join(name));
    let mut others = files(database)?;
    others.retain(|file| !required.contains(file));
    for file in required.iter().chain(&others) {
        // Neither a folder nor a device is any good in its place.
        if !file.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is no file", file.display())));
        }
        io::copy(&mut File::open(file)?, &mut io::sink())?;
    }
    Ok(())
}

pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for file in files(from)? {
        let copy = to.join(file.strip_prefix(from).map_err(io::Error::other)?);
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        io::copy(&mut File::open(file)?, &mut File::create(copy)?)?;
    }
    Ok(())
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        _ => fs::remove_dir_all(path),
    }
}

/// All that is at or below `path` and is no folder.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.symlink_metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut all = Vec::new();
    for entry in fs::read_dir(path)? {
        match files(&entry?.path()) {
            // sled removes large pages as it goes.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            below => all.extend(below?),
        }
    }
    Ok(all)
}
