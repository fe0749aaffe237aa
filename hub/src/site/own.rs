//! Follows a further object named after this node, with the hub's identity, while it is needed.

use std::fmt::Debug;

use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Cloud, Seen, follow};
use crate::uplink::Upstream;

/// This node's ways to the cloud.
#[derive(Clone)]
pub struct Own {
    pub name: String,
    pub cloud: Cloud,
    pub upstream: Upstream,
}

impl Own {
    /// Starts a watch, which ends when the receiver is dropped.
    pub fn follow<K>(&self) -> watch::Receiver<Seen<K>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    {
        let (sink, seen) = watch::channel(Seen::default());
        let mut own = self.clone();
        tokio::spawn(async move {
            loop {
                let client = own.cloud.client.borrow_and_update().clone();
                let following = async {
                    match client {
                        Some(it) => {
                            follow(Api::all(it), &own.name, own.upstream.state(), &sink).await
                        }
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    never = following => match never {},
                    Ok(()) = own.cloud.client.changed() => {}
                    () = sink.closed() => return,
                }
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

impl<K> Seen<K> {
    /// Whether it is what the API server has now.
    pub fn is_current(&self) -> bool {
        self.currency == super::Currency::Current
    }
}

/// Waits for a request to the API server, but not for ever. The error is fit for a log.
pub async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(std::time::Duration::from_secs(15), request).await;
    match answer {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => {
            Err(Failure::Refused(status.message))
        }
        _ => Err(Failure::Passing),
    }
}

/// Why a request failed.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The API server will not do it until an operator acts.
    Refused(String),
    /// A lost race or a lost link, which a retry mends.
    Passing,
}
