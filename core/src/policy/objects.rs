//! The parts of nodes and pods that the planner reads and writes.

use super::{Hold, Loss, Tolerations};
use crate::Moment;

/// What the controller records on a node for as long as it has something to undo there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// What was concluded.
    pub state: Recorded,
    /// When the absence began. It is stored as a time of day, and read back on the reader's clock.
    pub since: Moment,
    /// Whether the controller, not an operator, excluded the node from its zone's disruption count.
    pub excluded: bool,
}

/// The conclusion in a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// The node is held.
    Held(Hold),
    /// The node is lost.
    Lost(Loss),
    /// The node has been heard from, and the rest is yet to be undone.
    Returning,
}

impl Recorded {
    /// Whether the node's pods leave their endpoints.
    pub(super) fn gives_up(self) -> bool {
        matches!(self, Self::Lost(_) | Self::Held(Hold::AutonomousDead))
    }

    /// The loss behind it, if only a sign of life overturns that.
    pub(super) fn finding(self) -> Option<Loss> {
        match self {
            Self::Held(Hold::AutonomousDead) => Some(Loss::Dead),
            Self::Lost(loss @ (Loss::Dead | Loss::PoolAutonomyOff)) => Some(loss),
            _ => None,
        }
    }
}

/// A node's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeReady {
    /// True.
    True,
    /// False, as only its kubelet reports.
    False,
    /// Unknown; without a reason of ours if the stock controller made it so.
    Unknown(Option<Reason>),
}

/// Why the controller made a node's `Ready` condition Unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is held for a peer's word.
    HeartbeatDelegated,
    /// It is held for want of evidence.
    PoolDisconnected,
    /// It is held for its autonomy.
    NodeAutonomy,
    /// It is lost.
    NodeLost,
}

/// A node, as last seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeState {
    /// Its `Ready` condition.
    pub ready: NodeReady,
    /// Whether it has the not-ready or the unreachable NoExecute taint.
    pub tainted: bool,
    /// When `ready` or `tainted` was last seen to change, or the node was first seen.
    pub steady_since: Moment,
    /// Whether it has the label that excludes it from its zone's disruption count.
    pub excluded: bool,
    /// The controller's record.
    pub record: Option<Record>,
}

impl NodeState {
    /// This state as it is seen `now`, after `old`.
    pub fn after(self, old: Option<Self>, now: Moment) -> Self {
        let steady = old.filter(|old| (old.ready, old.tainted) == (self.ready, self.tainted));
        Self {
            steady_since: steady.map_or(now, |old| old.steady_since),
            ..self
        }
    }
}

/// A pod's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodReady {
    /// It is ready.
    True,
    /// It is not, by its kubelet's report or a readiness gate.
    False,
    /// Its kubelet last reported it ready, and a controller then said otherwise.
    Overridden,
}

impl PodReady {
    /// Whether the change from `old` is one for [`Judge::handle_pod_revived`](super::Judge::handle_pod_revived).
    pub fn revives(self, old: Self) -> bool {
        (old, self) == (Self::Overridden, Self::True)
    }
}

/// A pod, as last seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodState {
    /// False once it has finished or is being deleted.
    pub active: bool,
    /// Its `Ready` condition.
    pub ready: PodReady,
    /// Its tolerations.
    pub tolerations: Tolerations,
}

/// One atomic write, on condition that its object is still as last seen. `K` names a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write<K> {
    /// Sets or removes the node's record and its exclusion label.
    Record {
        /// The new record.
        record: Option<Record>,
        /// Whether the label is there afterwards.
        excluded: bool,
    },
    /// Makes the node's `Ready` condition Unknown; with the stock controller's reason if `None`.
    NodeUnknown(Option<Reason>),
    /// Replaces a pod's tolerations and their record.
    Tolerations(K, Tolerations),
    /// Sets a pod's `Ready` condition to True, or overrides it with False.
    PodReady(K, bool),
}
