//! A peer that gives no proof of life is waited for while its kubelet's own port answers.
//!
//! Its hub may hang or crash in a loop, and its pods serve all the same. They cannot be managed
//! without it, so the wait has an end.

use std::time::Duration;

use crate::Moment;

/// The longest wait, in the kubelet's intervals: five minutes by default.
pub const REPRIEVE_INTERVALS: u32 = 30;
/// A healthy hub has answered by then, and its kubelet is not troubled.
const FIRST_KNOCK_AFTER: Duration = Duration::from_secs(1);
const KNOCK_PERIOD: Duration = Duration::from_secs(2);
/// An answer outlasts the loss of the next knock.
const ANSWER_LIFETIME: Duration = Duration::from_secs(6);
/// Longer than systemd takes to restart a kubelet. One that is back later may have been rebooted,
/// and then starts no pod without its hub.
const GONE_AFTER: Duration = Duration::from_secs(15);
/// With no call for this long, the peer has been another hub's to look after.
const NOT_CALLED: Duration = Duration::from_secs(10);

/// Lasts from a call to the peer's next proof.
#[derive(Debug)]
pub(super) struct Reprieve {
    began: Moment,
    ends: Moment,
    last_call: Moment,
    next_knock: Moment,
    answered: Option<Moment>,
}

impl Reprieve {
    /// The reprieve after a call at `now`, given the one before it.
    pub fn after_call(before: Option<Self>, now: Moment, interval: Duration) -> Self {
        match before.filter(|before| before.is_called(now)) {
            Some(before) => Self {
                last_call: now,
                ..before
            },
            None => Self {
                began: now,
                ends: now + interval.saturating_mul(REPRIEVE_INTERVALS),
                last_call: now,
                next_knock: now + FIRST_KNOCK_AFTER,
                answered: None,
            },
        }
    }

    /// Whether to knock now.
    pub fn poll_knock(&mut self, now: Moment) -> bool {
        let is_due = now >= self.next_knock && self.is_called(now) && !self.is_spent(now);
        if is_due {
            self.next_knock = now + KNOCK_PERIOD;
        }
        is_due
    }

    pub fn handle_answer(&mut self, now: Moment) {
        if !self.is_spent(now) {
            self.answered = Some(now);
        }
    }

    pub fn stands(&self, now: Moment) -> bool {
        now < self.ends && (self.answered).is_some_and(|at| now.since(at) <= ANSWER_LIFETIME)
    }

    /// Whether it ended early, because the kubelet did not answer.
    pub fn has_lapsed(&self, now: Moment) -> bool {
        now.min(self.ends)
            .since(self.answered.unwrap_or(self.began))
            >= GONE_AFTER
    }

    fn is_called(&self, now: Moment) -> bool {
        now.since(self.last_call) < NOT_CALLED
    }

    fn is_spent(&self, now: Moment) -> bool {
        now >= self.ends || self.has_lapsed(now)
    }
}
