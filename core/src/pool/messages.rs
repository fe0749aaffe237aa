//! What hubs say to each other, as `peer.proto` carries it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NodeName, Roster};
use crate::Moment;

/// A call that has no reply after this long is given up.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// Names one Raft group of a pool. A greater one replaces a lesser one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// The epoch of the roster that it was formed from.
    pub epoch: u64,
    /// How often the hubs have started it afresh.
    pub round: u64,
}

/// A Raft message and the group that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RaftMessage {
    /// The sender's group.
    pub group: Group,
    /// The encoded message; empty to tell the receiver only of the group.
    pub payload: Vec<u8>,
}

/// A request for proof of life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Used once; the answer must repeat it.
    pub nonce: u64,
    /// From a leader with an uplink: it looks after all leases but these members'.
    pub assured_except: Option<Vec<NodeName>>,
    /// The caller's roster, if the callee's is older.
    pub roster: Option<Arc<Roster>>,
    /// The serial of the callee's last proof that the caller renewed its lease for; 0 if none.
    pub renewed_serial: u64,
}

/// The reply to a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The call's nonce.
    pub nonce: u64,
    /// Whether the callee could renew leases for others.
    pub can_delegate: bool,
    /// The epoch of the callee's roster.
    pub epoch: u64,
    /// Absent while the callee's kubelet is silent.
    pub proof: Option<Proof>,
    /// The callee has only just started, so the lack of a proof says nothing yet.
    pub starting: bool,
}

/// A kubelet's latest attempt to renew its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    /// Changes with each attempt.
    pub serial: u64,
    /// How long ago that was.
    pub age: Duration,
    /// How often the kubelet renews.
    pub interval: Duration,
    /// The attempt did not reach the cloud, and no peer is known to have made up for it.
    pub wants_delegate: bool,
    /// The node's own wall clock at the attempt, in microseconds since 1970.
    pub wall_clock_micros: i64,
}

/// The reply to a hub that is not on the roster.
///
/// The refusing hub may be the one that is out of date: cut off while the caller joined. So it
/// still says whether its kubelet lives, and the caller does not testify against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Whether the refusing hub's kubelet is alive.
    pub kubelet_alive: bool,
}

/// An order to renew a peer's lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    /// The peer.
    pub node: NodeName,
    /// The proof that it rests on.
    pub proof: Proof,
    /// The write must not be sent after this.
    pub not_after: Moment,
}

impl Delegation {
    /// The `renewTime` to write over `previous`, both in microseconds since 1970.
    ///
    /// The stock controller ignores a time that is not later than the latest it has seen. The
    /// delegate's own clock could be behind that, or so far ahead that the node's own renewals
    /// would be ignored afterwards.
    pub fn renew_time_micros(&self, previous: i64) -> i64 {
        self.proof.wall_clock_micros.max(previous.saturating_add(1))
    }
}
