//! The objects of the usual node, shaped like those that Helm charts make.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::{Value, json};

use crate::Cluster;

/// The namespace of the objects, and the name of the site.
pub(super) const NAME: &str = "bench";
pub(super) const SERVICES: &str = "/api/v1/namespaces/bench/services";
pub(super) const PODS: &str = "/api/v1/namespaces/bench/pods";
pub(super) const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/bench/endpointslices";
const SIDE_BY_SIDE: usize = 8;

/// Nodes are given kube-proxy's rights, so that one credential serves all peers.
const SETTING: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: bench}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: bench}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: holdfast-bench}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:node-proxier'}
subjects: [{kind: Group, name: 'system:nodes'}]
";

/// How many there are of each.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// Each has an EndpointSlice.
    pub(super) services: usize,
    pub(super) pods: usize,
    /// ConfigMaps and Secrets, in turns.
    pub(super) configs: usize,
}

/// Writes as the administrator.
#[derive(Clone)]
pub(super) struct Admin(pub(super) Client);

impl Size {
    /// So many tenths of the usual node.
    pub(super) fn tenths(tenths: usize) -> Self {
        Self {
            services: 100 * tenths,
            pods: 11 * tenths,
            configs: 20 * tenths,
        }
    }
}

impl Admin {
    pub(super) async fn prepare(cluster: &Cluster) -> Result<Self> {
        cluster.apply(SETTING).await?;
        Ok(Self(cluster.client().await?))
    }

    /// Creates what a node of size `to` has beyond one of size `from`.
    pub(super) async fn grow(&self, node: &str, from: Size, to: Size) -> Result<()> {
        for_each(from.services..to.services, async |nth| {
            self.send("POST", SERVICES, service(nth)).await?;
            self.send("POST", SLICES, slice(nth)).await
        })
        .await?;
        for_each(from.configs..to.configs, |nth| self.create_config(nth)).await?;
        for_each(from.pods..to.pods, |nth| {
            // The node may read only what its pods refer to.
            let first = nth * to.configs / to.pods;
            self.send("POST", PODS, pod(nth, node, &[first, first + 1]))
        })
        .await
    }

    pub(super) async fn create_config(&self, nth: usize) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(nth as u64);
        let data = if nth.is_multiple_of(2) {
            let line = |line| format!("setting-{line}: {:016x}\n", random.u64(..));
            json!({"settings.yaml": (0..36).map(line).collect::<String>()})
        } else {
            let key: Vec<u8> = (0..1024).map(|_| random.u8(..)).collect();
            json!({"key": BASE64_STANDARD.encode(key)})
        };
        let config = json!({"metadata": metadata("config", nth), "data": data});
        self.send("POST", configs_of(nth), config).await
    }

    /// Replaces an endpoint of the `nth` Service, as a rollout does.
    pub(super) async fn change_slice(&self, nth: usize) -> Result<()> {
        let endpoints = [endpoint(nth, 0), endpoint(nth, fastrand::u64(1..))];
        let path = format!("{SLICES}/slice-{nth}");
        (self.send("PATCH", &path, json!({"endpoints": endpoints}))).await
    }

    pub(super) async fn send(&self, method: &str, path: &str, body: Value) -> Result<()> {
        let content_type = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, content_type);
        let request = request.body(body.to_string().into_bytes())?;
        let answer = self.0.request_text(request).await;
        (answer.map(drop)).with_context(|| format!("{method} {path} failed"))
    }
}

/// Does a few of the jobs at a time.
pub(super) async fn for_each<F: Future<Output = Result<()>>>(
    numbers: std::ops::Range<usize>,
    job: impl FnMut(usize) -> F,
) -> Result<()> {
    let jobs = stream::iter(numbers).map(job);
    jobs.buffer_unordered(SIDE_BY_SIDE).try_collect().await
}

/// The collection that has the `nth` ConfigMap or Secret.
pub(super) fn configs_of(nth: usize) -> &'static str {
    match nth % 2 {
        0 => "/api/v1/namespaces/bench/configmaps",
        _ => "/api/v1/namespaces/bench/secrets",
    }
}

pub(super) fn config_path(nth: usize) -> String {
    format!("{}/config-{nth}", configs_of(nth))
}

pub(super) fn pod(nth: usize, node: &str, configs: &[usize]) -> Value {
    let source = |config: &usize| {
        let kind = ["configMapRef", "secretRef"][config % 2];
        json!({kind: {"name": format!("config-{config}")}})
    };
    let container = json!({
        "name": "main", "image": format!("registry.example/shop/app-{nth}:1.4.2"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "envFrom": configs.iter().map(source).collect::<Vec<_>>(),
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
    });
    json!({"metadata": metadata("pod", nth), "spec": {"nodeName": node, "containers": [container]}})
}

/// It has no selector, so that its EndpointSlice is left to the benchmark.
fn service(nth: usize) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
    json!({"metadata": metadata("service", nth), "spec": {"ports": ports}})
}

fn slice(nth: usize) -> Value {
    let mut metadata = metadata("slice", nth);
    metadata["labels"]["kubernetes.io/service-name"] = json!(format!("service-{nth}"));
    json!({
        "metadata": metadata, "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}],
        "endpoints": [endpoint(nth, 0), endpoint(nth, 1)],
    })
}

fn endpoint(service: usize, replica: u64) -> Value {
    let mut random = fastrand::Rng::with_seed((service as u64) << 32 ^ replica);
    let uid = format!("{:032x}", random.u128(..));
    let pod = format!("app-{service}-{:08x}", random.u32(..));
    json!({
        "addresses": [format!("10.244.{}.{}", random.u8(..), random.u8(1..))],
        "conditions": {"ready": true, "serving": true, "terminating": false},
        "nodeName": format!("elsewhere-{}", random.u8(..)),
        "targetRef": {"kind": "Pod", "namespace": NAME, "name": pod, "uid": uid},
    })
}

fn metadata(kind: &str, nth: usize) -> Value {
    json!({
        "name": format!("{kind}-{nth}"),
        "labels": {"app.kubernetes.io/name": format!("app-{nth}"), "app.kubernetes.io/part-of": "shop"},
    })
}
