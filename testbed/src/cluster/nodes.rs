//! Adding, moving and removing nodes.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use holdfast_proto::names::{LEASE_NAMESPACE, POOL_LABEL};
use holdfast_proto::node_pool::{NodePool, NodePoolSpec};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, START_TIMEOUT};
use crate::supervisor::Request;
use crate::{CLOUD, Process, wait};

/// The node label that names a node's site.
pub const SITE_LABEL: &str = "testbed.holdfast.dev/site";
/// All sites share one zone, and with it the stock controller's queue and brake for evictions.
const ZONE: (&str, &str) = ("topology.kubernetes.io/zone", "edge");

/// An edge host, and the Node that it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSpec {
    /// The name of both.
    pub name: String,
    /// The LAN that it is on, and its [`SITE_LABEL`].
    pub site: String,
    /// The `NodePool` that its label puts it in.
    pub pool: Option<String>,
    /// What plays the kubelet.
    pub kubelet: Kubelet,
    /// Whether it runs a hub. Without one, the kubelet speaks straight to the API server.
    pub hub: bool,
    /// A JSON merge patch on the hub's configuration, or null.
    pub hub_config: Value,
    /// The same for a real node's KubeletConfiguration.
    pub kubelet_config: Value,
    /// The same for a real node's CNI plugin, which is `bridge` with `host-local` addresses.
    pub cni_config: Value,
}

impl NodeSpec {
    /// A light node with a hub, in the pool that is named as its site.
    pub fn new(name: impl Into<String>, site: impl Into<String>) -> Self {
        let site = site.into();
        Self {
            name: name.into(),
            pool: Some(site.clone()),
            site,
            kubelet: Kubelet::Light,
            hub: true,
            hub_config: Value::Null,
            kubelet_config: Value::Null,
            cni_config: Value::Null,
        }
    }
}

/// What plays a node's kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kubelet {
    /// A stand-in that reports any pod as running and ready.
    Light,
    /// The real one, with containerd, CNI and kube-proxy.
    Real,
    /// Nothing: the testbed makes the Node, and nobody renews its lease.
    None,
}

impl Cluster {
    /// Makes the nodes with their LANs and pools, boots them, and waits until they are Ready.
    pub async fn add_nodes(&self, specs: &[NodeSpec]) -> Result<()> {
        let client = self.client().await?;
        for spec in specs {
            [&spec.name, &spec.site]
                .into_iter()
                .chain(&spec.pool)
                .try_for_each(|name| check_name(name))?;
        }
        for spec in specs {
            create_pool(&client, spec.pool.as_deref(), self.timings().settle()).await?;
            let real = spec.kubelet == Kubelet::Real;
            if real {
                self.prepare_for_real_nodes().await?;
            }
            self.supervisor(Request::Add {
                host: spec.name.clone(),
                site: spec.site.clone(),
                real,
            })
            .await?;
            self.install(spec, &self.host(&spec.name).await?)?;
        }
        try_join_all(specs.iter().map(|spec| self.join(&client, spec)))
            .await
            .map(drop)
    }

    async fn join(&self, client: &Client, spec: &NodeSpec) -> Result<()> {
        let (name, nodes) = (&spec.name, Api::<Node>::all(client.clone()));
        if spec.kubelet == Kubelet::None {
            let node = serde_json::from_value(json!({"metadata": {"name": name}}))?;
            nodes.create(&PostParams::default(), &node).await?;
            self.report_address(name).await?;
        }
        self.power_on(name).await?;
        if spec.kubelet == Kubelet::Real {
            self.finish_real_node(spec).await?;
        }
        self.until_started(name, &format!("{name} to register"), || async {
            Ok(nodes.get_opt(name).await?)
        })
        .await?;
        self.label(spec).await?;
        if spec.hub && self.0.folder.is_machine(name) {
            self.install_hub(spec).await?;
        }
        let kubeconfig = self.disk(name).kubeconfig_in_use(spec);
        self.until_started(name, &format!("{name} to be Ready"), || async {
            let ready = match spec.kubelet {
                Kubelet::None => {
                    kubeconfig.exists() && (!spec.hub || self.hub_status(name).await.is_ok())
                }
                Kubelet::Light | Kubelet::Real => takes_pods(&nodes.get(name).await?),
            };
            Ok(ready.then_some(()))
        })
        .await?;
        if self.0.folder.is_machine(name) {
            self.await_add_ons(client, spec).await?;
        }
        Ok(())
    }

    /// Waits until a pool's status lists just the nodes that the testbed put in it, and a leader.
    pub async fn wait_until_pooled(&self, pool: &str) -> Result<()> {
        let client = self.client().await?;
        let (pools, nodes) = (
            Api::<NodePool>::all(client.clone()),
            Api::<Node>::all(client),
        );
        let labelled = kube::api::ListParams::default().labels(&format!("{POOL_LABEL}={pool}"));
        self.until_started(
            CLOUD,
            &format!("the pool {pool} to have its members and a leader"),
            || async {
                let status = pools.get(pool).await?.status.unwrap_or_default();
                let members = nodes.list_metadata(&labelled).await?.items;
                let listed = |name: &String| status.nodes.iter().any(|member| &member.name == name);
                let complete = members.len() == status.nodes.len()
                    && members
                        .iter()
                        .flat_map(|node| &node.metadata.name)
                        .all(listed);
                Ok((complete && status.leader.as_ref().is_some_and(listed)).then_some(()))
            },
        )
        .await
    }

