//! Time-outs that follow the link's measured round trip.

use std::time::Duration;

const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(15);
/// So many renewals take two and a half minutes.
const SPELL: u8 = 15;

/// The last three round trips. Their median counts, so one lost packet changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    round_trips: [Duration; 3],
    /// The fastest round trip of this spell and of the last, which is the link's with no queue.
    fastest: [Duration; 2],
    recorded_in_spell: u8,
}

impl Timeouts {
    /// For a link whose round trip is steady.
    pub fn at(round_trip: Duration) -> Self {
        let round_trip = round_trip.min(LONGEST_ROUND_TRIP);
        Self {
            round_trips: [round_trip; 3],
            fastest: [round_trip; 2],
            recorded_in_spell: 0,
        }
    }

    pub(super) fn record(&mut self, round_trip: Duration) {
        let round_trip = round_trip.min(LONGEST_ROUND_TRIP);
        self.round_trips.rotate_right(1);
        self.round_trips[0] = round_trip;
        self.recorded_in_spell = (self.recorded_in_spell + 1) % SPELL;
        self.fastest = match self.recorded_in_spell {
            0 => [round_trip, self.fastest[0]],
            _ => [round_trip.min(self.fastest[0]), self.fastest[1]],
        };
    }

    /// The time that a small request takes.
    pub fn round_trip(&self) -> Duration {
        self.sorted()[1]
    }

    /// The most that one has taken of late. It is the first to show a queue that grows.
    pub fn slowest_round_trip(&self) -> Duration {
        self.sorted()[2]
    }

    /// The silence after a request that is a reason for doubt.
    pub fn doubt(&self) -> Duration {
        self.at_least(1, 3)
    }

    /// How long probes get to show that an address works. One needs four round trips.
    pub fn trial(&self) -> Duration {
        Duration::from_millis(3500).max(self.round_trip() * 8)
    }

    /// How long a read that the cache can answer waits for progress.
    pub fn read(&self) -> Duration {
        self.at_least(4, 6)
    }

    /// How long a body that is no stream may rest before it is broken off.
    pub fn stall(&self) -> Duration {
        self.at_least(60, 30)
    }

    /// How long a connection may take to open, or a few requests in a row to be answered.
    pub fn exchange(&self) -> Duration {
        self.at_least(10, 10)
    }

    /// How long TCP may resend before it ends a connection. Its pauses double, and a download that
    /// is broken off starts again, so this goes by the slowest round trip.
    pub fn unacknowledged(&self) -> Duration {
        (self.slowest_round_trip() * 30).clamp(Duration::from_secs(10), Duration::from_secs(120))
    }

    /// For how long a download's data may be under way, the wait in the link's queue included.
    pub fn in_flight(&self) -> Duration {
        Duration::from_secs(1) + self.fastest[0].min(self.fastest[1]) * 3 / 2
    }

    fn at_least(&self, seconds: u64, round_trips: u32) -> Duration {
        Duration::from_secs(seconds).max(self.round_trip() * round_trips)
    }

    fn sorted(&self) -> [Duration; 3] {
        let mut sorted = self.round_trips;
        sorted.sort_unstable();
        sorted
    }
}
