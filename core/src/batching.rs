//! Takes a busy watch's events a few at a time.
//!
//! Waking up costs a hub more than an event does: its code and data have left the CPU's caches, and
//! each reader needs a write. An event on a quiet watch never waits.

use std::time::Duration;

use crate::Moment;

/// The longest that an event waits.
pub const WINDOW: Duration = Duration::from_millis(30);
/// So many bytes at once are a list or a replay, which a pause would only slow down.
const FLOOD: usize = 32 << 10;

/// Call [`Self::handle_bytes`] for all that is read, and [`Self::poll_pause`] when nothing is left.
#[derive(Debug, Default)]
pub struct Batching {
    bytes: usize,
    last_batch: Option<Moment>,
}

impl Batching {
    /// So many bytes of the watch were read.
    pub fn handle_bytes(&mut self, count: usize) {
        self.bytes = self.bytes.saturating_add(count);
    }

    /// Whether to leave the watch unread for one [`WINDOW`].
    pub fn poll_pause(&mut self, now: Moment) -> bool {
        let bytes = std::mem::take(&mut self.bytes);
        if bytes == 0 {
            return false;
        }
        let is_busy =
            (self.last_batch.replace(now)).is_some_and(|at| now.since(at) < WINDOW * 3 / 2);
        is_busy && bytes < FLOOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_run_of_small_events_pauses() {
        let mut batching = Batching::default();
        for (millis, bytes, pauses) in [
            (0, 900, false),
            (1000, 900, false),
            (1010, 900, true),
            (1040, 2700, true),
            (1070, FLOOD, false),
            (1080, 900, true),
            (1110, 0, false),
            (1200, 900, false),
        ] {
            batching.handle_bytes(bytes);
            let now = Moment::after_origin(Duration::from_millis(millis));
            assert_eq!(batching.poll_pause(now), pauses, "at {millis} ms");
        }
    }
}
