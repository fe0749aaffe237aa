//! Waiting for a condition, with a deadline.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep, timeout_at};

const INTERVAL: Duration = Duration::from_millis(200);

/// Calls `probe` until it gives a value. Its errors count as "not yet"; the last one is reported if
/// `limit` passes. `what` completes the sentence "waiting for ...".
pub async fn until<T, F>(what: &str, limit: Duration, mut probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let deadline = Instant::now() + limit;
    let mut cause = String::new();
    while Instant::now() < deadline {
        match timeout_at(deadline, probe()).await {
            Ok(Ok(Some(value))) => return Ok(value),
            Ok(Ok(None)) => cause.clear(),
            Ok(Err(error)) => cause = format!(": {error:#}"),
            Err(_) => break,
        }
        sleep(INTERVAL).await;
    }
    let limit = humantime::format_duration(limit);
    bail!("gave up after {limit} of waiting for {what}{cause}")
}
