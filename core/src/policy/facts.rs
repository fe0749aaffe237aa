//! What the judge is told.

use std::time::Duration;

use super::Record;

/// One change of a lease's `renewTime`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// Who made it.
    pub by: Renewer,
    /// How often the kubelet renews: a quarter of the lease's duration.
    pub interval: Duration,
}

/// Who renewed a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Renewer {
    /// The node itself.
    Own {
        /// Whether its hub would have delegated for a live peer.
        witness: bool,
        /// Peers that its hub knows to be alive.
        alive_peers: Vec<String>,
    },
    /// A hub of its pool.
    Peer,
    /// The controller, as the last resort.
    Cloud,
}

/// What a renewal of last resort adds to the latest `renewTime`, which was first seen `age` ago.
///
/// The stock controller counts a renewal only if its time is the latest yet. So this one follows
/// the node's clock, however wrong, and stays a little behind it for the node's own next renewal.
pub fn renew_time_step(age: Duration) -> Duration {
    age.mul_f64(0.999).max(Duration::from_millis(1))
}

/// How long a node's pods are kept while it is away, whatever its pool says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Autonomy {
    /// The node has no autonomy.
    #[default]
    None,
    /// For this long.
    For(Duration),
    /// Until it returns.
    Forever,
}

/// What a Node object says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    /// The pool that it belongs to.
    pub pool: Option<String>,
    /// Its own autonomy.
    pub autonomy: Autonomy,
    /// Whether an operator has declared it out of service.
    pub out_of_service: bool,
    /// Whether its `Ready` condition is Unknown, whoever made it so.
    pub ready_unknown: bool,
    /// What a controller has recorded on it.
    pub record: Option<Record>,
}

/// What a NodePool's spec says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolRules {
    /// Whether members are held while nothing shows if they are alive.
    pub autonomy: bool,
    /// The longest that the pool holds a member.
    pub max_hold: Option<Duration>,
}

impl Default for PoolRules {
    fn default() -> Self {
        Self {
            autonomy: true,
            max_hold: None,
        }
    }
}
