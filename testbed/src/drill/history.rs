//! What happened during a drill, under the names that its file uses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_sim::leases::Exchange;
use serde::Serialize;

use super::file::Action;
use super::world::World;

/// An event, and when the observer learned of it.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Entry {
    pub at: Duration,
    pub event: Event,
}

/// A change to the cluster. An object that is `None` was deleted.
#[derive(Clone, Debug, Serialize)]
pub(super) enum Event {
    /// The testbed has a new host.
    Joined {
        node: String,
        pool: Option<String>,
    },
    /// The workload is up, and the steps begin.
    Started {
        replicas: usize,
    },
    Began(Action, Vec<String>),
    Done(Action, Vec<String>),
    /// The drill is about to delete this pod itself.
    Retired(String),
    /// The observer missed changes.
    Gap(String),
    Node(String, Option<NodeState>),
    Lease(String, Option<LeaseState>),
    Pod(String, Option<PodState>),
    /// An EndpointSlice's ready pods, and their nodes.
    Slice(String, Option<BTreeMap<String, String>>),
    Pool(String, Option<PoolState>),
    /// What a node's hub says of its pool; `None` if it does not answer.
    Hub(String, Option<HubState>),
    /// A call has ended, with an answer or without.
    Called(Call, bool),
    /// A node's candidate has asked its hub about the site Lease.
    Asked(Exchange),
}

/// The site Lease's duration.
pub(super) const TERM: Duration = Duration::from_secs(10);

/// A Service, and the node that it is called from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Call {
    pub service: String,
    pub node: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct NodeState {
    pub ready: bool,
    pub reason: String,
    pub address: String,
    pub taints: BTreeSet<String>,
    /// The labels and annotations that Holdfast sets for the length of a hold.
    pub marks: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct LeaseState {
    /// `renewTime`, in seconds since the history began, by the writer's clock.
    pub renewed: f64,
    pub delegate: Option<String>,
    pub marks: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct PodState {
    pub node: String,
    pub purpose: Purpose,
    pub ready: bool,
    pub deleting: bool,
    pub tolerations: BTreeSet<String>,
    pub marks: BTreeSet<String>,
}

/// Why a pod is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) enum Purpose {
    #[default]
    Workload,
    NeverReady,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct PoolState {
    pub epoch: i64,
    pub addresses: BTreeMap<String, Vec<String>>,
    pub voters: BTreeSet<String>,
    /// Whether some members that are not lost cannot hear each other yet.
    pub is_forming: bool,
    pub relays: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct HubState {
    pub pool: String,
    pub epoch: i64,
    pub leader: Option<String>,
}

/// Calls `visit` with each entry since the start, and with the world before and after it.
pub(super) fn replay(history: &[Entry], mut visit: impl FnMut(&Entry, &World, &World)) {
    let mut before = World::default();
    let mut after = World::default();
    for entry in history {
        after.apply(&entry.event);
        if after.replicas.is_some() {
            visit(entry, &before, &after);
        }
        before.apply(&entry.event);
    }
}
