//! What a hub can prove about its own kubelet.

use std::time::Duration;

use super::Proof;
use super::roll::DEAD_AFTER;
use crate::Moment;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
/// A renewal on a slow link, or one repeated after a conflict, gets this long before peers step in.
const DELEGATE_AFTER: Duration = Duration::from_secs(3);
/// Each delegated write makes the kubelet's next own one conflict. Closer than this, a kubelet on
/// a slow link would never get through again.
const MIN_PACE: Duration = Duration::from_secs(3);
/// How much longer than one interval a proof stays good. It covers the kubelet's jitter and a
/// renewal that hangs until the hub gives up on the uplink.
const PROOF_SLACK: Duration = Duration::from_secs(5);
/// How long a hub that starts waits for its first proof: a kubelet's default interval, and the slack.
const FIRST_PROOF_WITHIN: Duration = Duration::from_secs(15);

/// How far a renewal has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is on its way to the API server.
    Pending,
    /// The API server stored it.
    Stored,
    /// The API server did not store it: the hub answered it locally, or it failed or was refused.
    NotStored,
}

/// News of the kubelet's attempt to renew its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// When the kubelet was last seen making, or waiting for, the attempt.
    pub at: Moment,
    /// The wall clock then, in microseconds since 1970.
    pub wall_clock_micros: i64,
    /// How often the kubelet renews.
    pub interval: Duration,
    /// How far the attempt has come.
    pub outcome: Outcome,
}

impl Proof {
    /// How much longer the proof may be acted on; `None` if it is too old.
    pub(super) fn time_left(&self) -> Option<Duration> {
        let lifetime = self.interval.saturating_add(PROOF_SLACK);
        lifetime.checked_sub(self.age)
    }
}

#[derive(Debug)]
pub(super) struct Kubelet {
    hub_started: Moment,
    latest: Option<Attempt>,
    serial: u64,
    /// The first attempt since the last stored one.
    failing_since: Option<Moment>,
    /// The last proof that a peer renewed the lease for, and when that became known.
    delegated: Option<(u64, Moment)>,
}

impl Kubelet {
    /// `first_serial` must differ between runs, as peers remember the last one that they used.
    pub fn new(now: Moment, first_serial: u64) -> Self {
        Self {
            hub_started: now,
            latest: None,
            serial: first_serial,
            failing_since: None,
            delegated: None,
        }
    }

    pub fn handle_attempt(&mut self, attempt: Attempt) {
        self.serial += 1;
        self.latest = Some(attempt);
        self.failing_since = match attempt.outcome {
            Outcome::Stored => None,
            Outcome::Pending | Outcome::NotStored => self.failing_since.or(Some(attempt.at)),
        };
    }

    /// A peer says that it renewed the lease for the proof `serial`. Peers repeat this on each call.
    pub fn handle_delegated(&mut self, now: Moment, serial: u64) {
        const RECENT_PROOFS: u64 = 4;
        let recent = self.serial.wrapping_sub(serial) < RECENT_PROOFS;
        if recent && self.delegated.is_none_or(|(known, _)| serial > known) {
            self.delegated = Some((serial, now));
        }
    }

    /// How often it renews, or a kubelet does by default.
    pub fn interval(&self) -> Duration {
        (self.latest).map_or(DEFAULT_INTERVAL, |latest| latest.interval)
    }

    /// Whether a live kubelet may have had no turn to renew since the hub started.
    pub fn is_awaited(&self, now: Moment) -> bool {
        self.latest.is_none() && now.since(self.hub_started) < FIRST_PROOF_WITHIN
    }

    /// Whether a peer would find it dead; `None` while it is too early to say.
    pub fn is_dead(&self, now: Moment) -> Option<bool> {
        match self.latest {
            Some(it) => Some(now.since(it.at) > it.interval + PROOF_SLACK + DEAD_AFTER),
            None => (!self.is_awaited(now)).then_some(true),
        }
    }

    pub fn proof(&self, now: Moment) -> Option<Proof> {
        let latest = self.latest?;
        let pace = latest.interval.mul_f32(0.8).max(MIN_PACE);
        let failing = self
            .failing_since
            .is_some_and(|since| now.since(since) >= DELEGATE_AFTER);
        let made_up_for = self
            .delegated
            .is_some_and(|(serial, at)| serial == self.serial || now.since(at) < pace);
        let proof = Proof {
            serial: self.serial,
            age: now.since(latest.at),
            interval: latest.interval,
            wants_delegate: failing && !made_up_for,
            wall_clock_micros: latest.wall_clock_micros,
        };
        proof.time_left().map(|_| proof)
    }
}
