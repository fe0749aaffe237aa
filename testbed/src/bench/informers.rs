//! The lists and watches of a kubelet and a kube-proxy, in protobuf.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::SETTLE_TIMEOUT;
use super::objects::{self, Size};
use super::wire::{Connection, Endpoint, Listed, PROTOBUF};

pub(super) const SLICES: &str =
    "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=!service.kubernetes.io/headless";
/// What CoreDNS and an ingress controller watch beside kube-proxy. Each has a view of its own.
pub(super) const MORE_SLICES: [&str; 2] = [
    "/apis/discovery.k8s.io/v1/endpointslices?limit=500",
    "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name",
];
/// kube-proxy's list of Services.
pub(super) const SERVICES: &str =
    "/api/v1/services?labelSelector=!service.kubernetes.io/service-proxy-name";
/// A server limits the streams of a connection, and client-go then dials another.
const WATCHES_PER_CONNECTION: usize = 500;

/// Open watches, which end when this is dropped.
pub(super) struct Informers {
    connection: Connection,
    watches: JoinSet<Result<()>>,
    slice_changes: Arc<watch::Sender<usize>>,
}

#[derive(Message)]
struct Event {
    #[prost(string, tag = 1)]
    change: String,
}

impl Informers {
    pub(super) async fn open(endpoint: &Endpoint, node: &str, size: Size) -> Result<Self> {
        let mut informers = Self::none(endpoint).await?;
        for (target, least) in lists(node, size) {
            informers.add(&target, least).await?;
        }
        Ok(informers)
    }

    pub(super) async fn none(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self {
            connection: endpoint.connect().await?,
            watches: JoinSet::new(),
            slice_changes: Arc::default(),
        })
    }

    /// Lists `target`, which must have at least so many items, and watches it from there.
    pub(super) async fn add(&mut self, target: &str, least: usize) -> Result<()> {
        if (self.watches.len() + 1).is_multiple_of(WATCHES_PER_CONNECTION) {
            self.connection = self.connection.redial().await?;
        }
        let mut connection = self.connection.another().await?;
        let version = list(&mut connection, target, least).await?.version;
        let watch = format!(
            "{target}&watch=true&allowWatchBookmarks=true&timeoutSeconds=864000&resourceVersion={version}"
        );
        let body = connection.open(&watch, PROTOBUF).await?.into_body();
        let changes = target
            .contains("/endpointslices?")
            .then(|| self.slice_changes.clone());
        self.watches.spawn(async move {
            let _open = connection;
            follow(body, changes).await
        });
        Ok(())
    }

    /// Waits until so many changes of EndpointSlices have come since the start, on all
    /// watches together.
    pub(super) async fn until_changes(&mut self, count: usize) -> Result<()> {
        let mut changes = self.slice_changes.subscribe();
        let arrived = tokio::time::timeout(SETTLE_TIMEOUT, changes.wait_for(|seen| *seen >= count));
        ensure!(arrived.await.is_ok(), "events were lost on the way");
        self.check()
    }

    /// Fails if a watch has ended, since less than the usual load was then measured.
    pub(super) fn check(&mut self) -> Result<()> {
        match self.watches.try_join_next() {
            Some(ended) => ended?,
            None => Ok(()),
        }
    }
}

/// What the two programs list, and the least that each list must hold.
pub(super) fn lists(node: &str, size: Size) -> Vec<(String, usize)> {
    let of_kubelet = "/api/v1/services?fieldSelector=spec.clusterIP!%3DNone";
    let own = format!("/api/v1/nodes?fieldSelector=metadata.name%3D{node}");
    let mut lists = vec![(pods(node), size.pods), (own, 1)];
    lists.extend([of_kubelet, SERVICES, SLICES].map(|target| (target.into(), size.services)));
    lists.extend((0..size.configs).map(|nth| (config(nth), 1)));
    lists
}

pub(super) fn pods(node: &str) -> String {
    format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")
}

/// The kubelet has an informer for each ConfigMap and Secret of its pods.
pub(super) fn config(nth: usize) -> String {
    let configs = objects::configs_of(nth);
    format!("{configs}?fieldSelector=metadata.name%3Dconfig-{nth}")
}

/// An informer's first request, which the API server answers whole from its own cache.
pub(super) fn first_request(target: &str) -> String {
    format!("{target}&resourceVersion=0")
}

pub(super) async fn list(
    connection: &mut Connection,
    target: &str,
    least: usize,
) -> Result<Listed> {
    let answer = connection.get(&first_request(target), PROTOBUF).await?;
    let listed = Listed::read(answer.body())?;
    let items = listed.items;
    ensure!(items >= least, "{target} has {items} items of {least}");
    Ok(listed)
}

async fn follow(mut body: Incoming, changes: Option<Arc<watch::Sender<usize>>>) -> Result<()> {
    let mut pending = BytesMut::new();
    while let Some(frame) = body.frame().await {
        pending.extend_from_slice(&frame?.into_data().unwrap_or_default());
        while let Some((length, rest)) = pending.split_first_chunk()
            && let Some(event) = rest.get(..u32::from_be_bytes(*length) as usize)
        {
            if let Some(changes) = &changes
                && Event::decode(event)?.change == "MODIFIED"
            {
                changes.send_modify(|count| *count += 1);
            }
            let length = 4 + event.len();
            pending.advance(length);
        }
    }
    bail!("a watch has ended early")
}
