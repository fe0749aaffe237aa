//! The objects that every hub follows: its Node, and the `NodePool` that the Node names.

use std::sync::Arc;

use holdfast_proto::names::{POOL_ANNOTATION, POOL_LABEL};
use holdfast_proto::node_pool::NodePool;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, ResourceExt};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::follow::{Seen, WatchState, follow};
use crate::supervisor;
use crate::uplink::{Uplink, Upstream};

const DEFAULT_KUBELET_PORT: u16 = 10250;

type Certificate = watch::Receiver<Option<Arc<CertifiedKey>>>;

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
    pub fn start(node_name: &str, upstream: &Upstream, identity: Certificate) -> Self {
        let (node_sink, node) = watch::channel(Seen::default());
        let (pool_sink, pool) = watch::channel(Seen::default());
        let (client_sink, client) = watch::channel(None);
        let (nodes, name) = (Api::all(upstream.node_client()), node_name.to_owned());
        let uplink = upstream.state();
        supervisor::restarting("Node watch", move || {
            let (nodes, name) = (nodes.clone(), name.clone());
            let (uplink, sink) = (uplink.clone(), node_sink.clone());
            async move { follow(nodes, &name, uplink, &sink).await }
        });
        let (uplink, upstream) = (upstream.state(), upstream.clone());
        supervisor::restarting("hub's client", move || {
            keep_client(upstream.clone(), identity.clone(), client_sink.clone())
        });
        let cloud = Self { node, pool, client };
        let following = cloud.clone();
        supervisor::restarting("NodePool watch", move || {
            following
                .clone()
                .follow_pool(uplink.clone(), pool_sink.clone())
        });
        cloud
    }

    /// The pool that the Node names.
    pub fn pool_name(&self) -> Option<String> {
        pool_named_by(&self.node.borrow())
    }

    /// The port on which this node's kubelet serves, and so presumably its peers' do.
    pub fn kubelet_port(&self) -> u16 {
        let stated = || {
            let node = self.node.borrow();
            let endpoints = node
                .object
                .as_ref()?
                .status
                .as_ref()?
                .daemon_endpoints
                .as_ref()?;
            u16::try_from(endpoints.kubelet_endpoint.as_ref()?.port).ok()
        };
        (stated().filter(|port| *port != 0)).unwrap_or(DEFAULT_KUBELET_PORT)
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
            sink.send_modify(|seen| seen.watch_state = WatchState::Stale);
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
    mut identity: Certificate,
    sink: watch::Sender<Option<Client>>,
) {
    loop {
        let certificate = identity.borrow_and_update().clone();
        sink.send_replace(certificate.map(|certificate| upstream.client_as(certificate)));
        if identity.changed().await.is_err() {
            return;
        }
    }
}
