//! What the controller and one hub tell each other.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Counts, PerFamily, Settings};

/// One node's `NodeAddresses` object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Differs from that of any earlier object of the same name.
    pub uid: String,
    /// Grows with each change of the grant.
    pub generation: i64,
    /// The controller's half.
    pub grant: Grant,
    /// The hub's half, once it has written one.
    pub report: Option<Report>,
}

/// The controller's half of a [`Record`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// The settings of the node's pool, if it has any.
    pub settings: Option<Settings>,
    /// The node's addresses.
    pub granted: BTreeSet<IpAddr>,
    /// Set aside for the node, and granted once they are seen to be in no other record.
    pub offered: BTreeSet<IpAddr>,
    /// The most warm addresses that the node may have while the range is short.
    pub warm_limit: PerFamily<Option<u32>>,
}

/// The hub's half of a [`Record`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// A value that the hub has not used before. A record that carries it is no stale copy, and
    /// no write of an earlier session can still succeed on it.
    pub session: String,
    /// The granted addresses, by state.
    pub counts: PerFamily<Counts>,
    /// Pods that were refused an address and will ask again.
    pub waiting: u32,
    /// Granted addresses that the hub will never use again.
    pub released: BTreeSet<IpAddr>,
    /// Addresses that pods have although the hub knows of no grant, as after a Node's deletion.
    pub ungranted: BTreeSet<IpAddr>,
}
