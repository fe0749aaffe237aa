//! The probes of one address: when the next is due, and what they have found.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cause::Cause;
use super::messages::Finding;
use crate::Moment;

/// More probes than this past their TCP handshake would only crowd a thin link.
const CROWD: usize = 3;
const CROWDED_SPACING: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, Default)]
pub(super) struct Probes {
    pub cause: Cause,
    /// Whether one has found the address ready.
    pub is_ready: bool,
    /// Whether one has ended without.
    pub has_failed: bool,
    pub has_connected: bool,
    last_started: Option<Moment>,
    connected: BTreeSet<u64>,
    newest_ended: u64,
}

impl Probes {
    pub fn next_due(&self, first: Moment, spacing: Duration) -> Moment {
        let spacing = match self.connected.len() {
            ..CROWD => spacing,
            _ => spacing.max(CROWDED_SPACING),
        };
        self.last_started.map_or(first, |last| last + spacing)
    }

    pub fn start(&mut self, now: Moment) {
        self.last_started = Some(now);
    }

    /// A trial keeps the most telling cause. A search keeps the newest, as an outage may change.
    pub fn handle_finding(&mut self, serial: u64, finding: &Finding, is_trial: bool) {
        match finding {
            Finding::Connected(_) | Finding::Handshake(_) => {}
            Finding::Suspects(cause) => {
                self.has_connected = true;
                self.connected.insert(serial);
                if is_trial || self.cause == Cause::Silent {
                    self.cause = cause.max(&self.cause).clone();
                } else if cause.is_explicit() && serial > self.newest_ended {
                    // The rest of this probe may hang for as long as it is allowed to.
                    self.cause = cause.clone();
                }
            }
            Finding::Ready(_) => {
                self.connected.remove(&serial);
                self.is_ready = true;
            }
            Finding::Unready(cause) | Finding::Failed(cause) => {
                self.connected.remove(&serial);
                self.has_failed = true;
                if is_trial {
                    self.cause = cause.max(&self.cause).clone();
                } else if serial > self.newest_ended {
                    self.cause = cause.clone();
                }
                self.newest_ended = self.newest_ended.max(serial);
            }
        }
    }
}
