//! sled, kept from hanging.
//!
//! sled 0.34 hangs for good in two ways after a failed write. If the log was being written, it may
//! not wake the thread that waits in `flush`. If a large page was, it never gives up that page's
//! place in the log, and each later `flush` waits for it, also the one in its destructor. Either
//! thread then holds a lock that all databases of the process share, and a batch that queues for
//! that lock stops all the others.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use parking_lot::RwLock;
use sled::IVec;

use super::error::Error;

const NUDGE_INTERVAL: Duration = Duration::from_millis(100);
const TURN_TIMEOUT: Duration = Duration::from_secs(20);
/// Of 10, 20, 40 milliseconds and so on.
const CLOSING_ROUNDS: u32 = 10;

/// Stands before sled's own lock. A batch waits here, where it can give up and stops nobody.
static TURN: RwLock<()> = RwLock::new(());

/// After any error it must be dropped. What was not flushed by then is never written.
pub(super) struct Engine {
    /// `None` only while it is dropped.
    sled: Option<sled::Db>,
    path: PathBuf,
    /// sled's own descriptor of its log.
    log: Option<RawFd>,
    /// The newest large page that is known to be durable.
    synced_blob: Option<u64>,
}

impl Engine {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let config = sled::Config::new().path(path).flush_every_ms(None);
        Ok(Self {
            sled: Some(config.cache_capacity(4 << 20).open()?),
            path: path.to_owned(),
            log: writable_descriptor(&path.join("db")),
            synced_blob: blobs(path).ok().and_then(|blobs| blobs.into_iter().max()),
        })
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<IVec>, Error> {
        self.with(|sled| sled.get(key))
    }

    /// From the key `first` on, in key order.
    pub(super) fn records(&self, first: &[u8]) -> Result<Vec<(IVec, IVec)>, Error> {
        self.with(|sled| sled.range(first..).collect())
    }

    /// `None` removes the record.
    pub(super) fn set(&self, key: &[u8], value: Option<IVec>) -> Result<(), Error> {
        self.with(|sled| match value {
            Some(value) => sled.insert(key, value).map(drop),
            None => sled.remove(key).map(drop),
        })
    }

    pub(super) fn apply(&self, batch: sled::Batch) -> Result<(), Error> {
        let _turn = TURN.try_write_for(TURN_TIMEOUT).ok_or(Error::Stuck)?;
        Ok(self.sled()?.apply_batch(batch)?)
    }

    /// Hands all that was written to the disk. A second `flush` wakes one that sled has forgotten.
    pub(super) fn flush(&self) -> Result<(), Error> {
        self.with(|sled| {
            let (done, waiting) = sync_channel::<()>(0);
            thread::scope(|scope| {
                thread::Builder::new().spawn_scoped(scope, move || {
                    while waiting.recv_timeout(NUDGE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                        if has_failed(sled) {
                            let _ = sled.flush();
                        }
                    }
                })?;
                let _ends_the_nudges = done;
                sled.flush().map(drop)
            })
        })
    }

    /// Makes all that was written outlast a power cut. sled's flush leaves the log in the disk's
    /// own cache, and large pages, which are files of their own, in memory.
    pub(super) fn sync(&mut self) -> Result<(), Error> {
        self.flush()?;
        let mut new = blobs(&self.path)?;
        new.retain(|blob| Some(*blob) > self.synced_blob);
        for blob in &new {
            match File::open(self.path.join(format!("blobs/{blob}"))) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
                file => file?.sync_all()?,
            }
        }
        self.synced_blob = new.into_iter().max().or(self.synced_blob);
        Ok(File::open(self.path.join("db"))?.sync_data()?)
    }

    /// The kernel may cache the log in large pieces, each of which it then dirties whole for a few
    /// bytes. Once they are dropped, it takes single pages.
    pub(super) fn drop_cached_pages(&self) {
        if let Ok(log) = File::open(self.path.join("db")) {
            let _ = posix_fadvise(log, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        }
    }

    /// Has each further write to the log fail, and frees the lock on it.
    #[allow(unsafe_code, reason = "sled offers no way to close its file")]
    pub(super) fn cut_off(&self) -> Option<()> {
        let log = self.log?;
        let reopened = File::open(format!("/proc/self/fd/{log}"));
        let read_only = reopened.or_else(|_| File::open("/dev/null")).ok()?;
        // SAFETY: `log` belongs to the database that `self` keeps open, so it names no other file.
        // It stays open throughout, and sled remains its only owner.
        (unsafe { libc::dup3(read_only.as_raw_fd(), log, libc::O_CLOEXEC) } == log).then_some(())
    }

    fn with<T>(&self, call: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T, Error> {
        let _turn = TURN.read_recursive();
        Ok(call(self.sled()?)?)
    }

    fn sled(&self) -> Result<&sled::Db, Error> {
        self.sled.as_ref().ok_or(Error::Stuck)
    }
}

impl Drop for Engine {
    /// The one state in which sled surely ends without waiting is that of a failed log. So it is
    /// brought into that state, or else left in memory.
    fn drop(&mut self) {
        let is_cut_off = self.cut_off().is_some();
        let Some(sled) = self.sled.take() else {
            return;
        };
        let _turn = TURN.read_recursive();
        let mut writers = Vec::new();
        // The first may only end the stretch of log that has the hole; the next writes past it.
        for round in (0..CLOSING_ROUNDS).take_while(|_| is_cut_off && !has_failed(&sled)) {
            let sled = sled.clone();
            let write = move || {
                drop(
                    sled.open_tree(round.to_be_bytes())
                        .and_then(|_| sled.flush()),
                )
            };
            writers.extend(thread::Builder::new().spawn(write));
            thread::sleep(Duration::from_millis(10 << round));
        }
        if has_failed(&sled) {
            let _wakes_the_writers = sled.flush();
            writers.into_iter().for_each(|writer| drop(writer.join()));
            remove_torn_blob(&self.path);
        } else {
            std::mem::forget(sled);
        }
    }
}

fn has_failed(sled: &sled::Db) -> bool {
    sled.context.global_error().is_err()
}

/// They are named for their place in the log.
fn blobs(database: &Path) -> std::io::Result<Vec<u64>> {
    let entries = fs::read_dir(database.join("blobs"))?.flatten();
    Ok(Vec::from_iter(entries.filter_map(|entry| {
        entry.file_name().to_str()?.parse::<u64>().ok()
    })))
}

/// A large page that the disk had no room for keeps all that it got. It begins with its checksum.
fn remove_torn_blob(database: &Path) -> Option<()> {
    let newest = blobs(database).ok()?.into_iter().max()?;
    let file = database.join(format!("blobs/{newest}"));
    let bytes = fs::read(&file).ok()?;
    let is_whole = (bytes.split_first_chunk())
        .is_some_and(|(sum, rest)| u32::from_le_bytes(*sum) == crc32fast::hash(rest));
    (!is_whole).then(|| drop(fs::remove_file(file)))
}

/// sled has the file locked, and nothing else in the hub opens a database in use for writing.
fn writable_descriptor(file: &Path) -> Option<RawFd> {
    let file = file.canonicalize().ok()?;
    let mut descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let found = descriptors.find(|descriptor| {
        fs::read_link(descriptor.path()).is_ok_and(|target| target == file)
            && (descriptor.metadata()).is_ok_and(|link| !link.permissions().readonly())
    });
    found?.file_name().to_str()?.parse().ok()
}
