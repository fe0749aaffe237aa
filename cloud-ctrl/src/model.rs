//! The cluster as last seen, kept alike by the leader and the standby.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem::{Discriminant, discriminant};

use holdfast_core::Moment;
use holdfast_core::policy::{Autonomy, HubSign, Judge, NodeFacts, NodeReady, Recorded, Renewer};
use holdfast_proto::names::POOL_LABEL;
use jiff::Timestamp;

use crate::evicted::Evicted;
use crate::view::lease::LeaseView;
use crate::view::mesh;
use crate::view::node::NodeView;
use crate::view::pod::PodView;
use crate::view::pool::{GrantView, PoolView};
use crate::view::signing_request::SigningRequestView;
use crate::watches::{Change, KINDS, Update};

/// What the controller is there for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Run,
    /// Takes every node to have neither a pool nor autonomy.
    Uninstall,
}

pub struct KnownNode {
    pub view: NodeView,
    /// The pools that select it. It belongs to the first.
    pub pools: Vec<String>,
}

pub struct KnownLease {
    pub view: LeaseView,
    /// The latest `renewTime` ever, and when it was first seen. The stock controller remembers it
    /// too, also when a restore of etcd has set the lease back.
    pub latest: (Option<Timestamp>, Moment),
}

#[derive(Default)]
pub struct Model {
    pub purpose: Purpose,
    pub has_own_signer: bool,
    pub judge: Judge,
    pub nodes: BTreeMap<String, KnownNode>,
    pub leases: BTreeMap<String, KnownLease>,
    pub pools: BTreeMap<String, PoolView>,
    pub roles: BTreeMap<String, GrantView>,
    pub bindings: BTreeMap<String, GrantView>,
    pub signing_requests: BTreeMap<String, SigningRequestView>,
    pub pods: BTreeMap<String, PodView>,
    pub evicted: Evicted,
    /// The pods and the nodes whose last write was refused, each with the API server's words.
    pub refused_pods: BTreeMap<String, String>,
    pub refused_nodes: BTreeMap<String, String>,
    pods_by_node: BTreeMap<String, BTreeSet<String>>,
    listed: HashSet<Discriminant<Update>>,
}