    /// A node as it is now, after any move.
    pub async fn node(&self, name: &str) -> Result<NodeSpec> {
        self.host(name).await?;
        Ok(self.disk(name).load()?.spec)
    }

    /// Powers a node off, and deletes its disk, its Node and its lease. Its logs stay.
    pub async fn remove_node(&self, name: &str) -> Result<()> {
        self.supervisor(Request::Remove(name.to_owned())).await?;
        let client = self.client().await?;
        delete(Api::<Node>::all(client.clone()), name).await?;
        delete(Api::<Lease>::namespaced(client, LEASE_NAMESPACE), name).await
    }

    /// Removes a site's nodes, and the pool of the same name.
    pub async fn remove_site(&self, site: &str) -> Result<()> {
        let members: Vec<String> = self
            .supervisor(Request::Members(site.to_owned()))
            .await?
            .into_value()?;
        try_join_all(members.iter().map(|name| self.remove_node(name))).await?;
        delete(Api::<NodePool>::all(self.client().await?), site).await
    }

    /// Labels a node for another pool, or for none. It stays on its LAN.
    pub async fn set_pool(&self, name: &str, pool: Option<&str>) -> Result<()> {
        pool.map(check_name).transpose()?;
        let mut record = self.disk(name).load()?;
        record.spec.pool = pool.map(str::to_owned);
        create_pool(&self.client().await?, pool, self.timings().settle()).await?;
        self.disk(name).save(&record)?;
        self.label(&record.spec).await
    }

    /// Moves a node to the LAN and the pool of another site.
    pub async fn move_node(&self, name: &str, site: &str) -> Result<()> {
        check_name(site)?;
        let mut record = self.disk(name).load()?;
        site.clone_into(&mut record.spec.site);
        self.disk(name).save(&record)?;
        self.change_address(name).await?;
        self.set_pool(name, Some(site)).await
    }

    /// Gives a node a new LAN address, and restarts its kubelet to report it.
    pub async fn change_address(&self, name: &str) -> Result<Ipv4Addr> {
        let spec = self.node(name).await?;
        self.supervisor(Request::MoveToSite {
            host: spec.name,
            site: spec.site,
        })
        .await?;
        if spec.kubelet == Kubelet::None {
            self.report_address(name).await?;
        }
        self.reconfigure(name, &[Process::Kubelet]).await?;
        Ok(self.host(name).await?.lan_address)
    }

    async fn label(&self, spec: &NodeSpec) -> Result<()> {
        let patch = Patch::Merge(json!({
            "metadata": {"labels": {SITE_LABEL: spec.site, ZONE.0: ZONE.1, POOL_LABEL: spec.pool}},
            "spec": {"podCIDR": self.host(&spec.name).await?.pod_cidr},
        }));
        Api::<Node>::all(self.client().await?)
            .patch(&spec.name, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }

    async fn report_address(&self, name: &str) -> Result<()> {
        let address = self.host(name).await?.lan_address;
        let patch = Patch::Merge(
            json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}}),
        );
        Api::<Node>::all(self.client().await?)
            .patch_status(name, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }
}

/// Names become file names, host names and label values.
fn check_name(name: &str) -> Result<()> {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    let outer = |c: char| c.is_ascii_alphanumeric();
    ensure!(
        name.len() <= 63
            && name.chars().all(inner)
            && name.starts_with(outer)
            && name.ends_with(outer),
        "{name:?} cannot name a node, site or pool; use up to 63 lower-case letters, digits and inner hyphens"
    );
    Ok(())
}

fn takes_pods(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    let mut taints = node.spec.iter().flat_map(|spec| &spec.taints).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && !taints.any(|taint| taint.key == "node.kubernetes.io/not-ready")
}

async fn create_pool(client: &Client, name: Option<&str>, settle: Option<String>) -> Result<()> {
    let Some(name) = name else { return Ok(()) };
    let pools = Api::<NodePool>::all(client.clone());
    wait::until(
        &format!("an earlier pool named {name} to go"),
        START_TIMEOUT,
        || async {
            let deleting = pools
                .get_opt(name)
                .await?
                .and_then(|pool| pool.metadata.deletion_timestamp);
            Ok(deleting.is_none().then_some(()))
        },
    )
    .await?;
    match pools
        .create(
            &PostParams::default(),
            &NodePool::new(
                name,
                NodePoolSpec {
                    settle,
                    ..NodePoolSpec::default()
                },
            ),
        )
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}

async fn delete<K>(api: Api<K>, name: &str) -> Result<()>
where
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    match api.delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}
