//! The add-ons on this node that must read through the hub, and the label that brings it a DNS server.

use std::time::Duration;

use holdfast_proto::names::HUB_LABEL;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

/// By their `k8s-app` label.
const ADD_ONS: [&str; 6] = [
    "kube-proxy",
    "kube-dns",
    "calico-node",
    "canal",
    "cilium",
    "flannel",
];
const POLL: Duration = Duration::from_millis(500);

pub(super) struct AddOns {
    pub client: Client,
    pub node: String,
}

impl AddOns {
    pub async fn set_label(&self, has_hub: bool) -> Result<(), kube::Error> {
        let patch =
            Patch::Merge(json!({"metadata": {"labels": {HUB_LABEL: has_hub.then_some("true")}}}));
        let nodes = Api::<Node>::all(self.client.clone());
        nodes
            .patch(&self.node, &PatchParams::default(), &patch)
            .await
            .map(drop)
    }

    /// Those that a controller would replace.
    pub async fn find(&self) -> Result<Vec<Pod>, kube::Error> {
        let wanted = ListParams::default()
            .fields(&format!("spec.nodeName={}", self.node))
            .labels(&format!("k8s-app in ({})", ADD_ONS.join(",")));
        let mut pods = Api::<Pod>::all(self.client.clone())
            .list(&wanted)
            .await?
            .items;
        let is_replaced = |pod: &Pod| {
            (pod.owner_references().iter())
                .any(|it| ["DaemonSet", "ReplicaSet"].contains(&&*it.kind))
        };
        pods.retain(|pod| is_replaced(pod) && pod.metadata.deletion_timestamp.is_none());
        Ok(pods)
    }

    /// A container learns the API server's address as it starts. One pod goes at a time, since
    /// all of the cluster's DNS servers may be here.
    pub async fn replace(&self, pod: &Pod) -> Result<(), kube::Error> {
        let pods =
            Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let only_this = DeleteParams::default().preconditions(Preconditions {
            uid: pod.uid(),
            resource_version: None,
        });
        let name = pod.name_any();
        let mut outcome = pods.delete(&name, &only_this).await.map(drop);
        while outcome.is_ok() {
            tokio::time::sleep(POLL).await;
            outcome = pods.get_metadata(&name).await.map(drop);
        }
        // A node may not ask about a pod that has gone.
        outcome.or_else(|error| match error {
            kube::Error::Api(status) if [403, 404, 409].contains(&status.code) => Ok(()),
            other => Err(other),
        })
    }
}
