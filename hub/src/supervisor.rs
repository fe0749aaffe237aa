//! Starts every task of the hub, and notices when one that should last has ended.
//!
//! There is one supervisor for the process, as there is one `/healthz`. A task runs on the runtime
//! that starts it.

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

static SUPERVISOR: Supervisor = Supervisor::new();

struct Supervisor {
    ended: OnceLock<&'static str>,
}

/// Runs `task` again whenever it ends or panics, after a pause that grows while it keeps doing so.
pub(crate) fn restarting<F>(name: &'static str, task: impl FnMut() -> F + Send + 'static)
where
    F: Future + Send + 'static,
{
    short_lived(restart(name, task));
}

/// Runs a task that owns state, and so cannot start again. Its end fails `/healthz` and starves
/// systemd's watchdog, which restarts the hub.
pub(crate) fn essential(name: &'static str, task: impl Future + Send + 'static) {
    short_lived(SUPERVISOR.watch(name, task));
}

/// Runs work that ends by itself, such as one connection or one call.
pub(crate) fn short_lived<F>(work: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(work)
}

/// The first essential task that has ended.
pub(crate) fn ended() -> Option<&'static str> {
    SUPERVISOR.ended.get().copied()
}

impl Supervisor {
    const fn new() -> Self {
        Self {
            ended: OnceLock::new(),
        }
    }

    async fn watch(&self, name: &'static str, task: impl Future) {
        let panicked = run_to_end(task).await;
        tracing::error!(
            task = name,
            panicked,
            "an essential task has ended; restart the hub"
        );
        self.ended.get_or_init(|| name);
    }
}

async fn restart<F: Future>(name: &'static str, mut task: impl FnMut() -> F) {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times();
    let (mut pauses, mut is_reported) = (backoff.build(), false);
    loop {
        let started = Instant::now();
        let panicked = run_to_end(task()).await;
        if started.elapsed() > LONGEST_PAUSE {
            (pauses, is_reported) = (backoff.build(), false);
        }
        if !std::mem::replace(&mut is_reported, true) {
            tracing::warn!(task = name, panicked, "a task has ended; starting it again");
        }
        sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

/// Whether it panicked.
async fn run_to_end(task: impl Future) -> bool {
    AssertUnwindSafe(task).catch_unwind().await.is_err()
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_runs_again() {
        let (runs, mut seen) = watch::channel(0);
        restarting("flaky", move || {
            let runs = runs.clone();
            async move {
                runs.send_modify(|runs| *runs += 1);
                let is_first = *runs.borrow() == 1;
                assert!(!is_first, "the planted fault");
            }
        });
        let third = seen.wait_for(|runs| *runs >= 3);
        let third = tokio::time::timeout(Duration::from_secs(60), third).await;
        assert!(third.unwrap().is_ok());
    }

    #[tokio::test]
    async fn the_end_of_an_essential_task_is_kept_by_name() {
        let (returned, panicked) = (Supervisor::new(), Supervisor::new());
        returned.watch("returns", async {}).await;
        panicked.watch("panics", async { panic!("planted") }).await;
        assert_eq!(returned.ended.get(), Some(&"returns"));
        assert_eq!(panicked.ended.get(), Some(&"panics"));
    }
}