impl Model {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            ..Self::default()
        }
    }

    /// Whether every kind has been listed. Until then, absence means nothing.
    pub fn is_complete(&self) -> bool {
        self.listed.len() == KINDS
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = (&String, &PodView)> + Clone {
        let keys = self.pods_by_node.get(node).into_iter().flatten();
        keys.filter_map(|key| self.pods.get_key_value(key))
    }

    /// What its record says, if the node is away.
    pub fn absence(&self, node: &str) -> Option<Recorded> {
        let record = self.nodes.get(node)?.view.state.record;
        record
            .map(|it| it.state)
            .filter(|it| *it != Recorded::Returning)
    }

    pub fn is_held(&self, node: &str) -> bool {
        matches!(self.absence(node), Some(Recorded::Held(_)))
    }

    /// Whether the cloud's changes reach the node.
    pub fn is_in_reach(&self, node: &str) -> bool {
        let is_ready = |it: &KnownNode| it.view.state.ready == NodeReady::True;
        self.absence(node).is_none() && self.nodes.get(node).is_some_and(is_ready)
    }

    pub fn pool_of(&self, node: &str) -> Option<&str> {
        self.nodes.get(node)?.pool(self.purpose).map(String::as_str)
    }

    pub fn handle(&mut self, now: Moment, update: Update) {
        let kind = discriminant(&update);
        match update {
            Update::Node(change) => {
                for (name, view) in edits(change, &self.nodes, &mut self.listed, kind) {
                    self.set_node(now, name, view);
                }
            }
            Update::Pod(change) => {
                for (key, view) in edits(change, &self.pods, &mut self.listed, kind) {
                    self.set_pod(now, key, view);
                }
            }
            Update::Lease(change) => {
                let live = matches!(change, Change::Changed(..));
                if matches!(change, Change::Broken | Change::ListEnded(_)) {
                    self.judge.handle_gap(now);
                }
                for (name, view) in edits(change, &self.leases, &mut self.listed, kind) {
                    self.set_lease(now, name, view, live);
                }
            }
            Update::Pool(change) => {
                for (name, view) in edits(change, &self.pools, &mut self.listed, kind) {
                    self.set_pool(now, name, view);
                }
            }
            Update::Role(change) => mirror(change, &mut self.roles, &mut self.listed, kind),
            Update::Binding(change) => mirror(change, &mut self.bindings, &mut self.listed, kind),
            Update::SigningRequest(change) => {
                mirror(change, &mut self.signing_requests, &mut self.listed, kind);
            }
        }
    }

    fn set_node(&mut self, now: Moment, name: String, view: Option<NodeView>) {
        let old = self.nodes.remove(&name);
        let replaced = old
            .as_ref()
            .is_some_and(|old| view.as_ref().is_none_or(|new| new.uid != old.view.uid));
        if replaced {
            self.judge.handle_node_removed(&name);
            if let Some(lease) = self.leases.get(&name) {
                self.judge
                    .handle_lease_listed(now, &name, &lease.view.renewal);
            }
        }
        let record = view.as_ref().and_then(|view| view.state.record);
        if record.is_none() {
            self.evicted.forget(&name);
        } else {
            let keys = self.pods_by_node.get(&name).into_iter().flatten();
            for pod in keys.filter_map(|key| self.pods.get(key)) {
                self.evicted.handle_pod(record, pod, false);
            }
        }
        let Some(mut view) = view else { return };
        view.state = view
            .state
            .after(old.as_ref().map(|old| old.view.state), now);
        let pools = match old {
            Some(old) if old.view.labels == view.labels => old.pools,
            _ => selecting(&self.pools, &view),
        };
        let node = KnownNode { view, pools };
        self.judge.handle_node(now, &name, node.facts(self.purpose));
        self.nodes.insert(name, node);
    }

    fn set_pod(&mut self, now: Moment, key: String, view: Option<PodView>) {
        if let (Some(old), Some(new)) = (self.pods.get(&key), &view)
            && new.state.ready.revives(old.state.ready)
        {
            self.judge.handle_pod_revived(now, &new.node);
        }
        let is_gone = |old: &&PodView| view.as_ref().is_none_or(|new| new.uid != old.uid);
        for (pod, is_gone) in [
            (self.pods.get(&key).filter(is_gone), true),
            (view.as_ref(), false),
        ] {
            if let Some((pod, node)) = pod.and_then(|pod| Some((pod, self.nodes.get(&pod.node)?))) {
                self.evicted
                    .handle_pod(node.view.state.record, pod, is_gone);
            }
        }
        if let Some(old) = self.pods.remove(&key)
            && let Some(keys) = self.pods_by_node.get_mut(&old.node)
        {
            keys.remove(&key);
            if keys.is_empty() {
                self.pods_by_node.remove(&old.node);
            }
        }
        if let Some(view) = view {
            let keys = self.pods_by_node.entry(view.node.clone()).or_default();
            keys.insert(key.clone());
            self.pods.insert(key, view);
        }
    }

    fn set_lease(&mut self, now: Moment, name: String, view: Option<LeaseView>, live: bool) {
        let old = self.leases.remove(&name);
        let Some(view) = view else {
            return self.judge.handle_lease_removed(now, &name);
        };
        let was_carried = old
            .as_ref()
            .is_some_and(|it| it.view.sign == HubSign::Carried);
        match &old {
            Some(old) if old.view.renew_time == view.renew_time => {}
            _ if live => {
                if matches!(view.renewal.by, Renewer::Own { .. }) {
                    let is_cleared = was_carried && view.sign == HubSign::None;
                    let sign = if is_cleared {
                        &HubSign::Cleared
                    } else {
                        &view.sign
                    };
                    self.judge.handle_hub_sign(now, &name, sign);
                }
                self.judge.handle_renewal(now, &name, &view.renewal);
            }
            _ => self.judge.handle_lease_listed(now, &name, &view.renewal),
        }
        let latest = old
            .map(|old| old.latest)
            .filter(|(time, _)| *time >= view.renew_time);
        let latest = latest.unwrap_or((view.renew_time, now));
        self.leases.insert(name, KnownLease { view, latest });
    }

    fn set_pool(&mut self, now: Moment, name: String, view: Option<PoolView>) {
        let old = self.pools.remove(&name);
        let same_members =
            (old.as_ref().zip(view.as_ref())).is_some_and(|(old, new)| old.selects_as(new));
        match view {
            Some(mut view) => {
                let steady = old.filter(|old| old.status == view.status);
                view.status_since = steady.map_or(now, |old| old.status_since);
                let status = view.status.as_deref();
                let (known, deaf) = (status
                    .and_then(|it| Some((&it.nodes[..], mesh::decode(it)?))))
                .unwrap_or_default();
                (self.judge).handle_mesh(&name, known.iter().map(|it| it.name.as_str()), deaf);
                self.judge.handle_pool(&name, view.rules);
                self.judge.handle_settle(&name, view.settle);
                self.pools.insert(name.clone(), view);
            }
            None => self.judge.handle_pool_removed(&name),
        }
        if same_members {
            return;
        }
        let pool = self.pools.get(&name);
        for (node_name, node) in &mut self.nodes {
            if node.pools.contains(&name)
                || pool.is_some_and(|pool| pool.selects(&node.view.labels))
            {
                node.pools = selecting(&self.pools, &node.view);
                self.judge
                    .handle_node(now, node_name, node.facts(self.purpose));
            }
        }
    }
}

