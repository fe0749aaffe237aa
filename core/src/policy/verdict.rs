//! What the judge concludes.

use crate::Moment;

/// A node's row in the policy table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It renews its own lease. This needs neither a pool nor autonomy.
    Connected,
    /// It has missed a renewal, and the evidence is not in yet. Its lease is kept fresh.
    Undecided,
    /// It is away, and keeps its pods.
    Held(Hold),
    /// It is away, and its pods go.
    Lost(Loss),
    /// It is away with neither a pool nor autonomy, so stock Kubernetes decides.
    Unmanaged,
}

/// Why a node keeps its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// A peer renews its lease.
    Delegated,
    /// Nothing in its pool shows whether it is alive.
    PoolDisconnected,
    /// It has autonomy.
    Autonomous,
    /// It has autonomy, but a connected peer shows it dead, so its pods leave their endpoints.
    AutonomousDead,
}

/// Why a node loses its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// A peer stayed connected long enough to have delegated for it, and nobody did.
    Dead,
    /// It is silent, and its pool does not hold silent nodes.
    PoolAutonomyOff,
    /// It has been held for as long as is allowed.
    HoldExpired,
    /// An operator has declared it out of service.
    OutOfService,
}

/// A verdict, and when the absence behind it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// The verdict.
    pub verdict: Verdict,
    /// When somebody first renewed the lease in the node's place; `None` once the absence is over.
    /// A node that is connected and has this is back, but has not been for its pool's `settle`.
    pub away_since: Option<Moment>,
}
