//! Where the request path and the pool meet for routing: what the kubelet says of its pods goes one
//! way, and what the site knows of all pods goes the other.

use std::sync::Arc;

use holdfast_core::routing::{Knowledge, PodStatus};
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
