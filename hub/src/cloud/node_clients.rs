//! Follows a further object named after this node, with the hub's identity, while it is needed.

use std::fmt::Debug;

use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::follow::{Seen, follow};
use super::objects::Cloud;
use crate::supervisor;
use crate::uplink::{Uplink, Upstream};

/// This node's ways to the cloud.
#[derive(Clone)]
pub struct NodeClients {
    pub name: String,
    pub cloud: Cloud,
    pub upstream: Upstream,
    /// Down until the cloud's changes to pods may be applied.
    pub settled_uplink: watch::Receiver<Uplink>,
}

impl NodeClients {
    /// Starts a watch, which ends when the receiver is dropped. If the receiver closes, the watch
    /// has failed for good and the caller starts another.
    pub fn follow<K>(&self) -> watch::Receiver<Seen<K>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (sink, seen) = watch::channel(Seen::default());
        let mut clients = self.clone();
        supervisor::short_lived(async move {
            loop {
                let client = clients.cloud.client.borrow_and_update().clone();
                let following = async {
                    match client {
                        Some(it) => {
                            follow(Api::all(it), &clients.name, clients.upstream.state(), &sink)
                                .await
                        }
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    never = following => match never {},
                    Ok(()) = clients.cloud.client.changed() => {}
                    () = sink.closed() => return,
                }
            }
        });
        seen
    }

    /// Like [`Self::follow`], for any object that the node may read.
    pub fn follow_as_node<K>(&self, name: &str) -> watch::Receiver<Seen<K>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (sink, seen) = watch::channel(Seen::default());
        let (upstream, name) = (self.upstream.clone(), name.to_owned());
        supervisor::short_lived(async move {
            let api = Api::all(upstream.node_client());
            tokio::select! {
                never = follow(api, &name, upstream.state(), &sink) => match never {},
                () = sink.closed() => {}
            }
        });
        seen
    }

    /// A client with the hub's identity, once it has one.
    pub fn hub_client(&self) -> Option<kube::Client> {
        self.cloud.client.borrow().clone()
    }

    /// Whether the node's pool has address settings; `None` if that is not known now.
    pub fn has_address_settings(&self) -> Option<bool> {
        if self.cloud.is_outside_pools() {
            return Some(false);
        }
        let pool = self.cloud.pool.borrow();
        let has_settings = pool
            .object
            .as_ref()
            .is_some_and(|it| it.spec.ipam.is_some());
        pool.is_current().then_some(has_settings)
    }
}
