//! Whether a peer's hub answers at all, whatever it says.

use std::time::Duration;

use super::messages::CALL_TIMEOUT;
use crate::Moment;
use crate::hearing::{Heard, unheard_after};

/// So many calls in a row are no accident.
const MISSES: u32 = 3;
/// A peer that has not been tried for this long may be back.
const MISS_LIFETIME: Duration = Duration::from_secs(10);
/// Calls that are further apart than this are no watch over a peer.
const LONGEST_PAUSE: Duration = Duration::from_millis(4500);
/// Two calls fit in this time.
const WATCH_BEGINS: Duration = Duration::from_secs(4);

#[derive(Debug, Default)]
pub(super) struct Contact {
    replied: Option<Moment>,
    /// When the first and the latest of an unbroken run of calls were sent.
    calls: Option<(Moment, Moment)>,
    /// When the first call since the last reply was sent, and how many have been.
    unanswered: Option<(Moment, u32)>,
    /// When the call before the latest was sent.
    previous_call: Moment,
}

impl Contact {
    pub fn handle_call_sent(&mut self, now: Moment) {
        let run = (self.calls).filter(|(_, last)| now.since(*last) <= LONGEST_PAUSE);
        self.previous_call = self.calls.map_or(now, |(_, last)| last);
        self.calls = Some((run.map_or(now, |(first, _)| first), now));
        let (since, count) = self.unanswered.unwrap_or((now, 0));
        self.unanswered = Some((since, count.saturating_add(1)));
    }

    pub fn handle_reply(&mut self, now: Moment) {
        (self.replied, self.unanswered) = (Some(now), None);
    }

    pub fn last_call(&self) -> Option<Moment> {
        Some(self.calls?.1)
    }

    /// How many calls in a row have timed out.
    pub fn misses(&self, now: Moment) -> u32 {
        let sent = self.unanswered.map_or(0, |(_, count)| count);
        sent.saturating_sub(self.is_awaited(now).into())
    }

    /// Whether it has begun to miss calls, and should be tried again soon.
    pub fn is_in_doubt(&self, now: Moment) -> bool {
        (1..MISSES).contains(&self.misses(now))
    }

    /// Whether it is called so often that a plea for a delegate would have been heard.
    pub fn is_watched(&self, now: Moment) -> bool {
        self.calls.is_some_and(|(first, last)| {
            now.since(first) >= WATCH_BEGINS && now.since(last) <= LONGEST_PAUSE
        })
    }

    /// `interval` is how often the hub's kubelet renews.
    pub fn heard(&self, now: Moment, interval: Duration) -> Heard {
        let (misses, span) = (self.misses(now), unheard_after(interval));
        if (self.replied).is_some_and(|at| misses == 0 || now.since(at) < span) {
            return Heard::Yes;
        }
        let last_miss = match self.last_call() {
            Some(last) if !self.is_awaited(now) => last,
            _ => self.previous_call,
        };
        let is_long = (self.unanswered).is_some_and(|(since, _)| now.since(since) >= span);
        match is_long && misses >= MISSES && now.since(last_miss) <= MISS_LIFETIME {
            true => Heard::No,
            false => Heard::Unsure,
        }
    }

    fn is_awaited(&self, now: Moment) -> bool {
        (self.last_call()).is_some_and(|last| now.since(last) < CALL_TIMEOUT)
    }
}
