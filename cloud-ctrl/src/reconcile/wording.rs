//! How a conclusion is put to an operator.

use holdfast_core::policy::{Hold, Loss, Reason, Recorded};

use crate::view::node::reason_name;

/// The reason and the message, for a condition or an Event.
pub fn explain(state: Recorded) -> (&'static str, &'static str) {
    let (reason, message) = match state {
        Recorded::Returning => return ("NodeReconnected", "The node has been heard from again."),
        Recorded::Held(Hold::Delegated) => (
            Reason::HeartbeatDelegated,
            "The node is cut off, and a peer in its pool renews its lease. Its pods and endpoints are kept.",
        ),
        Recorded::Held(Hold::PoolDisconnected) => (
            Reason::PoolDisconnected,
            "The node is silent, and no connected peer shows it dead. Its pods and endpoints are kept.",
        ),
        Recorded::Held(Hold::Autonomous) => (
            Reason::NodeAutonomy,
            "The node is away and has autonomy. Its pods and endpoints are kept.",
        ),
        Recorded::Held(Hold::AutonomousDead) => (
            Reason::NodeAutonomy,
            "A connected peer shows the node dead. Its autonomy keeps its pods, but they leave their endpoints.",
        ),
        Recorded::Lost(Loss::Dead) => (
            Reason::NodeLost,
            "The node is silent, and its connected peers do not hear it. Its pods will be evicted.",
        ),
        Recorded::Lost(Loss::PoolAutonomyOff) => (
            Reason::NodeLost,
            "The node is silent, and its pool has autonomy switched off. Its pods will be evicted.",
        ),
        Recorded::Lost(Loss::HoldExpired) => (
            Reason::NodeLost,
            "The node has been held for as long as its pool and its autonomy allow. Its pods will be evicted.",
        ),
        Recorded::Lost(Loss::OutOfService) => (
            Reason::NodeLost,
            "The node is tainted out of service. Its pods will be evicted.",
        ),
    };
    (reason_name(reason), message)
}
