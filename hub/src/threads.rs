//! The hub's threads. Each is a runtime of its own, so that work on one never queues behind another's.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::supervisor;

const PULSE_EVERY: Duration = Duration::from_secs(5);
const STUCK_AFTER: Duration = Duration::from_secs(20);

/// Beside the main thread, which serves the kubelet.
pub(crate) struct Threads {
    /// Roll calls, Raft, and the judging of the uplink.
    pub(crate) pool: Thread,
    /// Every client that is not the node.
    pub(crate) pods: Thread,
    /// Health checks and the watchdog.
    pub(crate) admin: Thread,
}

/// A thread that runs tasks until this is dropped.
pub(crate) struct Thread {
    runtime: Handle,
    _stop: DropGuard,
}

/// Shows from another thread that the one that started it is not stuck, as on a lock.
#[derive(Clone)]
pub(crate) struct Pulse(Arc<Mutex<Instant>>);

impl Threads {
    pub(crate) fn start() -> io::Result<Self> {
        Ok(Self {
            pool: Thread::start("pool")?,
            pods: Thread::start("pods")?,
            admin: Thread::start("admin")?,
        })
    }
}

impl Thread {
    fn start(name: &str) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let stop = CancellationToken::new();
        let thread = Self {
            runtime: runtime.handle().clone(),
            _stop: stop.clone().drop_guard(),
        };
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || {
                runtime.block_on(stop.cancelled());
                // A task may be stuck on a broken disk.
                runtime.shutdown_background();
            })?;
        Ok(thread)
    }

    pub(crate) fn runtime(&self) -> Handle {
        self.runtime.clone()
    }

    /// Calls `start` here, but the tasks and sockets that it makes belong to that thread.
    pub(crate) fn adopt<T>(&self, start: impl FnOnce() -> T) -> T {
        let _inside = self.runtime.enter();
        start()
    }

    /// Like [`Self::adopt`], for a start that has to wait.
    pub(crate) async fn adopt_async<T>(&self, start: impl Future<Output = T>) -> T {
        let mut start = std::pin::pin!(start);
        std::future::poll_fn(|context| self.adopt(|| start.as_mut().poll(context))).await
    }
}

impl Pulse {
    pub(crate) fn start() -> Self {
        let last = Arc::new(Mutex::new(Instant::now()));
        let pulse = Self(last.clone());
        supervisor::essential("pulse", async move {
            loop {
                tokio::time::sleep(PULSE_EVERY).await;
                *last.lock() = Instant::now();
            }
        });
        pulse
    }

    pub(crate) fn is_beating(&self) -> bool {
        self.0.lock().elapsed() < STUCK_AFTER
    }
}
