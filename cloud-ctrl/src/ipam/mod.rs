//! Grants addresses: runs the core's plan against the model, and sends what it asks for.

mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use holdfast_core::ipam::{Member, Record, Snapshot, Write, plan};
use holdfast_core::policy::NodeReady;
use holdfast_proto::node_addresses::NodeAddresses;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;

use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::following::Relists;
use crate::mirror::{self, Mirror};
use crate::model::Model;
use crate::reconcile::Request;

/// With no news from hubs and nothing to send, changes of nodes and pools are looked for this often.
const IDLE_PAUSE: Duration = Duration::from_secs(1);
/// Each write of a pool's totals goes to all its hubs, over links that may be metered.
const TOTALS_PAUSE: Duration = Duration::from_secs(3);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_LOOKUPS: usize = 16;

/// The writes that take away every taint that the controller set for want of addresses.
pub fn untaint_all(model: &Model) -> Vec<Request> {
    requests::taints(model, &Snapshot::default(), &BTreeSet::new())
}

pub struct Grantor {
    nodes: Api<Node>,
    leadership: Leadership,
    /// Each with its resourceVersion, by node.
    records: Mirror<(String, Record)>,
    lane: Lane,
    /// Each yields a node and its record's version if, after that version was read, the Node was gone.
    lookups: JoinSet<Option<(String, String)>>,
    gone: BTreeMap<String, String>,
    invalid: BTreeSet<String>,
    next_plan: Instant,
    next_totals: Instant,
}

impl Grantor {
    pub fn start(client: &Client, leadership: Leadership, relists: &Relists) -> Self {
        Self {
            nodes: Api::all(client.clone()),
            records: mirror::start(client, Config::default(), relists, |it: NodeAddresses| {
                Some((it.resource_version().unwrap_or_default(), (&it).into()))
            }),
            lane: Lane::new(client.clone(), leadership.clone(), Duration::from_secs(5)),
            leadership,
            lookups: JoinSet::new(),
            gone: BTreeMap::new(),
            invalid: BTreeSet::new(),
            next_plan: Instant::now(),
            next_totals: Instant::now(),
        }
    }

    /// Sends what is wanted now. It does not wait for anything.
    pub fn pass(&mut self, model: &Model) {
        self.lane.collect_and_log();
        while let Some(answer) = self.lookups.try_join_next() {
            self.gone.extend(answer.ok().flatten());
        }
        let now = Instant::now();
        let due = now >= self.next_plan || self.records.has_changed().unwrap_or(false);
        if !due || !model.is_complete() || !self.leadership.is_held() {
            return;
        }
        let Some(records) = self.records.borrow_and_update().clone() else {
            return;
        };
        self.next_plan = now + IDLE_PAUSE;
        let (snapshot, versions) = self.snapshot(model, records);
        self.gone.retain(|node, at| versions.get(node) == Some(at));
        let plan = plan(&snapshot);
        let may_look_up = self.lookups.is_empty();
        for (node, write) in plan.writes {
            let version = versions.get(&node).map_or("", String::as_str);
            if write == Write::DeleteIfNodeIsGone && !self.gone.contains_key(&node) {
                // Until its pods are deleted too, a connected kubelet goes on running them.
                let vacant = model.pods_on(&node).next().is_none();
                if vacant && may_look_up && self.lookups.len() < MOST_LOOKUPS {
                    self.look_up(node, version.to_owned());
                }
                continue;
            }
            let request = requests::record(model, &node, version, &write);
            self.lane.offer(request);
        }
        for request in requests::taints(model, &snapshot, &plan.exhausted) {
            self.lane.offer(request);
        }
        if now >= self.next_totals {
            self.next_totals = now + TOTALS_PAUSE;
            for request in requests::totals(model, &snapshot) {
                self.lane.offer(request);
            }
        }
    }

    fn snapshot(
        &mut self,
        model: &Model,
        records: BTreeMap<String, (String, Record)>,
    ) -> (Snapshot, BTreeMap<String, String>) {
        let mut snapshot = Snapshot::default();
        let mut invalid = BTreeSet::new();
        for (name, pool) in &model.pools {
            match pool.ipam.as_ref().map(|ipam| ipam.parse(name)) {
                Some(Ok(settings)) => drop(snapshot.pools.insert(name.clone(), settings)),
                Some(Err(problem)) => drop(invalid.insert(format!("pool {name}: {problem}"))),
                None => {}
            }
        }
        for problem in invalid.difference(&self.invalid) {
            tracing::warn!("{problem}; its nodes get no addresses until that is corrected");
        }
        self.invalid = invalid;
        for (name, node) in &model.nodes {
            let member = Member {
                pool: node.pool(model.purpose).cloned(),
                // A node that reports NotReady may be waiting for its first address.
                connected: !matches!(node.view.state.ready, NodeReady::Unknown(_)),
            };
            snapshot.nodes.insert(name.clone(), member);
        }
        let mut versions = BTreeMap::new();
        for (node, (version, record)) in records {
            versions.insert(node.clone(), version);
            snapshot.records.insert(node, record);
        }
        (snapshot, versions)
    }

    /// Asks the API server, since the watch on Nodes may lag behind that on records.
    fn look_up(&mut self, node: String, version: String) {
        let nodes = self.nodes.clone();
        self.lookups.spawn(async move {
            let answer = tokio::time::timeout(LOOKUP_TIMEOUT, nodes.get_metadata_opt(&node)).await;
            matches!(answer, Ok(Ok(None))).then_some((node, version))
        });
    }
}
