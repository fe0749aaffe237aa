//! The store as the cache sees it. Nothing here waits for the disk.

use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use super::key::KeyLocation;
use super::pace::{Change, Pace, Urgency};
use super::packed::{Label, Packed};
use super::seal::Sealer;
use crate::config;

/// Its locks come last in any order: nothing else is locked while one is held.
pub(crate) struct Store {
    pub(super) key: KeyLocation,
    pub(super) sealer: RwLock<Sealer>,
    backlog: Mutex<Backlog>,
    due_sooner: Notify,
    pub(super) health: watch::Sender<Health>,
    pub(super) discarded: Mutex<Option<String>>,
}

#[derive(Default)]
struct Backlog {
    pace: Pace,
    /// From the start of a save until one succeeds.
    is_saving: bool,
}

/// Whether what the cache holds would survive a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state", content = "cause")]
pub(crate) enum Health {
    Loading,
    Healthy,
    Degraded(String),
}

impl Store {
    /// Fails only for a key that the operator has to mend.
    pub(crate) fn new(key: KeyLocation) -> Result<Self, config::Error> {
        Ok(Self {
            sealer: RwLock::new(key.first_sealer()?),
            key,
            backlog: Mutex::default(),
            due_sooner: Notify::new(),
            health: watch::Sender::new(Health::Loading),
            discarded: Mutex::default(),
        })
    }

    pub(crate) fn pack(&self, label: Label, bytes: &[u8]) -> Option<Packed> {
        let sealer = self.sealer.read().clone();
        Packed::new(sealer, label, bytes)
    }

    /// Call once a change is there to be taken.
    pub(crate) fn note(&self, change: Change) {
        let pace = &mut self.backlog.lock().pace;
        let before = pace.due();
        pace.note(change, Instant::now());
        if before.is_none() || pace.due() < before {
            self.due_sooner.notify_one();
        }
    }

    /// Has all that is waiting saved now.
    pub(crate) fn hurry(&self) {
        self.backlog.lock().pace.hurry(Instant::now());
        self.due_sooner.notify_one();
    }

    pub(crate) fn is_unsaved(&self) -> bool {
        let backlog = self.backlog.lock();
        backlog.is_saving || backlog.pace.due().is_some()
    }

    pub(crate) fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    /// Why the store that this process found could not be used, unless it has been read since.
    pub(crate) fn discarded(&self) -> Option<String> {
        self.discarded.lock().clone()
    }

    /// Returns once the first attempt to read the disk is over.
    pub(crate) async fn loaded(&self) {
        let is_loaded = |health: &Health| *health != Health::Loading;
        if !is_loaded(&self.health.borrow()) {
            let _ = Box::pin(self.health.subscribe().wait_for(is_loaded)).await;
        }
    }

    /// Returns when it is time to save.
    pub(super) async fn due(&self) {
        loop {
            let due = self.backlog.lock().pace.due();
            let sooner = self.due_sooner.notified();
            match due {
                Some(due) if due <= Instant::now() => return,
                Some(due) => drop(tokio::time::timeout_at(due.into(), sooner).await),
                None => sooner.await,
            }
        }
    }

    /// Call before the changes are taken.
    pub(super) fn begin_save(&self) -> Urgency {
        let mut backlog = self.backlog.lock();
        backlog.is_saving = true;
        backlog.pace.take(Instant::now())
    }

    pub(super) fn saved(&self) {
        self.backlog.lock().is_saving = false;
    }
}
