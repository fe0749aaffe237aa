//! What the cloud has handed to a site.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A pool decides this many Leases at most: each change of a holder sends and stores them all.
pub const MAX_LEASES: usize = 128;
/// The longest that [`Lease::rest`] may be.
pub const MAX_LEASE_BYTES: usize = 4096;

/// A Lease, as far as the log must understand it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    /// Empty if it has none.
    pub holder: String,
    /// Its duration.
    pub seconds: u32,
    /// Its `renewTime`, or empty.
    pub renewed: String,
    /// The object, without that and without its version.
    pub rest: Arc<str>,
}

/// One hand-over of a Lease or a Namespace. The cloud refuses other writers for as long as it lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// Differs from that of each other hand-over.
    pub id: String,
    /// The cloud wants it back.
    pub returning: bool,
}

/// One Lease that the cloud had before the site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Its hand-over.
    pub claim: Claim,
    /// The Lease at that moment; `None` if it was created at the site.
    pub seed: Option<Lease>,
}

/// All that a site has been handed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// Grows with each change.
    pub serial: u64,
    /// By name.
    pub namespaces: BTreeMap<String, Claim>,
    /// By `namespace/name`.
    pub leases: BTreeMap<String, Grant>,
}

impl Grants {
    /// Whether there is nothing to decide or to give back.
    pub fn is_empty(&self) -> bool {
        self.namespaces.is_empty() && self.leases.is_empty()
    }

    /// Whether the site decides the Lease `namespace/name`, be there one or not.
    pub fn cover(&self, key: &str) -> bool {
        let own = || self.leases.get(key).map(|grant| &grant.claim);
        (self.around(key).or_else(own)).is_some_and(|claim| !claim.returning)
    }

    /// The claim on the Lease's Namespace.
    pub fn around(&self, key: &str) -> Option<&Claim> {
        self.namespaces.get(key.split_once('/')?.0)
    }
}
