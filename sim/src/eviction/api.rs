//! The API server's objects. Each has a version, which conditional writes must match.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::policy::{
    Autonomy, Covers, Deafness, HubSign, NodeReady, PodReady, PodState, Record, Renewal, Renewer,
    Toleration, Tolerations,
};
use holdfast_core::pool::{NodeName, Roster};

use super::setup::Setup;
use super::world::{Ms, World};

pub const POOLS: [&str; 2] = ["site-a", "site-b"];

#[derive(Clone, Debug)]
pub struct Lease {
    pub version: u64,
    /// `spec.renewTime`, in microseconds.
    pub time: i64,
    pub renewal: Renewal,
    /// What the last own renewal shows of its hub.
    pub sign: HubSign,
    /// Whether it has the annotation that only a hub removes.
    pub is_probed: bool,
    /// When it was really written.
    pub written: Ms,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub version: u64,
    pub pool: Option<usize>,
    pub autonomy: Autonomy,
    pub ready: NodeReady,
    pub tainted: bool,
    /// Whether it has the controller's own NoSchedule taint.
    pub closed: bool,
    pub excluded: bool,
    pub record: Option<Record>,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub id: u32,
    pub version: u64,
    /// What its kubelet says of it.
    pub healthy: bool,
    pub state: PodState,
    /// When an admission policy last refused to put its time limits back.
    pub restore_refused: Option<Ms>,
}

/// A pool's members and who cannot hear whom, as its status has them.
pub type Mesh = (Vec<NodeName>, Vec<(String, String, Deafness)>);

pub struct Api {
    pub leases: Vec<Lease>,
    pub nodes: Vec<Node>,
    pub rosters: [Option<Arc<Roster>>; POOLS.len()],
    pub meshes: [Mesh; POOLS.len()],
    /// That of the latest roster.
    pub epoch: u64,
    pods_made: u32,
}

impl Api {
    pub fn new(setup: &Setup) -> Self {
        let Setup { size, timings, .. } = *setup;
        let renewal = Renewal {
            by: Renewer::Own {
                witness: false,
                alive_peers: Vec::new(),
            },
            interval: Duration::from_millis(timings.interval),
        };
        let node = |node: usize| Node {
            version: 0,
            pool: Some(usize::from(node + setup.second_site >= size)),
            autonomy: if setup.autonomous >> node & 1 == 1 {
                Autonomy::Forever
            } else {
                Autonomy::None
            },
            ready: NodeReady::True,
            tainted: false,
            closed: false,
            excluded: false,
            record: None,
            pods: Vec::new(),
        };
        Self {
            leases: vec![
                Lease {
                    version: 0,
                    time: 0,
                    renewal,
                    sign: HubSign::None,
                    is_probed: false,
                    written: 0
                };
                size
            ],
            nodes: (0..size).map(node).collect(),
            rosters: Default::default(),
            meshes: Default::default(),
            epoch: 0,
            pods_made: 0,
        }
    }
}

impl World {
    pub fn write_lease(&mut self, node: usize, time: i64, by: Renewer) {
        self.trace(format_args!("lease n{node:02} {by:?}"));
        self.note_renewal(node, &by);
        let lease = &mut self.api.leases[node];
        lease.version += 1;
        lease.time = time;
        lease.renewal.by = by;
        lease.written = self.now;
        self.show_controller_lease(node);
    }

    pub fn write_node(&mut self, node: usize, change: impl FnOnce(&mut Node)) {
        let object = &mut self.api.nodes[node];
        let was_ready = object.ready == NodeReady::True;
        object.version += 1;
        change(object);
        if was_ready && object.ready != NodeReady::True {
            self.check_marking(node);
        }
        let Node {
            ready,
            tainted,
            closed,
            record,
            ..
        } = self.api.nodes[node];
        let state = record.map(|record| record.state);
        self.trace(format_args!(
            "node n{node:02} {ready:?}, tainted {tainted}, closed {closed}, {state:?}"
        ));
        self.show_controller_node(node);
    }

    /// Changes those pods of a node for which `change` returns true.
    pub fn write_pods(&mut self, node: usize, mut change: impl FnMut(&mut Pod) -> bool) {
        let mut changed = false;
        for pod in &mut self.api.nodes[node].pods {
            if change(pod) {
                pod.version += 1;
                changed = true;
            }
        }
        if changed {
            self.pods_changed(node);
        }
    }

    pub fn pods_changed(&mut self, node: usize) {
        self.promise.pods_changed(node);
        self.show_controller_node(node);
    }

    pub fn schedule_pod(&mut self, node: usize) {
        let seconds = if self.rng.u8(..4) == 0 {
            0
        } else {
            self.timings.toleration_seconds
        };
        let toleration = |covers| Toleration {
            covers,
            seconds: Some(seconds),
        };
        let healthy = self.api.nodes[node].pods.is_empty() || self.rng.bool();
        self.api.pods_made += 1;
        self.api.nodes[node].pods.push(Pod {
            id: self.api.pods_made,
            version: 0,
            healthy,
            restore_refused: None,
            state: PodState {
                active: true,
                ready: if healthy {
                    PodReady::True
                } else {
                    PodReady::False
                },
                tolerations: Tolerations {
                    entries: [Covers::NotReady, Covers::Unreachable]
                        .map(toleration)
                        .into(),
                    lifted: Vec::new(),
                },
            },
        });
        self.pods_changed(node);
    }
}
