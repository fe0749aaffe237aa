//! When a connected node's renewals become evidence against a silent peer.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Moment;

/// A lease is overdue once nobody has renewed it for this long.
pub(super) fn overdue_after(interval: Duration) -> Duration {
    interval + Duration::from_secs(7)
}

/// A pool with a connected member delegates for a live one within this time.
pub(super) fn time_to_delegate(interval: Duration) -> Duration {
    interval + Duration::from_secs(10)
}

/// An unbroken run of one node's own renewals, made while its hub could delegate.
#[derive(Debug, Default)]
pub(super) struct Run {
    start: Moment,
    latest: VecDeque<Moment>,
}

impl Run {
    pub fn end(&mut self) {
        self.latest.clear();
    }

    pub fn is_open(&self, now: Moment, interval: Duration) -> bool {
        let last = self.latest.back();
        last.is_some_and(|last| now.since(*last) <= overdue_after(interval))
    }

    pub fn extend(&mut self, now: Moment, interval: Duration) {
        if !self.is_open(now, interval) {
            self.end();
            self.start = now;
        }
        self.latest.push_back(now);
        let needed = renewals_needed(interval);
        while self.latest.len() > needed {
            self.latest.pop_front();
        }
    }

    /// Whether the run, renewed just now, spans `span` after `last_life`.
    ///
    /// It must also hold as many renewals as fit in that time: a stalled watch stretches the time
    /// between two renewals, but cannot add any.
    pub fn outlasts(&self, last_life: Moment, span: Duration, interval: Duration) -> bool {
        let (Some(&oldest), Some(&now)) = (self.latest.front(), self.latest.back()) else {
            return false;
        };
        now.since(self.start.max(last_life)) >= span
            && self.latest.len() >= renewals_needed(interval)
            && oldest >= last_life
    }
}

fn renewals_needed(interval: Duration) -> usize {
    time_to_delegate(interval).div_duration_f32(interval) as usize
}
