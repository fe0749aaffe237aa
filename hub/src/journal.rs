//! Keeps the latest of a value in a state file, without making its owner wait for the disk.
//!
//! A read or a write that the disk refuses is tried again until it works.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use crate::state_file::{self, Error};
use crate::supervisor;

const FORMAT: u32 = 1;
const READ_AGAIN: Duration = Duration::from_secs(1);
const WRITE_AGAIN: Duration = Duration::from_secs(10);

/// The latest state, and how many have been saved in this run.
type Numbered<T> = (u64, Option<T>);

pub(crate) struct Journal<T> {
    wanted: watch::Sender<Numbered<T>>,
    /// The number of the latest state that a write has ended for.
    written: watch::Receiver<u64>,
}

/// What the last run saved. It comes once at most, and never after this run has saved.
pub(crate) struct Earlier<T> {
    found: mpsc::Receiver<T>,
    wanted: watch::Receiver<Numbered<T>>,
}

/// Holds a message back until the state that it speaks of has been written.
pub(crate) struct Barrier {
    number: u64,
    written: watch::Receiver<u64>,
}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Journal<T> {
    /// Returns after the first attempt to read. `content` names the value in the log.
    pub(crate) async fn open(file: PathBuf, content: &'static str) -> (Self, Earlier<T>) {
        let (wanted, to_write) = watch::channel((0, None));
        let (progress, written) = watch::channel(0);
        let (finder, found) = mpsc::channel(1);
        if let Err(error) = read(&file, content, &finder).await {
            tracing::warn!(%error, "doing without {content} until the disk or the cloud gives it");
            let (file, wanted) = (file.clone(), to_write.clone());
            supervisor::short_lived(async move {
                while wanted.borrow().0 == 0 && !finder.is_closed() {
                    sleep(READ_AGAIN).await;
                    if read(&file, content, &finder).await.is_ok() {
                        return tracing::info!("{} can be read again", file.display());
                    }
                }
            });
        }
        let earlier = Earlier {
            found,
            wanted: to_write.clone(),
        };
        supervisor::restarting("journal", move || {
            write_each(file.clone(), content, to_write.clone(), progress.clone())
        });
        (Self { wanted, written }, earlier)
    }

    pub(crate) fn save(&self, saved: Option<T>) {
        self.wanted
            .send_modify(|wanted| *wanted = (wanted.0 + 1, saved));
    }

    pub(crate) fn barrier(&self) -> Barrier {
        Barrier {
            number: self.wanted.borrow().0,
            written: self.written.clone(),
        }
    }
}

impl<T> Earlier<T> {
    /// The value, if the first attempt read it.
    pub(crate) fn at_once(&mut self) -> Option<T> {
        self.found.try_recv().ok()
    }

    /// The value when a later attempt has read it; `None` once none will. Safe to cancel.
    pub(crate) async fn late(&mut self) -> Option<T> {
        let found = self.found.recv().await;
        found.filter(|_| self.wanted.borrow().0 == 0)
    }
}

impl Barrier {
    pub(crate) async fn passed(mut self) {
        self.written
            .wait_for(|written| *written >= self.number)
            .await
            .ok();
    }
}

/// Fails only if another attempt may help.
async fn read<T: DeserializeOwned + Send + 'static>(
    file: &Path,
    content: &str,
    finder: &mpsc::Sender<T>,
) -> Result<(), Error> {
    let loading = state_file::off_thread(file, |file| state_file::load::<Option<T>>(file, FORMAT));
    match loading.await.map(Option::flatten) {
        Ok(Some(saved)) => drop(finder.try_send(saved)),
        Ok(None) => {}
        Err(error @ Error::Io { .. }) => return Err(error),
        Err(error) => {
            tracing::warn!(%error, "starting without {content}; the cloud will replace it")
        }
    }
    Ok(())
}

/// A failed write lifts the barrier too. A forgotten vote can at worst make two leaders, which
/// renew a lease twice; a pool whose disks are full would otherwise have none.
async fn write_each<T: Clone + Serialize + Send + 'static>(
    file: PathBuf,
    content: &'static str,
    mut wanted: watch::Receiver<Numbered<T>>,
    progress: watch::Sender<u64>,
) {
    let mut failing = false;
    loop {
        tokio::select! {
            Ok(()) = wanted.changed() => {}
            () = sleep(WRITE_AGAIN), if failing => {}
            else => std::future::pending().await,
        }
        let (number, saved) = wanted.borrow_and_update().clone();
        let store = move |file: &Path| state_file::store(file, FORMAT, &saved);
        let result = state_file::off_thread(&file, store).await;
        match &result {
            Err(error) if !failing => {
                tracing::error!(%error, "{content} will not survive a restart")
            }
            Ok(()) if failing => tracing::info!("{content} is on disk again"),
            _ => {}
        }
        failing = result.is_err();
        progress.send_replace(number);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tokio::time::timeout;

    use super::*;

    const DEADLINE: Duration = Duration::from_secs(60);

    /// A journal of 7 whose folder is out of reach until the returned function is called.
    async fn on_a_failing_disk() -> (Journal<u32>, Earlier<u32>, PathBuf, impl Fn()) {
        let dir = tempfile::tempdir().unwrap();
        let (folder, file) = (dir.path().join("state"), dir.path().join("state/vote"));
        state_file::store(&dir.path().join("away/vote"), FORMAT, &7).unwrap();
        fs::write(&folder, "not a folder").unwrap();
        let (journal, earlier) = Journal::open(file.clone(), "the vote").await;
        let mend = move || {
            fs::remove_file(&folder).unwrap();
            fs::rename(dir.path().join("away"), &folder).unwrap();
        };
        (journal, earlier, file, mend)
    }

    #[tokio::test]
    async fn what_could_not_be_read_at_first_comes_late() {
        let (_journal, mut earlier, _, mend) = on_a_failing_disk().await;
        assert_eq!(earlier.at_once(), None);
        mend();
        assert_eq!(timeout(DEADLINE, earlier.late()).await, Ok(Some(7)));
    }

    #[tokio::test]
    async fn a_newer_state_wins_and_is_written_when_the_disk_is_back() {
        let (journal, mut earlier, file, mend) = on_a_failing_disk().await;
        journal.save(Some(8));
        timeout(DEADLINE, journal.barrier().passed()).await.unwrap();
        mend();
        assert_eq!(timeout(DEADLINE, earlier.late()).await, Ok(None));
        let written = async {
            while state_file::load(&file, FORMAT).unwrap() != Some(8) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(DEADLINE, written).await.unwrap();
    }
}