impl KnownNode {
    pub fn pool(&self, purpose: Purpose) -> Option<&String> {
        self.pools.first().filter(|_| purpose == Purpose::Run)
    }

    fn facts(&self, purpose: Purpose) -> NodeFacts {
        NodeFacts {
            pool: self.pool(purpose).cloned(),
            autonomy: match purpose {
                Purpose::Run => self.view.autonomy,
                Purpose::Uninstall => Autonomy::None,
            },
            out_of_service: self.view.out_of_service,
            ready_unknown: matches!(self.view.state.ready, NodeReady::Unknown(_)),
            record: self.view.state.record,
        }
    }
}

impl KnownLease {
    pub fn is_delegated(&self) -> bool {
        !matches!(self.view.renewal.by, Renewer::Own { .. })
    }
}

/// The pool that the node's label names comes first, then the oldest, so that a new pool with too
/// wide a selector takes no node from another.
fn selecting(pools: &BTreeMap<String, PoolView>, node: &NodeView) -> Vec<String> {
    let mut found: Vec<_> = pools
        .iter()
        .filter(|(_, pool)| pool.selects(&node.labels))
        .collect();
    found.sort_by_key(|(name, pool)| (node.labels.get(POOL_LABEL) != Some(name), pool.created));
    found.into_iter().map(|(name, _)| name.clone()).collect()
}

type Kind = Discriminant<Update>;

/// What a change sets and removes in `known`. The end of a list is noted in `listed`.
fn edits<V, T>(
    change: Change<V>,
    known: &BTreeMap<String, T>,
    listed: &mut HashSet<Kind>,
    kind: Kind,
) -> Vec<(String, Option<V>)> {
    match change {
        Change::Listed(key, view) | Change::Changed(key, view) => vec![(key, Some(view))],
        Change::Removed(key) => vec![(key, None)],
        Change::Broken => Vec::new(),
        Change::ListEnded(keys) => {
            listed.insert(kind);
            let gone = known.keys().filter(|key| !keys.contains(*key));
            gone.map(|key| (key.clone(), None)).collect()
        }
    }
}

fn mirror<V>(
    change: Change<V>,
    known: &mut BTreeMap<String, V>,
    listed: &mut HashSet<Kind>,
    kind: Kind,
) {
    for (key, view) in edits(change, known, listed, kind) {
        match view {
            Some(view) => known.insert(key, view),
            None => known.remove(&key),
        };
    }
}
