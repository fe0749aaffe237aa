//! Watches a drill's objects as an administrator, asks its hubs who leads, and calls its Services.

mod caller;
mod candidate;
mod digest;
mod recorder;
mod watch;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use holdfast_proto::names::LEASE_NAMESPACE;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

pub(super) use recorder::Recorder;
use watch::Change;

use super::file::Agent;
use super::history::{Call, Event};
use super::names::Names;
use super::world::World;
use crate::{Cluster, wait};

const HUB_POLL: Duration = Duration::from_secs(1);
/// While a pool has no leader, the time until it has one is being measured.
const ELECTION_POLL: Duration = Duration::from_millis(100);
const ELECTION_WATCH: Duration = Duration::from_secs(10);
const HUB_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP: Duration = Duration::from_secs(60);

/// Dropping it ends its watches.
pub(super) struct Observer {
    client: Client,
    names: Names,
    recorder: Arc<Recorder>,
    tasks: JoinSet<()>,
}

impl Observer {
    pub fn start(client: Client, names: Names, recorder: Arc<Recorder>) -> Self {
        let mut observer = Self {
            client,
            names,
            recorder,
            tasks: JoinSet::new(),
        };
        observer.follow(observer.pods(), None, |name, pod, names| {
            Event::Pod(name, pod.map(|pod| digest::pod(pod, names)))
        });
        observer.follow(observer.slices(), None, |name, slice, names| {
            Event::Slice(name, slice.map(|slice| digest::slice(slice, names)))
        });
        observer
    }

    pub fn watch_node(&mut self, node: &str) {
        let origin = self.recorder.origin;
        self.follow(
            Api::all(self.client.clone()),
            Some(node),
            |name, node, _| Event::Node(name, node.map(digest::node)),
        );
        let leases = Api::namespaced(self.client.clone(), LEASE_NAMESPACE);
        self.follow(leases, Some(node), move |name, lease, names| {
            Event::Lease(name, lease.map(|lease| digest::lease(lease, origin, names)))
        });
    }

    pub fn watch_pool(&mut self, pool: &str) {
        self.follow(
            Api::all(self.client.clone()),
            Some(pool),
            |name, pool, names| Event::Pool(name, pool.map(|pool| digest::pool(pool, names))),
        );
    }

    pub fn watch_hub(&mut self, cluster: Cluster, node: &str) {
        self.tasks.spawn(poll_hub(
            cluster,
            node.to_owned(),
            self.names.clone(),
            self.recorder.clone(),
        ));
    }

    pub fn keep_calling(&mut self, cluster: Cluster, call: Call, url: String) {
        let (host, recorder) = (self.names.on_cluster(&call.node), self.recorder.clone());
        (self.tasks).spawn(caller::keep_calling(cluster, host, call, url, recorder));
    }

    /// `client` reaches the API through the node's hub.
    pub fn keep_competing(&mut self, client: Client, node: &str) {
        let leases = Api::namespaced(client, &self.names.namespace());
        (self.tasks).spawn(candidate::compete(
            leases,
            node.to_owned(),
            self.recorder.clone(),
        ));
    }

    /// Waits until the history has reached the present, so that a verdict rests on all of it.
    pub async fn catch_up(&self) -> Result<()> {
        wait::until(
            "the observer to catch up with the API server",
            CATCH_UP,
            || async {
                let all = ListParams::default();
                let pods = self.pods().list(&all).await?.into_iter();
                let pods: BTreeMap<_, _> = pods
                    .map(|pod| (pod.name_any(), digest::pod(&pod, &self.names)))
                    .collect();
                let slices = self.slices().list(&all).await?.into_iter();
                let slices: BTreeMap<_, _> = slices
                    .map(|slice| (slice.name_any(), digest::slice(&slice, &self.names)))
                    .collect();
                Ok(self
                    .recorder
                    .look(|world| world.pods == pods && world.slices == slices)
                    .then_some(()))
            },
        )
        .await
    }

    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.names.namespace())
    }

    fn slices(&self) -> Api<EndpointSlice> {
        Api::namespaced(self.client.clone(), &self.names.namespace())
    }

    fn follow<K>(
        &mut self,
        api: Api<K>,
        name: Option<&str>,
        event: impl Fn(String, Option<&K>, &Names) -> Event + Send + Sync + 'static,
    ) where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (names, recorder) = (self.names.clone(), self.recorder.clone());
        let name = name.map(|name| names.on_cluster(name));
        self.tasks.spawn(watch::follow(api, name, move |change| {
            recorder.record(match change {
                Change::Object(name, object) => event(names.in_drill(name), object, &names),
                Change::Gap => Event::Gap(format!(
                    "etcd no longer had the history of {}",
                    K::plural(&())
                )),
            });
        }));
    }
}

async fn poll_hub(cluster: Cluster, node: String, names: Names, recorder: Arc<Recorder>) {
    let host = names.on_cluster(&node);
    let runs = |world: &World| {
        world
            .hosts
            .get(&node)
            .is_some_and(|host| host.runs(Agent::Hub))
    };
    let mut last_led = Instant::now();
    loop {
        let mut state = None;
        if recorder.look(runs) {
            let status = tokio::time::timeout(HUB_TIMEOUT, cluster.hub_status(&host)).await;
            state = status
                .ok()
                .and_then(Result::ok)
                .map(|status| digest::hub(&status, &names));
        }
        recorder.record(Event::Hub(node.clone(), state));
        let asked = Instant::now();
        loop {
            tokio::time::sleep(ELECTION_POLL).await;
            if recorder.look(|world| world.hosts.keys().any(|node| world.leads(node))) {
                last_led = Instant::now();
            } else if last_led.elapsed() < ELECTION_WATCH {
                break;
            }
            if asked.elapsed() >= HUB_POLL {
                break;
            }
        }
    }
}
