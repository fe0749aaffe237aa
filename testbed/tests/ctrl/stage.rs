//! A cluster, and the steps that several tests take on it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP, POOL_LABEL};
use holdfast_testbed::{CLOUD, Cluster, NodeSpec, Options};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;

use crate::caller::{Caller, NODES, PODS, POOLS, condition, eventually, is_ready, items};

const VALIDITY: Duration = Duration::from_secs(3600);

pub struct Stage {
    pub cluster: Cluster,
    pub admin: Caller,
}

impl Stage {
    /// The cluster of all tests that leave the control plane alone.
    pub async fn shared() -> Result<Self> {
        static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
        let start = || async { anyhow::Ok(Self::own().await?.cluster) };
        Self::on(CLUSTER.get_or_try_init(start).await?.clone()).await
    }

    pub async fn own() -> Result<Self> {
        let stage = Self::on(Cluster::start(Options::default()).await?).await?;
        // The stock controller evicts nothing while no node at all is Ready.
        stage.add_nodes("anchor", false, &["anchor"]).await?;
        Ok(stage)
    }

    async fn on(cluster: Cluster) -> Result<Self> {
        let admin = Caller(cluster.client().await?);
        Ok(Self { cluster, admin })
    }

    pub async fn as_node(&self, node: &str) -> Result<Caller> {
        let credentials = self.cluster.node_credentials(node, VALIDITY)?;
        Ok(Caller(self.cluster.client_as(&credentials).await?))
    }

    pub async fn as_hub(&self, node: &str) -> Result<Caller> {
        let credentials = self.cluster.credentials(
            &format!("{HUB_USER_PREFIX}{node}"),
            &[HUBS_GROUP],
            VALIDITY,
        )?;
        Ok(Caller(self.cluster.client_as(&credentials).await?))
    }

    /// Boots light nodes with no hub, in the pool that is named as their site or in none. Each is a
    /// zone of its own, so that the stock taint, which its pods must outlast, waits in no queue.
    pub async fn add_nodes(&self, site: &str, pooled: bool, names: &[&str]) -> Result<()> {
        let spec = |name: &&str| NodeSpec {
            pool: pooled.then(|| site.to_owned()),
            hub: false,
            ..NodeSpec::new(*name, site)
        };
        self.cluster
            .add_nodes(&names.iter().map(spec).collect::<Vec<_>>())
            .await?;
        for name in names {
            let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": name}}});
            self.admin.patch(&format!("{NODES}/{name}"), zone).await?;
        }
        Ok(())
    }

    /// Makes a Node with no host behind it.
    pub async fn add_node_object(&self, name: &str, labels: Value) -> Result<Value> {
        self.admin
            .post(NODES, json!({"metadata": {"name": name, "labels": labels}}))
            .await
    }

    pub async fn add_pool(&self, name: &str, spec: Value) -> Result<Value> {
        let pool = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec});
        self.admin.post(POOLS, pool).await
    }

    /// Makes a pool of Nodes with no hosts behind them.
    pub async fn add_pool_of(&self, pool: &str, members: &[&str]) -> Result<Value> {
        self.add_pool(pool, Value::Null).await?;
        for member in members {
            self.add_node_object(member, json!({POOL_LABEL: pool}))
                .await?;
        }
        self.until_members(pool, members).await
    }

    pub async fn until_members(&self, pool: &str, members: &[&str]) -> Result<Value> {
        let listed = |pool: &Value| {
            let names = items(&pool["status"]["nodes"])
                .iter()
                .map(|node| &node["name"]);
            pool["status"]["members"] == members.len() && names.eq(members)
        };
        self.admin
            .until(
                &format!("{POOLS}/{pool}"),
                &format!("to list {members:?}"),
                listed,
            )
            .await
    }

    /// Binds a pod to a node. `spec` is merged into its spec.
    pub async fn add_pod(&self, name: &str, node: &str, spec: Value) -> Result<Value> {
        let mut pod = json!({
            "metadata": {"name": name},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": "holdfast.local/busybox:1"}]},
        });
        if !spec.is_null() {
            json_patch::merge(&mut pod["spec"], &spec);
        }
        // The namespace's service account may not exist yet.
        eventually("a pod to be admitted", || {
            self.admin.post(PODS, pod.clone())
        })
        .await
    }

    pub async fn run_pod(&self, name: &str, node: &str, spec: Value) -> Result<Value> {
        self.add_pod(name, node, spec).await?;
        self.admin
            .until(&format!("{PODS}/{name}"), "to be ready", is_ready)
            .await
    }

    pub async fn until_reason(&self, node: &str, reason: &str) -> Result<Value> {
        let tainted = |node: &Value| {
            items(&node["spec"]["taints"])
                .iter()
                .any(|taint| taint["effect"] == "NoExecute")
        };
        let marked = |node: &Value| condition(node, "Ready")["reason"] == reason && tainted(node);
        self.admin
            .until(
                &format!("{NODES}/{node}"),
                &format!("to be tainted as {reason}"),
                marked,
            )
            .await
    }

    pub async fn until_event(&self, node: &str, reason: &str) -> Result<Value> {
        let path = format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={node},reason={reason}"
        );
        let list = self
            .admin
            .until(&path, "to hold an Event", |list| {
                !items(&list["items"]).is_empty()
            })
            .await?;
        Ok(list["items"][0].clone())
    }

    /// Asks for a pod's eviction without causing it.
    pub async fn try_eviction(&self, pod: &str) -> Result<Value> {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.admin
            .post(&format!("{PODS}/{pod}/eviction?dryRun=All"), eviction)
            .await
    }

    /// The whole response of a replica's admin listener.
    pub async fn ask_replica(&self, replica: u8, path: &str) -> Result<String> {
        let address = SocketAddr::from(([127, 0, 0, 1], 8080 + u16::from(replica)));
        let mut stream = self.cluster.connect(CLOUD, address).await?;
        stream
            .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
            .await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        Ok(response)
    }

    pub async fn metric(&self, replica: u8, name: &str) -> Result<u64> {
        let (text, prefix) = (
            self.ask_replica(replica, "/metrics").await?,
            format!("holdfast_ctrl_{name} "),
        );
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(value
            .with_context(|| format!("no {name} in {text}"))?
            .parse()?)
    }
}

/// A pod spec that tolerates both taints for this long.
pub fn tolerating(seconds: i64) -> Value {
    let toleration = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    json!({"tolerations": [toleration("not-ready"), toleration("unreachable")]})
}
