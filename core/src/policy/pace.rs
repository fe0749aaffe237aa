//! How fast the controller writes. Lease renewals have one lane of these bounds, and all else another.

use std::time::Duration;

use super::{Verdict, Write};

/// The time between two looks at what is wanted.
pub const PASS: Duration = Duration::from_millis(250);
/// The writes of a lane that are under way at once.
pub const CONCURRENCY: usize = 32;
/// Those that are under way or waiting.
pub const MAX_PENDING: usize = 1024;
/// A write that has waited this long may rest on an outdated verdict, and is planned again.
pub const MAX_WAIT: Duration = Duration::from_secs(1);
/// The writes that one pass may start for holds while [renewals lag](super::Judge::renewals_lag).
const TRICKLE: usize = 4;

/// What a write has to give way to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// A webhook that hangs on pods must leave room for the writes to nodes.
    pub is_to_pod: bool,
    /// It is a step of a hold, which can wait for as long as the node's lease is renewed. A dark
    /// fleet wants one for each pod at once.
    pub can_wait: bool,
}

impl Class {
    /// That of a write that was planned for `verdict`.
    pub fn of<K>(write: &Write<K>, verdict: Verdict) -> Self {
        let is_hold = matches!(verdict, Verdict::Held(hold) if hold != super::Hold::AutonomousDead);
        Self {
            is_to_pod: matches!(write, Write::Tolerations(..) | Write::PodReady(..)),
            can_wait: is_hold && !matches!(write, Write::PodReady(..)),
        }
    }

    /// How much of one of a lane's bounds it may take.
    pub fn share(self, bound: usize) -> usize {
        match (self.is_to_pod, self.can_wait) {
            (false, false) => bound,
            (true, true) => bound / 2,
            _ => bound * 3 / 4,
        }
    }

    /// It joins a lane only while fewer writes than this are pending there.
    pub fn room(self, renewals_lag: bool) -> usize {
        match renewals_lag && self.can_wait {
            true => TRICKLE,
            false => self.share(MAX_PENDING),
        }
    }
}
