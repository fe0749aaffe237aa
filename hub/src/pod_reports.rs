//! Where the request path and the pool meet for routing: what the kubelet says of its pods goes one
//! way, and what the site knows of all pods goes the other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::{Knowledge, PodStatus, Register};
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

/// A kubelet's attempt to patch the status of one of its pods.
#[derive(Clone, Debug)]
pub struct PodPatch {
    /// The pod's UID.
    pub uid: String,
    /// What the patch sets.
    pub status: PodStatus,
    /// Whether the API server has stored it.
    pub stored: bool,
}

/// The request path's end.
#[derive(Clone, Debug)]
pub struct Routing {
    /// What the site knows; `None` while routing is switched off.
    pub(crate) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    /// Takes what the kubelet reports of its pods.
    pub(crate) patches: mpsc::Sender<PodPatch>,
}

/// How often the cache is looked at for changes to Services and to the node's own pods.
pub(crate) const REGISTER_CHECK: Duration = Duration::from_millis(500);

pub(crate) type Registers = BTreeMap<NodeName, Arc<Register>>;

/// The UIDs of the node's pods that the cloud has evicted, each with when it said so.
pub(crate) type Evicted = BTreeMap<String, Timestamp>;

/// The request path's end of the briefings between peers.
#[derive(Clone, Debug)]
pub(crate) struct Briefed {
    /// Takes the node's own pods, while the hub is cut off or somebody subscribes.
    pub(crate) own_register: watch::Sender<Option<Arc<Register>>>,
    /// The peers' pods, while the hub is cut off.
    pub(crate) registers: watch::Receiver<Registers>,
    pub(crate) evicted: watch::Receiver<Arc<Evicted>>,
}
