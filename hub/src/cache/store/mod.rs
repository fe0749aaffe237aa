//! Copies the cache to disk and back, and outlives whatever the disk or sled does.
//!
//! sled may panic, hang or silently roll back on a damaged or full disk. So every call to it runs
//! on a thread that can be abandoned, and the only repair is a new database filled from memory.

mod database;
mod key;
mod manifest;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::database::Database;
pub(crate) use self::key::sealer;
pub(crate) use self::manifest::Owner;
use super::{Cache, Health, State};
use crate::uplink::Uplink;

/// Changes are gathered for this long, to spare the flash.
const GATHER: Duration = Duration::from_millis(500);
/// sled keeps some 3 KiB for each change until its batch ends. So more changes than this, if they
/// are also a good part of the cache, go into a new database instead.
const LARGE_BATCH: usize = 500;
const DISK_TIMEOUT: Duration = Duration::from_secs(30);

/// Each hang leaves a thread behind, so they must not go on for ever.
const MAX_HANGS: u32 = 5;

/// Why the store could not be used. Only `Disk` and `Stuck` may pass on a retry.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the disk refused: {0}")]
    Disk(String),
    #[error("the store stopped responding; if the disk is sound, restart the hub")]
    Stuck,
    #[error("the store was damaged: {0}")]
    Damaged(String),
    #[error("the store was {0}")]
    Foreign(String),
}

pub(crate) struct Store {
    pub(crate) cache: Arc<Cache>,
    pub(crate) folder: PathBuf,
    pub(crate) owner: Owner,
    pub(crate) uplink: watch::Receiver<Uplink>,
}

impl Store {
    /// Loads the cache, then saves its changes until `stop`.
    pub(crate) async fn run(self, stop: CancellationToken) {
        let (mut database, mut loss) = self.load().await;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_secs(2))
            .with_max_delay(Duration::from_secs(60))
            .without_max_times();
        let (mut retries, mut hangs) = (pauses.build(), 0);
        loop {
            let is_last = stop.is_cancelled();
            let saved = if hangs < MAX_HANGS {
                self.save(database.take()).await
            } else {
                self.cache.lock().take_changes();
                Err(Error::Stuck)
            };
            hangs = match saved {
                Ok(_) => 0,
                Err(Error::Stuck) => hangs.saturating_add(1),
                Err(_) => hangs,
            };
            self.cache.lock().is_saving = false;
            // What was lost comes back only from the API server.
            if *self.uplink.borrow() == Uplink::Up && !self.cache.lock().views.is_empty() {
                loss = None;
            }
            let pause = match saved {
                Ok(open) => {
                    (database, retries) = (Some(open), pauses.build());
                    self.report(loss.as_ref());
                    None
                }
                Err(cause) => {
                    self.report(Some(&cause));
                    retries.next()
                }
            };
            if is_last {
                return;
            }
            let due = async {
                if pause.is_none() {
                    self.cache.changed.notified().await;
                }
                sleep(pause.unwrap_or(GATHER)).await;
            };
            if stop.run_until_cancelled(due).await.is_none() {
                self.cache.lock().save_positions();
            }
        }
    }

    async fn load(&self) -> (Option<Database>, Option<Error>) {
        let (folder, owner) = (self.folder.clone(), self.owner.clone());
        let (sealer, limits) = (self.cache.sealer.clone(), self.cache.lock().limits);
        let loaded = on_own_thread(move || {
            let Some((database, records)) = Database::open(&folder, owner)? else {
                return Ok(None);
            };
            let state = State::restore(sealer, limits, records);
            Ok(Some((
                database,
                state.ok_or_else(|| Error::Foreign("encrypted under another key".into()))?,
            )))
        });
        let (database, loss) = match loaded.await {
            Ok(Some((database, state))) => {
                *self.cache.lock() = state;
                (database, None)
            }
            Ok(None) => (None, None),
            Err(cause) => {
                self.cache.discarded.get_or_init(|| cause.to_string());
                (None, Some(cause))
            }
        };
        self.report(loss.as_ref());
        (database, loss)
    }

    async fn save(&self, database: Option<Database>) -> Result<Database, Error> {
        let (database, changes) = {
            let mut state = self.cache.lock();
            state.is_saving = true;
            let is_sweeping = state.journal.len() > LARGE_BATCH.max(state.objects.len() / 4);
            let is_kept =
                |database: &Database| !is_sweeping && !database.is_bloated(state.objects.bytes());
            match database.filter(is_kept) {
                Some(database) => (Some(database), state.take_changes()),
                None => (None, state.take_everything()),
            }
        };
        let (folder, owner) = (self.folder.clone(), self.owner.clone());
        match database {
            Some(database) if changes.is_empty() => Ok(database),
            Some(database) => on_own_thread(move || database.write(changes)).await,
            None => on_own_thread(move || Database::create(&folder, owner, changes)).await,
        }
    }

    fn report(&self, problem: Option<&Error>) {
        let health = problem.map_or(Health::Healthy, |problem| {
            Health::Degraded(problem.to_string())
        });
        match (self.cache.health.send_replace(health), problem) {
            (Health::Degraded(_), None) => tracing::info!("the cache is healthy again"),
            (Health::Loading | Health::Healthy, Some(cause)) => {
                tracing::warn!(%cause, folder = %self.folder.display(), "the cache is degraded; a restart without an uplink may not bring the pods back");
            }
            _ => {}
        }
    }
}

/// Not tokio's pool: a thread that hangs there would keep the process from ending.
async fn on_own_thread<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .name("store".into())
        .spawn(move || drop(done.send(job())))?;
    match timeout(DISK_TIMEOUT, outcome).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(Error::Damaged("sled panicked".into())),
        Err(_) => Err(Error::Stuck),
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Disk(cause.to_string())
    }
}
