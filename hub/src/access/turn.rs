//! Long work on the cache's objects, done by one request of a caller at a time, in slices.
//!
//! A thread then never has more than one slice of each caller's work ahead of another request.

use tokio::sync::{Mutex, MutexGuard};

/// Opening and parsing this many bytes takes about a millisecond.
const SLICE: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Turns(Mutex<()>);

pub(crate) struct Turn<'a> {
    _held: MutexGuard<'a, ()>,
    worked: usize,
}

impl Turns {
    pub(super) async fn take(&self) -> Turn<'_> {
        let held = self.0.lock().await;
        // Else a queue of short turns would run without a look at the sockets.
        tokio::task::yield_now().await;
        Turn {
            _held: held,
            worked: 0,
        }
    }
}

impl Turn<'_> {
    /// Call after working on so many bytes. At the end of a slice it lets other requests run.
    pub(crate) async fn worked_on(&mut self, bytes: usize) {
        self.worked += bytes;
        if self.worked >= SLICE {
            self.worked = 0;
            tokio::task::yield_now().await;
        }
    }
}
