//! When a hub lets the cloud's changes through again after an outage.

use std::time::Duration;

use super::witness::overdue_after;
use crate::Moment;

/// How long a returning link must hold, unless the pool says otherwise.
pub const DEFAULT_SETTLE: Duration = Duration::from_secs(60);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// An absence that was long enough for a hold, and is not over yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outage {
    /// How often the link has returned and gone again.
    pub flickers: u32,
    /// Whether an operator has asked for the cloud's changes all the same.
    pub waived: bool,
}

/// Tells the end of an outage from a flicker, which may deliver a deletion and not its replacement.
///
/// Call the `handle_*` methods as things happen, and [`Self::handle_tick`] after them and a few
/// times a second.
#[derive(Debug)]
pub struct Settling {
    /// `None` outside any pool.
    settle: Option<Duration>,
    interval: Duration,
    /// When the cloud last stored the node's own renewal, or else when the hub started.
    renewed: Moment,
    up_since: Option<Moment>,
    outage: Option<Outage>,
}

impl Settling {
    /// A hub that has just started: it has no uplink yet, and knows of no pool.
    pub fn new(now: Moment) -> Self {
        Self {
            settle: None,
            interval: DEFAULT_INTERVAL,
            renewed: now,
            up_since: None,
            outage: None,
        }
    }

    /// The hub's last run ended in an outage.
    pub fn handle_recalled_outage(&mut self) {
        self.settle.get_or_insert(DEFAULT_SETTLE);
        self.outage.get_or_insert_default();
    }

    /// The pool's `settle` is this; `None` if the node is known to be in no pool.
    pub fn handle_pool(&mut self, settle: Option<Duration>) {
        self.settle = settle;
    }

    /// The hub has an uplink, or not.
    pub fn handle_uplink(&mut self, now: Moment, up: bool) {
        if up {
            self.begin_if_overdue(now);
            self.up_since.get_or_insert(now);
        } else if let (Some(_), Some(outage)) = (self.up_since.take(), &mut self.outage) {
            outage.flickers = outage.flickers.saturating_add(1);
        }
    }

    /// The cloud has stored a renewal by the kubelet, which makes one every `interval`.
    pub fn handle_renewal(&mut self, now: Moment, interval: Duration) {
        (self.renewed, self.interval) = (now, interval);
    }

    /// An operator wants the changes. That lasts for the outage, as they may need several flickers.
    pub fn handle_waiver(&mut self) {
        if let Some(outage) = &mut self.outage {
            outage.waived = true;
        }
    }

    /// Begins or ends an outage, if it is time.
    pub fn handle_tick(&mut self, now: Moment) {
        self.begin_if_overdue(now);
        if self.settle.is_none_or(|settle| self.has_held(now, settle)) {
            self.outage = None;
        }
    }

    /// The present outage.
    pub fn outage(&self) -> Option<Outage> {
        self.outage
    }

    /// Whether the cloud's changes must wait.
    pub fn defers(&self) -> bool {
        self.outage.is_some_and(|outage| !outage.waived)
    }

    /// How long the link must hold; `None` outside any pool.
    pub fn settle(&self) -> Option<Duration> {
        self.settle
    }

    /// The controller steps in for a lease that is overdue, and no hold begins sooner.
    fn begin_if_overdue(&mut self, now: Moment) {
        if self.up_since.is_none() && now.since(self.renewed) >= overdue_after(self.interval) {
            self.outage.get_or_insert_default();
        }
    }

    /// A link counts as up for some seconds after it has gone, so a renewal must show that it is
    /// still there. A kubelet that makes none is waited for only until one is overdue.
    fn has_held(&self, now: Moment, settle: Duration) -> bool {
        self.up_since.is_some_and(|since| {
            let due = since + settle;
            self.renewed >= due || now >= due + overdue_after(self.interval)
        })
    }
}
