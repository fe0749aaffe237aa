//! When a relayed hub goes back to its own link, and when a relaying one holds its peers back.

use std::time::Duration;

use super::messages::Finding;
use super::timeouts::Timeouts;
use crate::Moment;

const STEADY_FOR: Duration = Duration::from_secs(30);
/// Longer than the pause between two probes of a slow link.
const LONGEST_GAP: Duration = Duration::from_secs(8);
/// The kernel repeats a lost SYN after a second.
const LOST_PACKET: Duration = Duration::from_millis(900);
const CONGESTED: Duration = Duration::from_millis(500);
const YIELD_FOR: Duration = Duration::from_secs(1);

/// How one of the node's own addresses has answered its probes, while a peer relays.
#[derive(Clone, Debug, Default)]
pub(super) struct Recovery {
    /// The first and the last of an unbroken run of good probes.
    run: Option<(Moment, Moment)>,
    fastest_connect: Option<Duration>,
}

impl Recovery {
    /// Says whether the address is now steady.
    pub fn handle_finding(&mut self, now: Moment, finding: &Finding) -> bool {
        match finding {
            Finding::Connected(took) => {
                let fastest = (*took).min(self.fastest_connect.unwrap_or(*took));
                self.fastest_connect = Some(fastest);
                self.run.take_if(|_| *took >= fastest + LOST_PACKET);
            }
            Finding::Failed(_) | Finding::Unready(_) => self.run = None,
            Finding::Ready(_) => {
                let run = self.run.filter(|(_, last)| now.since(*last) <= LONGEST_GAP);
                let first = run.map_or(now, |(first, _)| first);
                self.run = Some((first, now));
                return now.since(first) >= STEADY_FOR;
            }
            Finding::Suspects(_) | Finding::Handshake(_) => {}
        }
        false
    }
}

/// How long a relaying hub rests after a few packets of a peer's transfer. `idle` is the time
/// since a download of its own last made progress.
pub fn relay_pause(timeouts: &Timeouts, idle: Option<Duration>) -> Option<Duration> {
    let competes = timeouts.round_trip() >= CONGESTED && idle? < timeouts.read();
    competes.then_some(YIELD_FOR)
}
