//! The stock node lifecycle controller, taint eviction and scheduler, as measured on Kubernetes.

use std::collections::{BTreeMap, VecDeque};

use holdfast_core::policy::{NodeReady, PodReady, Recorded};

use super::Plant;
use super::api::Pod;
use super::world::{Ms, SECOND, World};

/// After the guard has refused a deletion, the stock controller tries again only when the pod's
/// tolerations or the node's taints change.
const GIVEN_UP: Ms = Ms::MAX;

const PODS_PER_NODE: usize = 2;

pub struct Stock {
    /// For each node, the latest `renewTime` ever seen, and when there was last news of the node.
    heard: Vec<(i64, Ms)>,
    /// When each pod under a taint is evicted.
    due: BTreeMap<u32, Ms>,
    /// The nodes that wait for their taints, and for each node whether it has had its turn.
    queue: VecDeque<usize>,
    had_turn: Vec<bool>,
    next_turn: Ms,
}

impl Stock {
    pub fn has_given_up(&self, pod: &Pod) -> bool {
        self.due.get(&pod.id) == Some(&GIVEN_UP)
    }

    pub fn new(size: usize) -> Self {
        Self {
            heard: vec![(0, 0); size],
            due: BTreeMap::new(),
            queue: VecDeque::new(),
            had_turn: vec![false; size],
            next_turn: 0,
        }
    }

    /// As after a restart of the controller manager, any `renewTime` counts.
    pub fn forget(&mut self, node: usize) {
        self.heard[node].0 = 0;
    }

    /// Whether a lease with this `renewTime` is from a backup, and has not been renewed since.
    pub fn has_seen_later(&self, node: usize, time: i64) -> bool {
        self.heard[node].0 > time
    }

    /// A kubelet has posted its node's status.
    pub fn hear(&mut self, now: Ms, node: usize) {
        self.heard[node].1 = now;
    }
}

impl World {
    pub fn stock_step(&mut self) {
        self.taint_in_turn();
        for node in 0..self.names.len() {
            self.monitor(node);
            let (object, stock) = (&self.api.nodes[node], &mut self.stock);
            let ready = object.ready == NodeReady::True;
            // The taint controller lags the condition by a step or a few.
            if ready {
                stock.queue.retain(|it| *it != node);
                stock.had_turn[node] = false;
                if object.tainted && self.rng.bool() {
                    self.write_node(node, |object| object.tainted = false);
                }
            } else if !(stock.queue.contains(&node) || (stock.had_turn[node] && object.tainted)) {
                stock.queue.push_back(node);
            }
            self.evict(node);
            let object = &self.api.nodes[node];
            if ready
                && !object.tainted
                && !object.closed
                && object.pods.len() < PODS_PER_NODE
                && self.is_connected(node)
            {
                self.schedule_pod(node);
            }
        }
    }

    /// Each NotReady node takes a turn, also one that has its taint already.
    fn taint_in_turn(&mut self) {
        while self.now >= self.stock.next_turn
            && !self.stock.queue.is_empty()
            && !self.zone_is_disrupted()
            && let Some(node) = self.stock.queue.pop_front()
        {
            let object = &self.api.nodes[node];
            self.stock.next_turn = self.now + self.setup.taint_pause;
            self.stock.had_turn[node] = true;
            if object.ready != NodeReady::True && !object.tainted {
                self.write_node(node, |object| object.tainted = true);
            }
        }
    }

    /// In a small zone, new taints stop while most of its counted nodes are NotReady, but not all.
    fn zone_is_disrupted(&self) -> bool {
        let counted = self
            .api
            .nodes
            .iter()
            .filter(|node| !node.excluded || self.planted(Plant::NoExclusion));
        let (all, unready) = counted.fold((0, 0), |(all, unready), node| {
            (
                all + 1,
                unready + usize::from(node.ready != NodeReady::True),
            )
        });
        unready > 2 && unready < all && unready * 100 >= all * 55
    }

    fn monitor(&mut self, node: usize) {
        let (latest, heard) = &mut self.stock.heard[node];
        if self.api.leases[node].time > *latest {
            (*latest, *heard) = (self.api.leases[node].time, self.now);
        }
        // Pods are marked only as a node leaves Ready, never on one that has left it before.
        if self.now - *heard > self.timings.node_grace
            && self.api.nodes[node].ready == NodeReady::True
            && !self.controller_vouches_for(node)
        {
            self.write_node(node, |object| object.ready = NodeReady::Unknown(None));
            self.write_pods(node, |pod| {
                replace_readiness(pod, PodReady::True, PodReady::Overridden)
            });
        }
    }

    fn evict(&mut self, node: usize) {
        // The guard would keep any pod of a held node. Only one that cannot be lifted may rest on it.
        let (object, is_refusing) = (&self.api.nodes[node], self.edges[node].refuses_pod);
        let is_held = matches!(object.record.map(|it| it.state), Some(Recorded::Held(_)));
        let is_guarding = is_refusing && is_held && self.controller.running;
        let guarded = object
            .pods
            .first()
            .filter(|_| is_guarding)
            .map(|pod| pod.id);
        let (now, object, due) = (self.now, &mut self.api.nodes[node], &mut self.stock.due);
        let before = object.pods.len();
        object.pods.retain(|pod| {
            let limits = pod
                .state
                .tolerations
                .entries
                .iter()
                .filter_map(|entry| entry.seconds);
            match limits.min().filter(|_| object.tainted) {
                Some(seconds) => {
                    let due = due
                        .entry(pod.id)
                        .or_insert(now + seconds.unsigned_abs() * SECOND);
                    if now >= *due && guarded == Some(pod.id) {
                        *due = GIVEN_UP;
                    }
                    now < *due
                }
                None => {
                    due.remove(&pod.id);
                    true
                }
            }
        });
        let evicted = before - object.pods.len();
        if evicted > 0 {
            self.tally.evictions += evicted as u64;
            self.trace(format_args!("evicted {evicted} from n{node:02}"));
            self.check_eviction(node);
            self.pods_changed(node);
        }
    }
}

pub fn replace_readiness(pod: &mut Pod, from: PodReady, to: PodReady) -> bool {
    let found = pod.state.ready == from;
    if found {
        pod.state.ready = to;
    }
    found
}
