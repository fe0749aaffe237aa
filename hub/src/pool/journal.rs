//! Keeps a part of the pool's state on disk, without ever making a roll call wait.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::state_file;

const FORMAT: u32 = 1;
const RETRY_PAUSE: Duration = Duration::from_secs(10);

pub struct Journal<T> {
    /// The latest state, and its number.
    wanted: watch::Sender<(u64, Option<T>)>,
    /// The number of the latest state that a write has ended for.
    written: watch::Receiver<u64>,
}

/// Holds a Raft message back until the state that it speaks of has been written.
pub struct Barrier {
    number: u64,
    written: watch::Receiver<u64>,
}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Journal<T> {
    /// Also gives what the last run saved. A pool recovers from a member that has lost it.
    pub fn open(file: PathBuf) -> (Self, Option<T>) {
        let saved = state_file::load(&file, FORMAT).unwrap_or_else(|error| {
            tracing::warn!(%error, "starting without this state of the pool; the cloud will send it again");
            None
        });
        let (wanted, to_write) = watch::channel((0, None));
        let (progress, written) = watch::channel(0);
        tokio::spawn(write_each(file, to_write, progress));
        (Self { wanted, written }, saved.flatten())
    }

    pub fn save(&self, saved: Option<T>) {
        self.wanted
            .send_modify(|wanted| *wanted = (wanted.0 + 1, saved));
    }

    pub fn barrier(&self) -> Barrier {
        Barrier {
            number: self.wanted.borrow().0,
            written: self.written.clone(),
        }
    }
}

impl Barrier {
    pub async fn passed(mut self) {
        self.written
            .wait_for(|written| *written >= self.number)
            .await
            .ok();
    }
}

/// A failed write lets the messages pass too. A forgotten vote can at worst make two leaders,
/// which renew a lease twice; a pool whose disks are full would otherwise have none.
async fn write_each<T: Clone + Serialize + Send + 'static>(
    file: PathBuf,
    mut wanted: watch::Receiver<(u64, Option<T>)>,
    progress: watch::Sender<u64>,
) {
    let mut failing = false;
    loop {
        tokio::select! {
            changed = wanted.changed() => if changed.is_err() { return },
            () = tokio::time::sleep(RETRY_PAUSE), if failing => {}
        }
        let ((number, saved), file) = (wanted.borrow_and_update().clone(), file.clone());
        let Ok(result) =
            tokio::task::spawn_blocking(move || state_file::store(&file, FORMAT, &saved)).await
        else {
            return;
        };
        match &result {
            Err(error) if !failing => {
                tracing::error!(%error, "the pool's state will not survive a restart")
            }
            Ok(()) if failing => tracing::info!("the pool's state is on disk again"),
            _ => {}
        }
        failing = result.is_err();
        progress.send_replace(number);
    }
}
