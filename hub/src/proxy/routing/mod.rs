//! Lays what the site knows over the EndpointSlices that the hub serves.
//!
//! This wraps the proxy's answers, so neither the cloud's objects nor the cache ever see a change.

mod mark;
mod plan;
mod pod_status;
mod reads;
mod slice;
mod steering;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use holdfast_wire::request::{ApiRequest, Resource};
use tokio::sync::{mpsc, watch as latest};

use self::plan::Override;
use self::steering::Steering;
use super::exchange::Exchange;
use super::reply::{Refusal, Reply};
use crate::body::Payload;
use crate::cache::{Cache, Identity};
use crate::pod_reports::{PodPatch, Routing};

const SLICES: (&str, &str) = ("discovery.k8s.io/v1", "endpointslices");

pub(crate) struct Router {
    cache: Arc<Cache>,
    steering: latest::Receiver<Arc<Steering>>,
    patches: mpsc::Sender<PodPatch>,
}

#[derive(Debug, serde::Serialize)]
pub(crate) struct RoutingStatus {
    pub(crate) enabled: bool,
    pub(crate) overrides: Vec<Override>,
}

impl Router {
    pub(crate) fn start(cache: Arc<Cache>, Routing { knowledge, patches }: Routing) -> Arc<Self> {
        let steering = steering::follow(cache.clone(), knowledge);
        Arc::new(Self {
            cache,
            steering,
            patches,
        })
    }

    /// What is overridden now in the slices that the cache holds.
    pub(crate) fn status(&self) -> RoutingStatus {
        let steering = self.steering.borrow().clone();
        let enabled = steering.knowledge.is_some();
        let mut overrides = Vec::new();
        if !steering.is_inert() {
            let census = self.cache.views.census(SLICES.0, SLICES.1);
            overrides = plan::overrides(steering, census.into_values());
        }
        RoutingStatus { enabled, overrides }
    }
}

/// Answers as `inner` does, but for EndpointSlices; and listens to the kubelet's pod reports.
pub(super) async fn around<F: Future<Output = Result<Reply, Refusal>>>(
    exchange: Exchange,
    payload: Payload,
    inner: impl FnOnce(Exchange, Payload) -> F,
) -> Result<Reply, Refusal> {
    let path = exchange.head.uri.path();
    let is_status = exchange.head.method == http::Method::PATCH && path.ends_with("/status");
    if !is_status && !path.contains("/endpointslices") {
        return inner(exchange, payload).await;
    }
    Box::pin(steer(exchange, payload, inner)).await
}

async fn steer<F: Future<Output = Result<Reply, Refusal>>>(
    mut exchange: Exchange,
    payload: Payload,
    inner: impl FnOnce(Exchange, Payload) -> F,
) -> Result<Reply, Refusal> {
    let router = exchange.proxy.router.clone();
    let held = mark::take_from(&mut exchange.head.uri);
    let (method, uri) = (exchange.head.method.as_str(), &exchange.head.uri);
    let is_slices = |resource: &Resource| resource.is(SLICES.0, SLICES.1);
    match ApiRequest::parse(method, uri.path(), uri.query().unwrap_or_default()) {
        ApiRequest::Write(target)
            if target.resource.is("v1", "pods")
                && exchange.caller.identity() == Some(Identity::Node) =>
        {
            let patch = payload.bytes().and_then(|body| pod_status::parse(body));
            let patch = patch.map(|patch| pod_status::complete(&router.cache, &target, patch));
            pod_status::report(&router.patches, patch, inner(exchange, payload)).await
        }
        ApiRequest::Get(target) if is_slices(&target.resource) => {
            let reply = inner(exchange.clone(), payload).await?;
            reads::get(&exchange, &target, reply).await
        }
        ApiRequest::List(scope, _) if is_slices(&scope.resource) => {
            let reply = inner(exchange.clone(), payload).await?;
            reads::list(&exchange, &scope, reply).await
        }
        ApiRequest::Watch(scope, options) if is_slices(&scope.resource) => {
            let reply = inner(exchange.clone(), payload).await?;
            Ok(watch::steer(exchange, scope, &options, held, reply))
        }
        _ => inner(exchange, payload).await,
    }
}
