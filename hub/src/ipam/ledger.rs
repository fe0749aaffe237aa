//! The warm pool with its files: nothing that it decides is acted on before it is on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use holdfast_core::Moment;
use holdfast_core::ipam::{Book, Family, PerFamily, WarmPool};
use tokio::sync::{Mutex, watch};

use super::Summary;
use crate::state_file::{self, Error};
use crate::uplink::Uplink;

const FORMAT: u32 = 1;

/// The book's two copies. The second lasts as long as sandboxes do, so while it exists a lost disk
/// loses nothing, and once it is gone no pod has an address.
pub struct Files {
    pub durable: PathBuf,
    pub until_reboot: PathBuf,
}

impl Files {
    pub fn exist(&self) -> bool {
        self.durable.exists() || self.until_reboot.exists()
    }

    fn load(&self) -> Result<Book, Error> {
        for path in [&self.until_reboot, &self.durable] {
            match state_file::load(path, FORMAT) {
                Ok(Some(book)) => return Ok(book),
                Ok(None) => {}
                Err(error @ Error::Damaged(_)) => tracing::warn!("{error}; doing without it"),
                Err(error) => return Err(error),
            }
        }
        Ok(Book::default())
    }

    /// The copy that is read first is written first, so it is never the older one.
    fn store(&self, book: &Book) -> Result<(), Error> {
        state_file::store(&self.until_reboot, FORMAT, book)?;
        state_file::store(&self.durable, FORMAT, book)
    }
}

struct State {
    pool: WarmPool,
    /// The files are known to hold the pool's book.
    stored: bool,
    failing: bool,
}

#[derive(Clone)]
pub struct Ledger {
    state: Arc<Mutex<State>>,
    files: Arc<Files>,
    origin: Instant,
    uplink: watch::Receiver<Uplink>,
    summary: watch::Sender<Summary>,
}

impl Ledger {
    pub async fn open(
        files: Files,
        uplink: watch::Receiver<Uplink>,
        summary: watch::Sender<Summary>,
    ) -> Result<Self, Error> {
        let files = Arc::new(files);
        let reading = files.clone();
        let book = off_the_runtime(&files.durable, move || reading.load()).await?;
        let state = State {
            pool: WarmPool::new(Moment::default(), book, fastrand::u64(..)),
            stored: false,
            failing: false,
        };
        Ok(Self {
            state: Arc::new(Mutex::new(state)),
            files,
            origin: Instant::now(),
            uplink,
            summary,
        })
    }

    pub fn summary(&self) -> watch::Receiver<Summary> {
        self.summary.subscribe()
    }

    pub fn is_connected(&self) -> bool {
        *self.uplink.borrow() == Uplink::Up
    }

    /// Runs `change` and stores its effect. If that fails, it is as if it had not run.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut WarmPool) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (mut state, ledger) = (self.state.clone().lock_owned().await, self.clone());
        off_the_runtime(&self.files.durable, move || {
            let mut pool = state.pool.clone();
            let now = Moment::after_origin(ledger.origin.elapsed());
            pool.handle_time(now, ledger.is_connected());
            let outcome = change(&mut pool);
            if !state.stored || pool.book() != state.pool.book() {
                let storing = ledger.files.store(pool.book());
                if let (Err(error), false) = (&storing, state.failing) {
                    tracing::error!("pods get no addresses: {error}; free or repair the disk");
                }
                (state.stored, state.failing) = (storing.is_ok(), storing.is_err());
                storing?;
            }
            let summary = Summary {
                supply: pool.supply(),
                counts: PerFamily {
                    v4: pool.counts(Family::V4),
                    v6: pool.counts(Family::V6),
                },
                waiting: pool.waiting(),
            };
            let publish = |old: &mut Summary| std::mem::replace(old, summary) != summary;
            ledger.summary.send_if_modified(publish);
            state.pool = pool;
            Ok(outcome)
        })
        .await
    }
}

async fn off_the_runtime<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| Error::Io {
        path: path.to_owned(),
        cause: cause.into(),
    })?
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    async fn open(dir: &Path) -> Result<Ledger, Error> {
        let files = Files {
            durable: dir.join("disk/addresses"),
            until_reboot: dir.join("run/addresses"),
        };
        let summary = watch::Sender::new(Summary::default());
        Ledger::open(files, watch::channel(Uplink::Down).1, summary).await
    }

    async fn book(ledger: &Ledger) -> Book {
        ledger.change(|pool| pool.book().clone()).await.unwrap()
    }

    #[tokio::test]
    async fn either_copy_restores_the_other() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = open(dir.path()).await.unwrap();
        ledger.change(|it| it.handle_node(Some("a"))).await.unwrap();
        let written = book(&ledger).await;
        assert_ne!(written, Book::default());
        for copy in ["disk/addresses", "run/addresses"] {
            fs::write(dir.path().join(copy), "damaged").unwrap();
            assert_eq!(book(&open(dir.path()).await.unwrap()).await, written);
        }
    }

    #[tokio::test]
    async fn a_change_that_cannot_be_stored_did_not_happen() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = open(dir.path()).await.unwrap();
        fs::write(dir.path().join("disk"), "not a folder").unwrap();
        assert!(ledger.change(|it| it.handle_node(Some("a"))).await.is_err());
        fs::remove_file(dir.path().join("disk")).unwrap();
        assert_eq!(book(&ledger).await, Book::default());
        assert_eq!(
            book(&open(dir.path()).await.unwrap()).await,
            Book::default()
        );
    }

    #[tokio::test]
    async fn a_later_release_s_book_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        state_file::store(&dir.path().join("disk/addresses"), FORMAT + 1, &0).unwrap();
        assert!(matches!(open(dir.path()).await, Err(Error::Version { .. })));
    }
}
