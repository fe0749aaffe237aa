//! Runs a volume's work on threads that can be left behind if the disk never answers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::error::Error;
use super::folder::Folder;
use super::key::KeyLocation;
use super::volume::Volume;

const SLOW: Duration = Duration::from_secs(30);
/// A disk that has only stalled answers sooner, and then nothing has to be done again.
const HUNG: Duration = Duration::from_secs(120);
/// While this many threads hang, no more are started.
const MAX_THREADS: usize = 5;

pub(super) struct Worker {
    /// `None` after a thread has been left behind with it.
    volume: Option<Volume>,
    folder: Folder,
    key: KeyLocation,
    /// Each thread holds a clone.
    threads: Arc<()>,
}

impl Worker {
    pub(super) fn new(folder: Folder, key: KeyLocation) -> Self {
        Self {
            volume: None,
            folder,
            key,
            threads: Arc::default(),
        }
    }

    /// Not on tokio's pool: a thread that hangs there would keep the process from ending.
    pub(super) async fn run<T: Send + 'static>(
        &mut self,
        on_slow: impl FnOnce(),
        job: impl FnOnce(&mut Volume) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if Arc::strong_count(&self.threads) > MAX_THREADS {
            return Err(Error::Stuck);
        }
        let mut volume = (self.volume.take())
            .unwrap_or_else(|| Volume::new(self.folder.clone(), self.key.clone()));
        let ((done, mut outcome), counted) = (oneshot::channel(), self.threads.clone());
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || {
            let _counted = counted;
            let outcome = job(&mut volume);
            drop(done.send((volume, outcome)));
        })?;
        let mut ended = timeout(SLOW, &mut outcome).await;
        if ended.is_err() {
            on_slow();
            ended = timeout(HUNG - SLOW, outcome).await;
        }
        let Ok(Ok((volume, outcome))) = ended else {
            self.folder = self.folder.abandon();
            return Err(Error::Stuck);
        };
        self.volume = Some(volume);
        outcome
    }
}
