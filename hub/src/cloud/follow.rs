//! Follows one object with one watch.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::TryStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::uplink::Uplink;

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Whether what was seen of an object is what the API server has now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchState {
    /// A watch is open.
    Current,
    /// It has not been read yet, or its watch has failed.
    Stale,
    /// The API server does not accept the certificate.
    Refused,
}

/// The last that was seen of an object.
#[derive(Debug)]
pub struct Seen<K> {
    /// `None` if it does not exist, or has not been read yet.
    pub object: Option<Arc<K>>,
    /// Whether that still holds.
    pub watch_state: WatchState,
}

impl<K> Default for Seen<K> {
    fn default() -> Self {
        Self {
            object: None,
            watch_state: WatchState::Stale,
        }
    }
}

impl<K> Seen<K> {
    /// Whether it is what the API server has now.
    pub fn is_current(&self) -> bool {
        self.watch_state == WatchState::Current
    }
}

/// Keeps `sink` up to date with the object `name`. After any break it reads the object again,
/// because a resumed watch does not say when it has caught up.
pub async fn follow<K>(
    api: Api<K>,
    name: &str,
    mut uplink: watch::Receiver<Uplink>,
    sink: &watch::Sender<Seen<K>>,
) -> Infallible
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .with_jitter();
    let mut pauses = backoff.build();
    // What an earlier watch left.
    sink.send_if_modified(|seen| {
        std::mem::replace(&mut seen.watch_state, WatchState::Stale) != WatchState::Stale
    });
    loop {
        uplink.wait_for(|state| *state == Uplink::Up).await.ok();
        let started = Instant::now();
        let failure = watch_until_failure(api.clone(), name, sink).await;
        let watch_state = match &failure {
            Err(error) if is_unauthorized(error) => WatchState::Refused,
            _ => WatchState::Stale,
        };
        tracing::debug!(name, ?failure, "a watch ended");
        sink.send_modify(|seen| seen.watch_state = watch_state);
        if started.elapsed() > LONGEST_PAUSE || *uplink.borrow() == Uplink::Down {
            pauses = backoff.build();
        }
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

async fn watch_until_failure<K>(
    api: Api<K>,
    name: &str,
    sink: &watch::Sender<Seen<K>>,
) -> Result<(), watcher::Error>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut events = std::pin::pin!(watcher::watcher(api, config));
    let mut listed = None;
    while let Some(event) = events.try_next().await? {
        let object = match event {
            Event::Init => continue,
            Event::InitApply(object) => {
                listed = Some(object);
                continue;
            }
            Event::InitDone => listed.take(),
            Event::Apply(object) => Some(object),
            Event::Delete(_) => None,
        };
        sink.send_replace(Seen {
            object: object.map(Arc::new),
            watch_state: WatchState::Current,
        });
    }
    Ok(())
}

fn is_unauthorized(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 401,
        _ => false,
    }
}
