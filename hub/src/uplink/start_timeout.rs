//! How long a hub that starts waits for a sign of its link before it answers from the cache.
//!
//! A link that drops packets gives no sign that it is dead. So the hub remembers how long its TCP
//! connections took to open: on fibre it need not wait as long as over a satellite.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::state_file;

const FORMAT: u32 = 1;
const SHORTEST: Duration = Duration::from_millis(100);
pub(super) const LONGEST: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    patience_millis: u32,
}

/// The longest if the file is missing or cannot be read.
pub(super) fn recall(file: &Path) -> Duration {
    match state_file::load(file, FORMAT) {
        Ok(Some(Saved { patience_millis })) => {
            Duration::from_millis(patience_millis.into()).clamp(SHORTEST, LONGEST)
        }
        _ => LONGEST,
    }
}

/// Keeps the file fit for the slowest connection of this process.
pub(super) async fn remember(
    file: PathBuf,
    mut saved: Duration,
    mut slowest: watch::Receiver<Option<Duration>>,
) {
    while slowest.changed().await.is_ok() {
        let wanted = slowest.borrow().map_or(LONGEST, after);
        if std::mem::replace(&mut saved, wanted) != wanted {
            let (file, patience_millis) = (file.clone(), wanted.as_millis() as u32);
            let store = move || state_file::store(&file, FORMAT, &Saved { patience_millis });
            // The cache reports a failing disk.
            let _ = tokio::task::spawn_blocking(store).await;
        }
    }
}

/// At least three times the time to connect. It goes up in doublings, so the file is seldom written.
fn after(connecting: Duration) -> Duration {
    let mut time_limit = SHORTEST;
    while time_limit < connecting.min(LONGEST) * 3 {
        time_limit *= 2;
    }
    time_limit.min(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slower_link_gets_more_time() {
        let after = |millis| after(Duration::from_millis(millis)).as_millis();
        let connecting = [0, 33, 34, 100, 600, u64::MAX];
        assert_eq!(connecting.map(after), [100, 100, 200, 400, 3000, 3000]);
    }

    /// Only a clock could see from outside whether this file was read.
    #[test]
    fn the_format_1_file_is_recalled() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/format-1/uplink");
        assert!(recall(Path::new(file)) < LONGEST);
    }

    #[tokio::test]
    async fn the_next_start_recalls_it_unless_the_file_is_damaged() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("uplink");
        assert_eq!(recall(&file), LONGEST);
        let (slowest, seen) = watch::channel(None);
        slowest.send_replace(Some(Duration::from_millis(50)));
        drop(slowest);
        remember(file.clone(), LONGEST, seen).await;
        assert_eq!(recall(&file), Duration::from_millis(200));
        std::fs::write(&file, "holdfast 1").unwrap();
        assert_eq!(recall(&file), LONGEST);
    }
}
