//! The time in which an address must show that it works, and how often it is put to that.

use std::time::Duration;

use super::cause::Cause;
use super::messages::Doubt;
use super::timeouts::Timeouts;
use crate::Moment;

/// A download that has lost a packet rests until the copy has come through the link's queue.
const DOWNLOAD_PAUSE: Duration = Duration::from_secs(20);
const SHORTEST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Trial {
    pub begins: Moment,
    excused_until: Option<Moment>,
    last_progress: Option<Moment>,
    fastest_connect: Option<Duration>,
    pub fastest_handshake: Option<Duration>,
}

impl Trial {
    pub fn new(begins: Moment) -> Self {
        Self {
            begins,
            excused_until: None,
            last_progress: None,
            fastest_connect: None,
            fastest_handshake: None,
        }
    }

    pub fn handle_progress(&mut self, at: Moment) {
        self.last_progress = self
            .last_progress
            .max(Some(at).filter(|at| *at >= self.begins));
    }

    /// If the link took that long, a probe needs four times as long.
    pub fn handle_late_answer(&mut self, now: Moment, timeouts: &Timeouts) {
        let waited = now.since(self.begins) + timeouts.doubt();
        self.excused_until.get_or_insert(now + waited * 4);
    }

    pub fn handle_connect(&mut self, took: Duration) {
        self.fastest_connect = Some(took.min(self.fastest_connect.unwrap_or(took)));
    }

    pub fn handle_handshake(&mut self, took: Duration) {
        self.fastest_handshake = Some(took.min(self.fastest_handshake.unwrap_or(took)));
    }

    /// The link may have just become slower than `timeouts` know.
    pub fn length(&self, timeouts: &Timeouts) -> Duration {
        let measured = self.fastest_connect.max(self.fastest_handshake);
        let measured = Timeouts::at(measured.unwrap_or_default());
        timeouts.trial().max(measured.trial())
    }

    /// Probes that wait behind a download prove nothing by being late. A spare address takes over
    /// sooner, before reads turn to the cache.
    pub fn deadline(&self, timeouts: &Timeouts, cause: &Cause, has_spare: bool) -> Moment {
        let length = match has_spare {
            true => self.length(timeouts) * 2 / 3,
            false => self.length(timeouts),
        };
        if cause.is_explicit() {
            return self.begins + length;
        }
        let downloading = (self.last_progress).map(|at| at + length.max(DOWNLOAD_PAUSE));
        (self.begins + length).max(downloading.max(self.excused_until).unwrap_or_default())
    }
}

/// Keeps a client whose requests always fail from having a healthy link probed all day.
#[derive(Debug, Default)]
pub(super) struct Rest {
    last_acquittal: Option<Moment>,
    /// When a mere failure last began a trial, and how long the next must wait.
    after_failure: Option<(Moment, Duration)>,
}

impl Rest {
    /// When a trial for `doubt` may begin, if at all.
    pub fn admit(&mut self, now: Moment, doubt: Doubt) -> Option<Moment> {
        if doubt == Doubt::Failure {
            let pause = match self.after_failure {
                Some((at, pause)) if now < at + pause => return None,
                Some((at, pause)) if now < at + pause + LONGEST_REST => pause * 2,
                _ => SHORTEST_REST,
            };
            self.after_failure = Some((now, pause.min(LONGEST_REST)));
        }
        let rested = self.last_acquittal.map(|at| at + SHORTEST_REST);
        Some(now.max(rested.unwrap_or(now)))
    }

    pub fn handle_acquittal(&mut self, now: Moment) {
        self.last_acquittal = Some(now);
    }
}
