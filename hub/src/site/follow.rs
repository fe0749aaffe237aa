//! Follows the single objects that concern this node, with one watch each.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::TryStreamExt;
use holdfast_proto::names::{POOL_ANNOTATION, POOL_LABEL};
use holdfast_proto::node_pool::NodePool;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::identity::Keeper;
use crate::uplink::{Uplink, Upstream};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Whether what was seen of an object is what the API server has now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Currency {
    /// A watch is open.
    Current,
    /// It has not been read yet, or its watch has failed.
    Stale,
    /// The API server does not accept the certificate.
    Refused,
}

/// The last that was seen of an object.
#[derive(Debug)]
pub struct Seen<K> {
    /// `None` if it does not exist, or has not been read yet.
    pub object: Option<Arc<K>>,
    /// Whether that still holds.
    pub currency: Currency,
}

impl<K> Default for Seen<K> {
    fn default() -> Self {
        Self {
            object: None,
            currency: Currency::Stale,
        }
    }
}

/// What the cloud says of this node.
#[derive(Clone)]
pub struct Cloud {
    /// Its own Node.
    pub node: watch::Receiver<Seen<Node>>,
    /// The `NodePool` that the Node names.
    pub pool: watch::Receiver<Seen<NodePool>>,
    /// A client with the hub's identity, once it has one.
    pub client: watch::Receiver<Option<Client>>,
}

impl Cloud {
    /// Starts the watches.
    pub fn start(node_name: &str, upstream: &Upstream, identity: &Keeper) -> Self {
        let (node_sink, node) = watch::channel(Seen::default());
        let (pool_sink, pool) = watch::channel(Seen::default());
        let (client_sink, client) = watch::channel(None);
        let (nodes, name) = (Api::all(upstream.node_client()), node_name.to_owned());
        let uplink = upstream.state();
        tokio::spawn(async move { follow(nodes, &name, uplink, &node_sink).await });
        tokio::spawn(keep_client(upstream.clone(), identity.clone(), client_sink));
        let cloud = Self { node, pool, client };
        tokio::spawn(cloud.clone().follow_pool(upstream.state(), pool_sink));
        cloud
    }

    /// The pool that the Node names.
    pub fn pool_name(&self) -> Option<String> {
        pool_named_by(&self.node.borrow())
    }

    /// Whether the cloud has said that the node is in no pool.
    pub fn is_outside_pools(&self) -> bool {
        let node = self.node.borrow();
        node.object.is_some() && pool_named_by(&node).is_none()
    }

    async fn follow_pool(
        mut self,
        uplink: watch::Receiver<Uplink>,
        sink: watch::Sender<Seen<NodePool>>,
    ) {
        loop {
            let (name, client) = (self.pool_name(), self.client.borrow_and_update().clone());
            sink.send_modify(|seen| seen.currency = Currency::Stale);
            let following = async {
                match (&name, client) {
                    (Some(name), Some(client)) => {
                        follow(Api::all(client), name, uplink.clone(), &sink).await
                    }
                    _ => std::future::pending().await,
                }
            };
            let moved = async {
                self.node
                    .wait_for(|node| pool_named_by(node) != name)
                    .await
                    .is_ok()
            };
            let running = tokio::select! {
                never = following => match never {},
                running = moved => running,
                changed = self.client.changed() => changed.is_ok(),
            };
            if !running {
                return;
            }
        }
    }
}

fn pool_named_by(seen: &Seen<Node>) -> Option<String> {
    let node = seen.object.as_ref()?;
    let named = node.annotations().get(POOL_ANNOTATION);
    named.or(node.labels().get(POOL_LABEL)).cloned()
}

async fn keep_client(
    upstream: Upstream,
    mut identity: Keeper,
    sink: watch::Sender<Option<Client>>,
) {
    loop {
        let certificate = identity.certificate.borrow_and_update().clone();
        sink.send_replace(certificate.map(|certificate| upstream.client_as(certificate)));
        if identity.certificate.changed().await.is_err() {
            return;
        }
    }
}

/// Keeps `sink` up to date with the object `name`. After any break it reads the object again,
/// because a resumed watch does not say when it has caught up.
pub async fn follow<K>(
    api: Api<K>,
    name: &str,
    mut uplink: watch::Receiver<Uplink>,
    sink: &watch::Sender<Seen<K>>,
) -> Infallible
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times()
        .with_jitter();
    let mut pauses = backoff.build();
    loop {
        uplink.wait_for(|state| *state == Uplink::Up).await.ok();
        let started = Instant::now();
        let failure = watch_until_failure(api.clone(), name, sink).await;
        let currency = match &failure {
            Err(error) if is_unauthorized(error) => Currency::Refused,
            _ => Currency::Stale,
        };
        tracing::debug!(name, ?failure, "a watch ended");
        sink.send_modify(|seen| seen.currency = currency);
        if started.elapsed() > LONGEST_PAUSE || *uplink.borrow() == Uplink::Down {
            pauses = backoff.build();
        }
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

async fn watch_until_failure<K>(
    api: Api<K>,
    name: &str,
    sink: &watch::Sender<Seen<K>>,
) -> Result<(), watcher::Error>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut events = std::pin::pin!(watcher::watcher(api, config));
    let mut listed = None;
    while let Some(event) = events.try_next().await? {
        let object = match event {
            Event::Init => continue,
            Event::InitApply(object) => {
                listed = Some(object);
                continue;
            }
            Event::InitDone => listed.take(),
            Event::Apply(object) => Some(object),
            Event::Delete(_) => None,
        };
        sink.send_replace(Seen {
            object: object.map(Arc::new),
            currency: Currency::Current,
        });
    }
    Ok(())
}

fn is_unauthorized(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 401,
        _ => false,
    }
}
