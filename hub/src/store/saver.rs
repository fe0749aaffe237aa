//! Copies the cache to disk and back.
//!
//! sled may panic, hang or silently roll back on a damaged or full disk. So every call to it runs
//! on a thread that can be abandoned, and the only repair is a new database filled from memory.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::database::{self, Database};
use super::error::Error;
use super::handle::{Health, Store};
use super::manifest::Owner;
use super::record::{Changes, Contents, Key, Value};

/// sled keeps some 3 KiB for each change until its batch ends. So more changes than this, if they
/// are also a good part of the cache, go into a new database instead.
pub(super) const LARGE_BATCH: usize = 500;
const DISK_TIMEOUT: Duration = Duration::from_secs(30);

/// Each hang leaves a thread behind, so they must not go on for ever.
const MAX_HANGS: u32 = 5;

#[derive(Clone)]
pub(crate) struct Saver {
    pub(crate) store: Arc<Store>,
    pub(crate) contents: Arc<dyn Contents>,
    pub(crate) folder: PathBuf,
    pub(crate) owner: Owner,
}

impl Saver {
    /// Loads the cache, then saves its changes until `stop`. `is_up` says whether the cloud can be
    /// reached in a state of the `uplink`.
    pub(crate) async fn run<U>(
        self,
        uplink: watch::Receiver<U>,
        is_up: fn(&U) -> bool,
        stop: CancellationToken,
    ) {
        let is_online = || is_up(&uplink.borrow());
        let mut outages = uplink.clone();
        let save_at_outages = async {
            while outages.wait_for(is_up).await.is_ok()
                && outages.wait_for(|state| !is_up(state)).await.is_ok()
            {
                self.contents.save_positions();
                self.store.hurry();
            }
            std::future::pending::<()>().await;
        };
        futures::future::select(
            pin!(self.keep_saving(is_online, stop)),
            pin!(save_at_outages),
        )
        .await;
    }

    async fn keep_saving(&self, is_online: impl Fn() -> bool, stop: CancellationToken) {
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
                self.store.begin_save();
                self.contents.take_changes();
                Err(Error::Stuck)
            };
            hangs = match saved {
                Ok(_) => 0,
                Err(Error::Stuck) => hangs.saturating_add(1),
                Err(_) => hangs,
            };
            // What was lost comes back only from the API server.
            if is_online() && self.contents.size().views > 0 {
                loss = None;
            }
            let pause = match saved {
                Ok(open) => {
                    (database, retries) = (Some(open), pauses.build());
                    self.store.saved();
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
                match pause {
                    Some(pause) => sleep(pause).await,
                    None => self.store.due().await,
                }
            };
            if stop.run_until_cancelled(due).await.is_none() {
                self.contents.save_positions();
            }
        }
    }

    pub(super) async fn load(&self) -> (Option<Database>, Option<Error>) {
        let this = self.clone();
        let loaded = on_own_thread(move || {
            let Some((database, records)) = Database::open(&this.folder, this.owner)? else {
                return Ok(None);
            };
            let sealer = this.store.sealer.read().clone();
            let records = records.into_iter().map(|(key, bytes)| {
                let key = Key(key);
                Value::unseal(&key, bytes, &sealer).map(|value| (key, value))
            });
            (records.collect::<Option<_>>())
                .and_then(|records| this.contents.adopt(records))
                .ok_or_else(|| Error::Foreign("encrypted under another key".into()))?;
            Ok(database)
        });
        let (database, loss) = match loaded.await {
            Ok(database) => (database, None),
            Err(cause) => {
                self.store.discarded.get_or_init(|| cause.to_string());
                (None, Some(cause))
            }
        };
        self.report(loss.as_ref());
        (database, loss)
    }

    pub(super) async fn save(&self, database: Option<Database>) -> Result<Database, Error> {
        self.store.begin_save();
        let this = self.clone();
        on_own_thread(move || {
            let (changes, size) = (this.contents.take_changes(), this.contents.size());
            let is_sweeping = changes.len() > LARGE_BATCH.max(size.objects / 4);
            match database.filter(|database| !is_sweeping && !database.is_bloated(size.bytes)) {
                Some(database) if changes.is_empty() => Ok(database),
                Some(database) => database.write(this.seal(changes)?),
                None => {
                    drop(changes);
                    let mut records = this.contents.take_everything();
                    records.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
                    records.dedup_by(|(one, _), (other, _)| one == other);
                    let records = records.into_iter().map(|(key, value)| (key, Some(value)));
                    Database::create(
                        &this.folder,
                        this.owner.clone(),
                        this.seal(records.collect())?,
                    )
                }
            }
        })
        .await
    }

    fn seal(&self, changes: Changes) -> Result<database::Changes, Error> {
        let sealer = self.store.sealer.read().clone();
        let sealed = changes.into_iter().map(|(key, value)| match value {
            Some(value) => value.seal(&key, &sealer).map(|bytes| (key.0, Some(bytes))),
            None => Some((key.0, None)),
        });
        (sealed.collect::<Option<_>>())
            .ok_or_else(|| Error::Damaged("a record cannot be sealed".into()))
    }

    fn report(&self, problem: Option<&Error>) {
        let health = problem.map_or(Health::Healthy, |problem| {
            Health::Degraded(problem.to_string())
        });
        match (self.store.health.send_replace(health), problem) {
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
