//! What the hub has seen, and who may see it again.
//!
//! The cache lives in memory, compressed and encrypted. [`store`] copies it to sled behind its
//! back, so no request waits for the disk, and a broken disk costs only what a restart would keep.

mod census;
mod documents;
mod events;
mod inventory;
mod lookup;
mod objects;
mod records;
mod seal;
mod state;
pub(crate) mod store;
#[cfg(test)]
mod tests;
mod tokens;
mod upkeep;
mod view;
mod views;

use std::sync::OnceLock;
use std::time::Duration;

use holdfast_wire::Version;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

pub(crate) use self::documents::DocumentKey;
pub(crate) use self::inventory::Holding;
pub(crate) use self::lookup::{Listing, Lookup};
pub(crate) use self::objects::Stored;
use self::seal::Digest;
pub(crate) use self::seal::Sealer;
pub(crate) use self::state::{Limits, State};
pub(crate) use self::tokens::{Bearer, Grant, TokenSpec, User};
pub(crate) use self::view::{Draft, Feed, Source, ViewKey};

/// Whose credential the API server has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Identity {
    Node,
    /// A service account, whatever its token; or else one opaque token.
    Account(Digest),
}

/// The shared handle. Its lock is never held across I/O.
pub(crate) struct Cache {
    state: Mutex<State>,
    sealer: Sealer,
    health: watch::Sender<Health>,
    /// Why the store that this process found could not be used.
    discarded: OnceLock<String>,
    changed: Notify,
}

/// Whether what the cache holds would survive a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state", content = "cause")]
pub(crate) enum Health {
    Loading,
    Healthy,
    Degraded(String),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CacheStatus {
    #[serde(flatten)]
    pub(crate) health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    discarded: Option<String>,
    pub(crate) views: usize,
    pub(crate) objects: usize,
    pub(crate) bytes: usize,
    pub(crate) queued_events: usize,
    /// When the API server last confirmed any of it.
    pub(crate) confirmed: Option<Timestamp>,
    /// Whether there are changes that the store has not been given yet.
    pub(crate) unsaved: bool,
}

/// The locked state. Dropping it wakes the store if there is something to save.
pub(crate) struct Locked<'a> {
    state: MutexGuard<'a, State>,
    changed: &'a Notify,
}

impl Cache {
    pub(crate) fn new(sealer: Sealer, limits: Limits) -> Self {
        Self {
            state: Mutex::new(State::new(sealer.clone(), limits)),
            sealer,
            health: watch::Sender::new(Health::Loading),
            discarded: OnceLock::new(),
            changed: Notify::new(),
        }
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        Locked {
            state: self.state.lock(),
            changed: &self.changed,
        }
    }

    pub(crate) fn sealer(&self) -> &Sealer {
        &self.sealer
    }

    /// Seals an object, unless the cache holds these very bytes already.
    pub(crate) fn seal(&self, version: Version, bytes: &[u8]) -> Option<Stored> {
        Stored::with(version, bytes, |digest| {
            let held = self.state.lock().objects.find(digest);
            held.or_else(|| self.sealer.seal(&digest.0, bytes))
        })
    }

    /// Returns once the store has been read, or given up on.
    pub(crate) async fn loaded(&self) {
        let is_loaded = |health: &Health| *health != Health::Loading;
        if !is_loaded(&self.health.borrow()) {
            let _ = Box::pin(self.health.subscribe().wait_for(is_loaded)).await;
        }
    }

    pub(crate) fn status(&self) -> CacheStatus {
        let health = self.health.borrow().clone();
        let state = self.lock();
        CacheStatus {
            health,
            discarded: self.discarded.get().cloned(),
            views: state.views.len(),
            objects: state.objects.len(),
            bytes: state.objects.bytes(),
            confirmed: state.last_confirmed(),
            queued_events: state.events.len(),
            unsaved: state.is_saving || state.journal.has_changes(),
        }
    }
}

impl std::ops::Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl std::ops::DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if self.state.journal.has_changes() {
            self.changed.notify_one();
        }
    }
}

/// How old data from `then` is. A clock that has gone back makes it new.
pub(crate) fn age(then: Timestamp) -> Duration {
    Timestamp::now()
        .duration_since(then)
        .try_into()
        .unwrap_or_default()
}
