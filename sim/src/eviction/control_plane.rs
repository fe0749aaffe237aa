//! Faults on the cloud's own side, which every site meets at once.

use super::api::{Lease, Node};
use super::uplink::GIVE_UP;
use super::world::{Ms, SECOND, World};

/// Without etcd for this long, the controller manager loses its lease and starts again.
const MANAGER_GIVES_UP: Ms = 10 * SECOND;

/// What the whole cloud may suffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// No request is answered, and the controller manager starts again.
    EtcdFrozen,
    /// No request is answered, and the controller manager goes on afterwards as if it had not slept.
    AllFrozen,
    /// All of it works, and no site can reach it.
    Unreachable,
}

#[derive(Default)]
pub struct ControlPlane {
    /// And since when.
    pub outage: Option<(Outage, Ms)>,
    backup: Option<(Vec<Lease>, Vec<Node>)>,
}

impl World {
    pub fn is_api_away(&self) -> bool {
        (self.control_plane.outage).is_some_and(|(outage, _)| outage != Outage::Unreachable)
    }

    /// Whether a request that arrives now waits, and may yet be answered.
    pub fn is_api_late(&self) -> bool {
        let outage = self.control_plane.outage;
        self.is_api_away() && outage.is_some_and(|(_, since)| self.now - since < GIVE_UP)
    }

    pub fn begin_outage(&mut self, outage: Outage) {
        if self.control_plane.outage.is_none() {
            self.note_outage_begins();
            self.control_plane.outage = Some((outage, self.now));
            self.edges.iter_mut().for_each(|it| it.cloud_out = true);
            self.time_election_round();
        }
    }

    pub fn end_outage(&mut self) {
        let Some((outage, since)) = self.control_plane.outage.take() else {
            return;
        };
        self.truth.outage_ended = self.now;
        for node in 0..self.names.len() {
            self.edges[node].cloud_out = false;
            if outage == Outage::EtcdFrozen && self.now - since > MANAGER_GIVES_UP {
                self.stock.hear(self.now, node);
            }
        }
        if std::mem::take(&mut self.controller.awaits_lists) {
            self.relist();
        }
        self.time_election_round();
    }

    pub fn back_up(&mut self) {
        self.control_plane.backup = Some((self.api.leases.clone(), self.api.nodes.clone()));
        self.note_backup();
    }

    /// Leases, nodes and pods go back, and no watch says so. Who is in which pool stays as it is.
    pub fn restore(&mut self) {
        let Some((leases, nodes)) = self.control_plane.backup.take() else {
            return;
        };
        for (lease, old) in self.api.leases.iter_mut().zip(leases) {
            let version = lease.version + 1;
            *lease = Lease { version, ..old };
        }
        for (node, mut old) in self.api.nodes.iter_mut().zip(nodes) {
            (old.pods.iter_mut()).for_each(|pod| pod.version += (node.version + 1) << 32);
            *node = Node {
                version: node.version + 1,
                pool: node.pool,
                ..old
            };
        }
        for node in (0..self.names.len()).filter(|node| self.edges[*node].clock_has_jumped) {
            self.stock.forget(node);
        }
        self.note_restore();
        self.blind_controller();
    }
}
