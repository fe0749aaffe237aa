//! The usual node, with its two peers.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_proto::names::KUBELET_PORT;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::Api;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::objects::{Admin, NAME, Size};
use super::wire::Endpoint;
use super::{Bench, SETTLE_TIMEOUT};
use crate::addresses::loopback;
use crate::{API_ADDRESSES, Cluster, NodeSpec, Process, wait};

/// The node that is measured.
pub(super) const NODE: &str = "bench-1";
pub(super) const NODES: [&str; 3] = [NODE, "bench-2", "bench-3"];
const PLAIN_HTTP: SocketAddr = loopback(10260);
/// The most pods that a light kubelet has addresses for.
const MOST_RUNNING: usize = 253;

pub(super) struct Site {
    pub(super) cluster: Cluster,
    pub(super) admin: Admin,
    pub(super) size: Size,
}

impl Site {
    pub(super) async fn usual(bench: &Bench<'_>) -> Result<Self> {
        let first = NodeSpec {
            hub_config: json!({"listen": {"plainHttp": PLAIN_HTTP}}),
            ..NodeSpec::new(NODE, NAME)
        };
        let mut site = Self::led_by(&bench.cluster, first).await?;
        site.grow(Size::tenths(bench.count(10))).await?;
        Ok(site)
    }

    /// A pool of three with no objects. `first` joins first, and so has a leader's work too.
    pub(super) async fn led_by(cluster: &Cluster, first: NodeSpec) -> Result<Self> {
        cluster.add_nodes(&[first]).await?;
        cluster.wait_until_pooled(NAME).await?;
        let peers = [NODES[1], NODES[2]].map(|name| NodeSpec::new(name, NAME));
        cluster.add_nodes(&peers).await?;
        cluster.wait_until_pooled(NAME).await?;
        Ok(Self {
            cluster: cluster.clone(),
            admin: Admin::prepare(cluster).await?,
            size: Size::default(),
        })
    }

    pub(super) async fn grow(&mut self, size: Size) -> Result<()> {
        self.admin.grow(NODE, self.size, size).await?;
        self.size = size;
        let pods = Api::<Pod>::namespaced(self.admin.0.clone(), NAME);
        let running = ListParams::default().fields("status.phase=Running");
        wait::until("the pods to run", SETTLE_TIMEOUT, || async {
            let count = pods.list_metadata(&running).await?.items.len();
            Ok((count >= size.pods.min(MOST_RUNNING)).then_some(()))
        })
        .await
    }

    pub(super) fn direct(&self) -> Result<Endpoint> {
        direct(&self.cluster, NODE)
    }

    /// The hub's listener for plain HTTP, which is how the other proxies are spoken to.
    pub(super) fn hub_plain(&self) -> Endpoint {
        Endpoint::plain(&self.cluster, NODE, PLAIN_HTTP)
    }

    /// The hub's listener for the kubelet.
    pub(super) fn hub_tls(&self) -> Result<Endpoint> {
        hub_tls(&self.cluster, NODE)
    }

    pub(super) async fn until_status(&self, what: &str, holds: fn(&Value) -> bool) -> Result<()> {
        wait::until(&format!("the hub {what}"), SETTLE_TIMEOUT, || async {
            Ok(holds(&self.cluster.hub_status(NODE).await?).then_some(()))
        })
        .await
    }

    pub(super) async fn until_saved(&self) -> Result<()> {
        let is_saved = |status: &Value| {
            status["cache"]["state"] == "healthy" && status["cache"]["unsaved"] == false
        };
        self.until_status("to save its cache", is_saved).await
    }

    pub(super) async fn until_online(&self) -> Result<()> {
        (self.until_status("to be online", |status| status["uplink"] == "up")).await
    }

    /// Starts the hub anew, and with it the count of its peak memory.
    pub(super) async fn restart_hub(&self) -> Result<()> {
        self.until_saved().await?;
        self.cluster.restart(NODE, Process::Hub).await?;
        self.until_online().await
    }
}

/// The API server, over a node's uplink.
pub(super) fn direct(cluster: &Cluster, node: &str) -> Result<Endpoint> {
    as_kubelet(cluster, node, API_ADDRESSES[0], cluster.ca_pem().as_bytes())
}

pub(super) fn hub_tls(cluster: &Cluster, node: &str) -> Result<Endpoint> {
    let path = cluster.hub_state_dir(node).join("kubelet.kubeconfig");
    let clusters = Kubeconfig::read_from(path)?.clusters;
    let authority = (clusters.into_iter())
        .find_map(|named| named.cluster?.certificate_authority_data)
        .context("the hub's kubeconfig has no authority")?;
    as_kubelet(
        cluster,
        node,
        loopback(KUBELET_PORT),
        &BASE64_STANDARD.decode(authority)?,
    )
}

fn as_kubelet(
    cluster: &Cluster,
    node: &str,
    address: SocketAddr,
    authority_pem: &[u8],
) -> Result<Endpoint> {
    let own = std::fs::read(cluster.kubelet_credentials(node))?;
    Endpoint::plain(cluster, node, address).with_tls(authority_pem, &own)
}

/// Leaves a user's testbed as it was.
pub(super) async fn remove(cluster: &Cluster) -> Result<()> {
    cluster.remove_site(NAME).await?;
    let admin = Admin::prepare(cluster).await?;
    let at_once = || json!({"gracePeriodSeconds": 0});
    for path in [
        super::objects::PODS,
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/holdfast-bench",
        "/api/v1/namespaces/bench",
    ] {
        admin.send("DELETE", path, at_once()).await?;
    }
    let namespaces = Api::<Namespace>::all(admin.0);
    wait::until("the objects to go", SETTLE_TIMEOUT, || async {
        Ok(namespaces.get_opt(NAME).await?.is_none().then_some(()))
    })
    .await
}
