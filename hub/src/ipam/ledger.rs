//! The warm pool with its files: nothing that it decides is acted on before it is on disk.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::ipam::{Book, Family, PerFamily, WarmPool};
use tokio::sync::{Mutex, watch};

use super::summary::Summary;
use crate::state_file::{self, Error};
use crate::uplink::Uplink;

const FORMAT: u32 = 1;
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// The book's two copies. The second lasts as long as sandboxes do, so while it exists a lost disk
/// loses nothing, and once it is gone no pod has an address.
pub struct Files {
    pub durable: PathBuf,
    pub until_reboot: PathBuf,
}

impl Files {
    fn exist(&self) -> io::Result<bool> {
        match (self.until_reboot.try_exists(), self.durable.try_exists()) {
            (Ok(true), _) | (_, Ok(true)) => Ok(true),
            (first, second) => first.and(second),
        }
    }

    fn load(&self) -> Result<Book, Error> {
        let (mut book, mut damage) = (None, Vec::new());
        for path in [&self.until_reboot, &self.durable] {
            match state_file::load(path, FORMAT) {
                Err(error @ Error::Damaged(_)) => damage.push(error),
                read => book = read?,
            }
            if book.is_some() {
                break;
            }
        }
        // Only now, since a read that fails is repeated.
        for error in damage {
            tracing::warn!("{error}; doing without it");
        }
        Ok(book.unwrap_or_default())
    }

    /// The copy that is read first is written first, so it is never the older one.
    fn store(&self, book: &Book) -> Result<(), Error> {
        state_file::store(&self.until_reboot, FORMAT, book)?;
        state_file::store(&self.durable, FORMAT, book)
    }
}

#[derive(Default)]
struct State {
    /// `None` until the book has been read.
    pool: Option<WarmPool>,
    /// The files are known to hold the pool's book.
    stored: bool,
}

/// Every use tries the disk anew, so a fault ends when its cause does.
#[derive(Clone)]
pub struct Ledger {
    state: Arc<Mutex<State>>,
    files: Arc<Files>,
    origin: Instant,
    uplink: watch::Receiver<Uplink>,
    summary: watch::Sender<Summary>,
}

impl Ledger {
    pub fn new(
        files: Files,
        uplink: watch::Receiver<Uplink>,
        summary: watch::Sender<Summary>,
    ) -> Self {
        Self {
            state: Arc::default(),
            files: Arc::new(files),
            origin: Instant::now(),
            uplink,
            summary,
        }
    }

