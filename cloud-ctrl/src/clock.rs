//! The monotonic clock, and its relation to the time of day.

use std::time::{Duration, Instant};

use holdfast_core::Moment;
use jiff::Timestamp;

/// Counts from the Unix epoch as it was at start, so that a stored time of day has a [`Moment`].
/// Setting the system's clock later does not move it.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    origin: Moment,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            origin: moment_of(Timestamp::now()),
        }
    }

    pub fn now(self) -> Moment {
        self.origin + self.started.elapsed()
    }
}

pub fn moment_of(time: Timestamp) -> Moment {
    Moment::after_origin(Duration::try_from(time.as_duration()).unwrap_or_default())
}

pub fn time_of(moment: Moment) -> Timestamp {
    let elapsed = moment.since(Moment::default());
    Timestamp::UNIX_EPOCH
        .checked_add(elapsed)
        .unwrap_or(Timestamp::MAX)
}

/// The time of day as conditions spell it.
pub fn time_of_day() -> String {
    format!("{:.0}", Timestamp::now())
}
