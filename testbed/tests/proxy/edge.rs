//! One test's node, with its hub, and the clients that reach the API through it or around it.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::*;
use holdfast_proto::names::{KUBELET_PORT, PODS_PORT};
use holdfast_testbed::{
    API_ADDRESSES, CLOUD, Cluster, Credentials, Kubelet, NodeSpec, Options, Process, wait,
};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, RwLock};

use crate::client::Client;

pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Written by a test that compacts etcd, and read by one that needs its history.
pub static HISTORY: RwLock<()> = RwLock::const_new(());

pub struct Edge {
    pub cluster: &'static Cluster,
    /// The name of the node, and of a namespace.
    pub name: String,
    /// The administrator, straight to the API server.
    pub admin: Client,
    /// A service account that may do anything in the namespace, through the pods' listener.
    pub pod: Client,
}

pub async fn cluster() -> Result<&'static Cluster> {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    // Watches of pod templates go straight to etcd, and so feel a compaction at once.
    let api_server_flags = vec!["--watch-cache-sizes=podtemplates#0".into()];
    CLUSTER
        .get_or_try_init(|| {
            Cluster::start(Options {
                controllers: 1,
                api_server_flags,
                ..Options::default()
            })
        })
        .await
}

/// A node in no pool, whose kubelet the test plays.
pub fn spec(name: &str) -> NodeSpec {
    NodeSpec {
        pool: None,
        kubelet: Kubelet::None,
        ..NodeSpec::new(name, name)
    }
}

impl Edge {
    pub async fn start(name: &str) -> Result<Self> {
        Self::start_as(spec(name)).await
    }

    pub async fn start_as(spec: NodeSpec) -> Result<Self> {
        let edge = Self::boot(spec).await?;
        edge.until_status("/servesPods", json!(true)).await?;
        Ok(edge)
    }

    /// Nodes with light kubelets in a pool that has the first one's name, and this `spec`.
    pub async fn pool<const N: usize>(names: [&str; N], spec: Value) -> Result<[Self; N]> {
        let pool = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": names[0]}, "spec": spec});
        cluster().await?.apply(&pool.to_string()).await?;
        let edges = names.map(|name| Self::start_as(NodeSpec::new(name, names[0])));
        let edges = futures::future::try_join_all(edges).await?;
        edges[0].cluster.wait_until_pooled(names[0]).await?;
        Ok(edges.try_into().ok().unwrap())
    }

    /// Does not wait for the hub to reach the API server.
    pub async fn boot(spec: NodeSpec) -> Result<Self> {
        let (cluster, name) = (cluster().await?, spec.name.clone());
        cluster.add_nodes(&[spec]).await?;
        let admin = Client {
            cluster,
            host: CLOUD.into(),
            address: API_ADDRESSES[0],
            authority: Some(cluster.ca_pem().into()),
            certificate: Some(cluster.credentials("tester", &["system:masters"], DAY)?),
            headers: http::HeaderMap::new(),
        };
        admin
            .call(
                "POST",
                "/api/v1/namespaces",
                &json!({"metadata": {"name": name}}),
            )
            .await?
            .ok();
        let pod = Client {
            host: name.clone(),
            address: SocketAddr::from(([169, 254, 2, 1], PODS_PORT)),
            certificate: None,
            ..admin.clone()
        };
        let mut edge = Self {
            cluster,
            name,
            admin,
            pod,
        };
        edge.pod = edge.account("app").await?;
        // The controller manager adds this to each namespace, and must not do so in mid-test.
        edge.until_code(&edge.admin, &edge.path("configmaps/kube-root-ca.crt"), 200)
            .await?;
        Ok(edge)
    }

