//! What the rest of the hub is told about an outage.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::uplink::Uplink;

/// An outage that is not over, be the link up or down just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OutageStatus {
    pub(crate) since: Timestamp,
    /// The returns of the link that did not hold, since the hub started.
    pub(crate) flickers: u32,
    pub(crate) settle_seconds: u64,
    /// False once an operator has asked for the changes.
    pub(crate) defers_changes: bool,
}

/// Whether the cloud's changes may be applied.
#[derive(Clone, Debug)]
pub(crate) struct Gate {
    pub(super) outage: watch::Receiver<Option<OutageStatus>>,
    pub(super) settled: watch::Receiver<Uplink>,
    pub(super) waivers: Arc<Notify>,
    pub(super) renewals: watch::Sender<Duration>,
}

impl Gate {
    pub(crate) fn outage(&self) -> Option<OutageStatus> {
        *self.outage.borrow()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.outage().is_some_and(|outage| outage.defers_changes)
    }

    pub(crate) async fn opened(mut self) {
        let is_open = |outage: &Option<OutageStatus>| outage.is_none_or(|it| !it.defers_changes);
        self.outage.wait_for(is_open).await.ok();
    }

    /// The uplink for work that brings changes: down for as long as the gate is closed.
    pub(crate) fn settled_uplink(&self) -> watch::Receiver<Uplink> {
        self.settled.clone()
    }

    /// The cloud has stored a renewal of the node's own, which is what shows that the link holds.
    pub(crate) fn note_renewal(&self, lease_duration: Duration) {
        self.renewals.send_replace(lease_duration);
    }

    /// Opens the gate for the rest of the outage. False if it was open.
    pub(crate) fn waive(&self) -> bool {
        let was_closed = self.is_closed();
        if was_closed {
            self.waivers.notify_one();
        }
        was_closed
    }
}