    /// Ends if an earlier run has left a book.
    pub async fn book_is_found(&self) {
        loop {
            let files = self.files.clone();
            match tokio::task::spawn_blocking(move || files.exist()).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => std::future::pending().await,
                _ => tokio::time::sleep(LOOK_AGAIN).await,
            }
        }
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
        state_file::off_thread(&self.files.durable, move |_| {
            let outcome = ledger.apply(&mut state, change);
            ledger.publish(&state, outcome.as_ref().err());
            outcome
        })
        .await
    }

    fn apply<T>(
        &self,
        state: &mut State,
        change: impl FnOnce(&mut WarmPool) -> T,
    ) -> Result<T, Error> {
        let now = Moment::after_origin(self.origin.elapsed());
        let before = match &mut state.pool {
            Some(pool) => pool,
            unread => unread.insert(WarmPool::new(now, self.files.load()?, fastrand::u64(..))),
        };
        let mut pool = before.clone();
        pool.handle_time(now, self.is_connected());
        let outcome = change(&mut pool);
        if !state.stored || pool.book() != before.book() {
            let storing = self.files.store(pool.book());
            state.stored = storing.is_ok();
            storing?;
        }
        *before = pool;
        Ok(outcome)
    }

    fn publish(&self, state: &State, failure: Option<&Error>) {
        let problem = failure.map(|error| match error {
            Error::Version { .. } => format!("{error}; run the release that wrote it"),
            _ => format!("{error}; free or repair the disk"),
        });
        let summary = match &state.pool {
            Some(pool) => Summary {
                supply: pool.supply(),
                counts: PerFamily {
                    v4: pool.counts(Family::V4),
                    v6: pool.counts(Family::V6),
                },
                waiting: pool.waiting(),
                problem,
            },
            None => Summary {
                problem,
                ..Summary::default()
            },
        };
        let old = self.summary.borrow().clone();
        match &summary.problem {
            same if *same == old.problem => {}
            Some(problem) => tracing::error!("pods get no addresses: {problem}"),
            None => tracing::info!("the address book is in use again"),
        }
        if summary != old {
            self.summary.send_replace(summary);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    fn open(dir: &Path) -> Ledger {
        let files = Files {
            durable: dir.join("disk/addresses"),
            until_reboot: dir.join("run/addresses"),
        };
        let summary = watch::Sender::new(Summary::default());
        Ledger::new(files, watch::channel(Uplink::Down).1, summary)
    }

    async fn book(ledger: &Ledger) -> Book {
        ledger.change(|pool| pool.book().clone()).await.unwrap()
    }

    #[tokio::test]
    async fn either_copy_restores_the_other() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = open(dir.path());
        ledger.change(|it| it.handle_node(Some("a"))).await.unwrap();
        let written = book(&ledger).await;
        assert_ne!(written, Book::default());
        for copy in ["disk/addresses", "run/addresses"] {
            fs::write(dir.path().join(copy), "damaged").unwrap();
            assert_eq!(book(&open(dir.path())).await, written);
        }
    }

    #[tokio::test]
    async fn a_change_that_cannot_be_stored_did_not_happen() {
        let dir = tempfile::tempdir().unwrap();
        let ledger = open(dir.path());
        book(&ledger).await;
        fs::remove_dir_all(dir.path().join("disk")).unwrap();
        fs::write(dir.path().join("disk"), "not a folder").unwrap();
        assert!(ledger.change(|it| it.handle_node(Some("a"))).await.is_err());
        fs::remove_file(dir.path().join("disk")).unwrap();
        assert_eq!(book(&ledger).await, Book::default());
        assert_eq!(book(&open(dir.path())).await, Book::default());
    }

    #[tokio::test]
    async fn a_later_release_s_book_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        state_file::store(&dir.path().join("disk/addresses"), FORMAT + 1, &0).unwrap();
        let ledger = open(dir.path());
        let refusal = ledger.change(|it| it.handle_node(Some("a"))).await;
        assert!(matches!(refusal, Err(Error::Version { .. })));
        let problem = ledger.summary().borrow().problem.clone().unwrap();
        assert!(problem.contains("has format 2"), "{problem}");
        let kept = state_file::load(&dir.path().join("disk/addresses"), FORMAT + 1);
        assert_eq!(kept.unwrap(), Some(0));
        assert!(!dir.path().join("run").exists());
    }

    #[tokio::test]
    async fn a_book_that_could_not_be_read_is_used_once_it_can_be() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name| dir.path().join(name);
        let first = open(dir.path());
        first.change(|it| it.handle_node(Some("a"))).await.unwrap();
        fs::remove_dir_all(at("run")).unwrap();
        fs::rename(at("disk"), at("away")).unwrap();
        fs::write(at("disk"), "not a folder").unwrap();

        let ledger = open(dir.path());
        assert!(ledger.files.exist().is_err());
        assert!(matches!(ledger.change(|_| ()).await, Err(Error::Io { .. })));
        assert!(ledger.summary().borrow().problem.is_some());
        fs::remove_file(at("disk")).unwrap();
        fs::rename(at("away"), at("disk")).unwrap();
        assert_eq!(book(&ledger).await, book(&first).await);
        assert_eq!(ledger.summary().borrow().problem, None);
    }
}
