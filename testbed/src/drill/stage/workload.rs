//! The Deployment and the Service whose fate a drill follows.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{STEP_TIMEOUT, Stage};
use crate::drill::check::state;
use crate::drill::history::{Event, Purpose};
use crate::drill::names::{NEVER_READY_APP, WORKLOAD_APP};
use crate::drill::world::World;
use crate::{SITE_LABEL, wait};

const IMAGE: &str = "holdfast.local/busybox:1";
const PORT: u16 = 8080;

impl Stage<'_> {
    /// Returns the number of replicas, once all of them serve.
    pub(super) async fn deploy_workload(&self) -> Result<usize> {
        let namespace = self.names.namespace();
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        )
        .await?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &namespace);
        wait::until("the namespace's ServiceAccount", STEP_TIMEOUT, || async {
            Ok(accounts.get_opt("default").await?)
        })
        .await?;

        let replicas =
            self.drill.nodes.len() * usize::from(self.drill.workload.pods_per_node.get());
        let labels = json!({"app": WORKLOAD_APP});
        let mut pod = self.pod_spec();
        // A tainted node does not count, so that an evicted pod finds a place.
        pod["topologySpreadConstraints"] = json!([{
            "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "labelSelector": {"matchLabels": labels},
            "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
        }]);
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": WORKLOAD_APP},
            "spec": {
                "replicas": replicas, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        });
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": WORKLOAD_APP},
            "spec": {"selector": labels, "ports": [{"port": 80, "targetPort": PORT}]},
        });
        for manifest in [&service, &deployment]
            .into_iter()
            .chain(&self.drill.workload.manifests)
        {
            self.apply(manifest).await?;
        }
        let serving = |world: &World| match state::serving_replicas(world).count() {
            serving if serving == replicas => Ok(()),
            serving => Err(format!("{serving} of {replicas} replicas serve")),
        };
        self.recorder.until(STEP_TIMEOUT, serving).await?;
        Ok(replicas)
    }

    fn pod_spec(&self) -> Value {
        let tolerations = self
            .drill
            .workload
            .toleration_seconds
            .iter()
            .flat_map(|seconds| {
                ["not-ready", "unreachable"].map(|taint| {
                    json!({
                        "key": format!("node.kubernetes.io/{taint}"), "operator": "Exists",
                        "effect": "NoExecute", "tolerationSeconds": seconds,
                    })
                })
            });
        json!({
            "nodeSelector": {SITE_LABEL: self.names.site()},
            "terminationGracePeriodSeconds": 1,
            "tolerations": tolerations.collect::<Vec<_>>(),
            "containers": [{"name": "web", "image": IMAGE, "command": ["httpd", "-f", "-p", PORT.to_string()]}],
        })
    }

    /// Its containers are ready, as are those of a pod that the node controller marked unready.
    pub(super) async fn add_unready_pod(&self, node: &str) -> Result<()> {
        let name = format!("{NEVER_READY_APP}-{node}");
        let mut spec = self.pod_spec();
        spec["nodeName"] = json!(self.names.on_cluster(node));
        spec["readinessGates"] = json!([{"conditionType": "example.com/never"}]);
        let metadata = json!({"name": name, "labels": {"app": NEVER_READY_APP}});
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .await?;
        let running = || async {
            Ok(self
                .pods()
                .get(&name)
                .await?
                .status
                .and_then(|status| status.pod_ip))
        };
        wait::until(&format!("pod {name} to run"), STEP_TIMEOUT, running)
            .await
            .map(drop)
    }

    /// Deletes the replicas that crowd a node, so that each node has something to lose again.
    pub(super) async fn rebalance(&self) -> Result<()> {
        self.recorder
            .until(STEP_TIMEOUT, state::workload_whole)
            .await?;
        let surplus = self.recorder.look(surplus_replicas);
        for pod in surplus {
            self.recorder.record(Event::Retired(pod.clone()));
            self.pods().delete(&pod, &DeleteParams::default()).await?;
        }
        self.catch_up().await?;
        self.recorder
            .until(STEP_TIMEOUT, state::workload_whole)
            .await
    }
}

fn surplus_replicas(world: &World) -> Vec<String> {
    let share = (world.replicas.unwrap_or_default() / world.hosts.len().max(1)).max(1);
    let mut counts = BTreeMap::<&str, usize>::new();
    let replicas = world
        .pods
        .iter()
        .filter(|(_, pod)| pod.purpose == Purpose::Workload && !pod.deleting);
    let surplus = replicas.filter(|(_, pod)| {
        let count = counts.entry(&pod.node).or_default();
        *count += 1;
        *count > share
    });
    surplus.map(|(name, _)| name.clone()).collect()
}
