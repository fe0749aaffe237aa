//! Loads the cache, and then saves its changes for as long as the hub runs.
//!
//! A store that cannot be read is left as it is and tried again, while changes go to an interim
//! store beside it. It is set aside only once the API server has begun to refill the cache.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::select;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::digest::Digest;
use super::error::Error;
use super::folder::Folder;
use super::handle::{Health, Store};
use super::manifest::Owner;
use super::record::Contents;
use super::volume::Volume;
use super::worker::Worker;

const INTERIM: &str = "interim";
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Even the cloud cannot give back queued events, so a fault that may pass is given this long.
const PASSING_FAULT_GRACE: Duration = Duration::from_secs(30);

pub(crate) struct Saver {
    pub(crate) store: Arc<Store>,
    pub(crate) contents: Arc<dyn Contents>,
    pub(crate) folder: PathBuf,
    pub(crate) owner: Owner,
}

/// What came of an attempt to load.
enum Attempt {
    Loaded,
    /// With what the files looked like, if only a change to them can help.
    Failed(Error, Option<Fingerprint>),
    Skipped,
}

type Fingerprint = (Vec<(u64, i64, i64)>, Option<Digest>);

impl Saver {
    /// Runs until `stop`. `is_up` says whether the cloud answers in a state of the `uplink`.
    pub(crate) async fn run<U>(
        self,
        uplink: watch::Receiver<U>,
        is_up: fn(&U) -> bool,
        stop: CancellationToken,
    ) {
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
        let work = self.load_and_save(|| is_up(&uplink.borrow()), &stop);
        select(pin!(work), pin!(save_at_outages)).await;
    }

    async fn load_and_save(&self, is_online: impl Fn() -> bool, stop: &CancellationToken) {
        let (folder, key) = (&self.folder, &self.store.key);
        let worker = |path, key| Worker::new(Folder::new(path, self.owner.clone()), key);
        let mut main = worker(folder.clone(), key.clone());
        let mut interim = worker(folder.join(INTERIM), key.in_folder(&folder.join(INTERIM)));

        // First, since it is the newer.
        let contents = self.contents.clone();
        let found = self
            .work(&mut interim, move |volume| volume.load(&*contents))
            .await;
        let (mut has_interim, can_use_interim) = (!matches!(found, Ok(false)), found.is_ok());
        if let Attempt::Failed(cause, seen) = self.load(&mut main, None, has_interim).await {
            has_interim = true;
            let interim = can_use_interim.then_some(&mut interim);
            let recovery = self.recover(&mut main, interim, (cause, seen), &is_online, stop);
            if recovery.await.is_none() {
                return;
            }
        } else {
            self.report(None);
        }

        let mut retries = pauses();
        loop {
            let is_last = self.prepare_stop(stop);
            let saved = self.save(&mut main).await;
            if saved.is_ok() && has_interim && (can_use_interim || is_online()) {
                has_interim = self.work(&mut interim, Volume::remove).await.is_err();
            }
            self.report(saved.as_ref().err());
            if is_last {
                return;
            }
            if saved.is_ok() {
                retries = pauses();
                stop.run_until_cancelled(self.store.due()).await;
            } else {
                let pause = retries.next().unwrap_or(LONGEST_PAUSE);
                stop.run_until_cancelled(sleep(pause)).await;
            }
        }
    }

    /// Returns once the store has been read or set aside; `None` at a stop before that.
    async fn recover(
        &self,
        main: &mut Worker,
        mut interim: Option<&mut Worker>,
        (mut cause, mut seen): (Error, Option<Fingerprint>),
        is_online: impl Fn() -> bool,
        stop: &CancellationToken,
    ) -> Option<()> {
        let confirmed_before = self.contents.size().confirmed;
        let (mut retries, mut online_since) = (pauses(), None);
        let mut retry_at = Instant::now() + retries.next().unwrap_or(LONGEST_PAUSE);
        loop {
            *self.store.discarded.lock() = Some(cause.to_string());
            self.report(Some(&cause));
            let (is_last, mut can_save) = (self.prepare_stop(stop), interim.is_some());
            if let Some(interim) = interim.as_mut().filter(|_| self.store.is_unsaved()) {
                can_save = self.save(interim).await.is_ok();
            }
            if is_last {
                return None;
            }
            let due = async {
                match can_save {
                    true => self.store.due().await,
                    false => std::future::pending().await,
                }
            };
            stop.run_until_cancelled(timeout_at(retry_at, due)).await;

            online_since = is_online().then(|| online_since.unwrap_or_else(Instant::now));
            let is_refilling = self.contents.size().confirmed != confirmed_before;
            let online_for = online_since.map(|since| since.elapsed());
            let is_giving_up = may_set_aside(&cause, online_for, is_refilling);
            if !is_giving_up && Instant::now() < retry_at {
                continue;
            }
            retry_at = Instant::now() + retries.next().unwrap_or(LONGEST_PAUSE);
            match self.load(main, seen.clone(), true).await {
                Attempt::Loaded => {
                    *self.store.discarded.lock() = None;
                    return Some(());
                }
                Attempt::Failed(newer, now_seen) => (cause, seen) = (newer, now_seen),
                Attempt::Skipped => {}
            }
            if may_set_aside(&cause, online_for, is_refilling)
                && self.work(main, Volume::set_aside).await.is_ok()
            {
                tracing::warn!(%cause, "the store is set aside, and the cache fills again");
                return Some(());
            }
        }
    }

    /// Skipped if the files are as they were `seen`. `is_late` if the cache may hold anything.
    async fn load(&self, main: &mut Worker, seen: Option<Fingerprint>, is_late: bool) -> Attempt {
        let (store, contents) = (self.store.clone(), self.contents.clone());
        let attempt = self.work(main, move |volume| {
            let look = |volume: &Volume| (volume.folder.fingerprint(), volume.key.fingerprint());
            if seen.is_some_and(|seen| seen == look(volume)) {
                return Ok(Attempt::Skipped);
            }
            if let Ok(Some(sealer)) = volume.key.read() {
                *store.sealer.write() = sealer;
            }
            if let Err(cause) = volume.load(&*contents) {
                let seen = (!cause.may_pass()).then(|| look(volume));
                return Ok(Attempt::Failed(cause, seen));
            }
            volume.is_behind = is_late || store.health() != Health::Loading;
            Ok(Attempt::Loaded)
        });
        attempt
            .await
            .unwrap_or_else(|cause| Attempt::Failed(cause, None))
    }

    async fn save(&self, worker: &mut Worker) -> Result<(), Error> {
        let (urgency, contents) = (self.store.begin_save(), self.contents.clone());
        (self.work(worker, move |volume| volume.save(&*contents, urgency))).await?;
        self.store.saved();
        Ok(())
    }

    async fn work<T: Send + 'static>(
        &self,
        worker: &mut Worker,
        job: impl FnOnce(&mut Volume) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        worker.run(|| self.report(Some(&Error::Stuck)), job).await
    }

    /// Returns whether the next save is the last.
    fn prepare_stop(&self, stop: &CancellationToken) -> bool {
        let is_last = stop.is_cancelled();
        if is_last {
            self.contents.save_positions();
        }
        is_last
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

/// Whether a store that fails to load for `cause` can be given up.
pub(super) fn may_set_aside(
    cause: &Error,
    online_for: Option<Duration>,
    is_refilling: bool,
) -> bool {
    is_refilling && online_for.is_some_and(|time| !cause.may_pass() || time >= PASSING_FAULT_GRACE)
}

fn pauses() -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_secs(1))
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .build()
}