    /// Another service account like [`Self::pod`].
    pub async fn account(&self, account: &str) -> Result<Client> {
        self.create("serviceaccounts", json!({"metadata": {"name": account}}))
            .await?;
        let binding = json!({
            "metadata": {"name": account},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.name}],
        });
        self.admin
            .call("POST", &self.role_bindings(), &binding)
            .await?
            .ok();
        let client = self
            .pod
            .with_token(&self.cluster.token(&self.name, account).await?);
        self.until_code(&self.directly(&client), &self.path("configmaps"), 200)
            .await?;
        Ok(client)
    }

    /// Takes an account's rights away, with no word of it passing through the hub.
    pub async fn unbind(&self, account: &str, client: &Client) -> Result<()> {
        let binding = format!("{}/{account}", self.role_bindings());
        self.admin
            .call("DELETE", &binding, &Value::Null)
            .await?
            .ok();
        self.until_code(&self.directly(client), &self.path("configmaps"), 403)
            .await
    }

    /// A service account with one rule.
    pub async fn account_with(&self, name: &str, rule: Value, allowed: &str) -> Result<Client> {
        let client = self.account(name).await?;
        self.unbind(name, &client).await?;
        let roles = self.role_bindings().replace("rolebindings", "roles");
        let role = json!({"metadata": {"name": name}, "rules": [rule]});
        self.admin.call("POST", &roles, &role).await?.ok();
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.name}],
        });
        self.admin
            .call("POST", &self.role_bindings(), &binding)
            .await?
            .ok();
        self.until_code(&self.directly(&client), &self.path(allowed), 200)
            .await?;
        Ok(client)
    }

    pub fn role_bindings(&self) -> String {
        format!(
            "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/rolebindings",
            self.name
        )
    }

    /// The kubelet, as the kubeconfig that the hub wrote for it says.
    pub fn kubelet(&self) -> Result<Client> {
        let config: Value = serde_json::from_slice(&std::fs::read(
            self.cluster
                .hub_state_dir(&self.name)
                .join("kubelet.kubeconfig"),
        )?)?;
        let authority = BASE64_STANDARD.decode(
            config["clusters"][0]["cluster"]["certificate-authority-data"]
                .as_str()
                .unwrap(),
        )?;
        let read =
            |key: &str| std::fs::read_to_string(config["users"][0]["user"][key].as_str().unwrap());
        Ok(Client {
            host: self.name.clone(),
            address: SocketAddr::from(([127, 0, 0, 1], KUBELET_PORT)),
            authority: Some(String::from_utf8(authority)?),
            certificate: Some(Credentials {
                certificate_pem: read("client-certificate")?,
                key_pem: read("client-key")?,
            }),
            ..self.admin.clone()
        })
    }

    /// The same caller, with no hub in its way.
    pub fn directly(&self, client: &Client) -> Client {
        Client {
            certificate: client.certificate.clone(),
            headers: client.headers.clone(),
            ..self.admin.clone()
        }
    }

    /// A path of the core group, in the test's namespace.
    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.name)
    }

    pub fn node_path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    pub async fn create(&self, resource: &str, object: Value) -> Result<Value> {
        Ok(self
            .admin
            .call("POST", &self.path(resource), &object)
            .await?
            .ok())
    }

    pub async fn config_map(&self, name: &str, labels: Value, size: usize) -> Result<Value> {
        let filler: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(size)
            .collect();
        self.create(
            "configmaps",
            json!({"metadata": {"name": name, "labels": labels}, "data": {"filler": filler}}),
        )
        .await
    }

    pub async fn delete(&self, rest: &str) -> Result<()> {
        self.admin
            .call(
                "DELETE",
                &self.path(rest),
                &json!({"gracePeriodSeconds": 0}),
            )
            .await?
            .ok();
        Ok(())
    }

    /// A pod on the node, under the account `app`. It stays however the node fares.
    pub async fn bound_pod(&self, name: &str) -> Result<Value> {
        let container = json!({"name": "main", "image": "holdfast.local/busybox:1", "command": ["sleep", "3600"]});
        let spec = json!({"nodeName": self.name, "serviceAccountName": "app", "tolerations": [{"operator": "Exists"}], "containers": [container]});
        self.create("pods", json!({"metadata": {"name": name}, "spec": spec}))
            .await
    }

    /// Cuts the uplink, and lets the hub find that out from an unanswered request.
    pub async fn cut(&self) -> Result<()> {
        self.cluster.cut(&self.name).await?;
        ensure!(
            self.kubelet()?.code("/livez").await? == 503,
            "the cut has had no effect"
        );
        self.until_status("/uplink", json!("down")).await
    }

    pub async fn heal(&self) -> Result<()> {
        self.cluster.heal(&self.name).await?;
        self.until_status("/uplink", json!("up")).await
    }

    /// Kills the hub once its cache is on disk, and starts it again.
    pub async fn restart_hub(&self) -> Result<()> {
        self.until_status("/cache/unsaved", json!(false)).await?;
        self.cluster.kill(&self.name, Process::Hub).await?;
        self.start_hub().await
    }

    pub async fn start_hub(&self) -> Result<()> {
        self.cluster.start_process(&self.name, Process::Hub).await?;
        wait::until("the hub to load its cache", WAIT_TIMEOUT, || async {
            Ok((self.status("/cache/state").await? != "loading").then_some(()))
        })
        .await
    }

    pub async fn status(&self, pointer: &str) -> Result<Value> {
        Ok(self
            .cluster
            .hub_status(&self.name)
            .await?
            .pointer(pointer)
            .cloned()
            .unwrap_or_default())
    }

    pub async fn until_status(&self, pointer: &str, value: Value) -> Result<()> {
        wait::until(
            &format!("{pointer} of {} to be {value}", self.name),
            WAIT_TIMEOUT,
            || async {
                let actual = self.status(pointer).await?;
                ensure!(actual == value, "it is {actual}");
                Ok(Some(()))
            },
        )
        .await
    }

    pub async fn until_code(&self, client: &Client, target: &str, code: u16) -> Result<()> {
        wait::until(
            &format!("{target} to answer {code}"),
            WAIT_TIMEOUT,
            || async { Ok((client.code(target).await? == code).then_some(())) },
        )
        .await
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(
            self.cluster.log(&self.name, Process::Hub),
        )?)
    }

    /// Ends the test, in which the hub must not have crashed.
    pub async fn finish(self) -> Result<()> {
        assert_eq!(
            self.cluster
                .process(&self.name, Process::Hub)
                .await?
                .crashes,
            0,
            "{}",
            self.log()?
        );
        self.cluster.remove_node(&self.name).await
    }
}
