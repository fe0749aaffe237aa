//! Reduces API objects to what drills reason about.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_proto::names::{
    AUTONOMY, DELEGATED_BY, DELEGATED_RENEW_TIME, HEARS, HUB_LABEL, POOL_ANNOTATION,
};
use holdfast_proto::node_pool::{MeshState, NodePool};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use serde_json::Value;

use crate::SITE_LABEL;
use crate::drill::history::{HubState, LeaseState, NodeState, PodState, PoolState, Purpose};
use crate::drill::names::{NEVER_READY_APP, Names, WORKLOAD_APP};

const EXCLUDE_DISRUPTION: &str = "node.kubernetes.io/exclude-disruption";

fn marks(object: &impl ResourceExt) -> BTreeSet<String> {
    let keys = object.labels().keys().chain(object.annotations().keys());
    keys.chain(object.finalizers())
        .filter(|key| key.contains("holdfast.dev/") || *key == EXCLUDE_DISRUPTION)
        .filter(|key| {
            ![AUTONOMY, POOL_ANNOTATION, HEARS, HUB_LABEL, SITE_LABEL].contains(&key.as_str())
        })
        .cloned()
        .collect()
}

pub(super) fn node(node: &Node) -> NodeState {
    let status = node.status.iter();
    let mut conditions = status
        .clone()
        .flat_map(|status| &status.conditions)
        .flatten();
    let ready = conditions.find(|condition| condition.type_ == "Ready");
    let mut addresses = status.flat_map(|status| &status.addresses).flatten();
    let internal = addresses.find(|address| address.type_ == "InternalIP");
    let taints = node.spec.iter().flat_map(|spec| &spec.taints).flatten();
    NodeState {
        ready: ready.is_some_and(|ready| ready.status == "True"),
        reason: ready
            .and_then(|ready| ready.reason.clone())
            .unwrap_or_default(),
        address: internal
            .map(|internal| internal.address.clone())
            .unwrap_or_default(),
        taints: taints.map(|taint| taint.key.clone()).collect(),
        marks: marks(node),
    }
}

pub(super) fn lease(lease: &Lease, origin: Timestamp, names: &Names) -> LeaseState {
    let renewed = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.renew_time.as_ref())
        .map(|time| time.0);
    let annotations = lease.annotations();
    let delegated = annotations
        .get(DELEGATED_RENEW_TIME)
        .and_then(|time| time.parse().ok());
    let delegate = annotations
        .get(DELEGATED_BY)
        .filter(|_| delegated == renewed);
    LeaseState {
        renewed: renewed.map_or(0.0, |time| time.duration_since(origin).as_secs_f64()),
        delegate: delegate.map(|name| names.in_drill(name)),
        marks: marks(lease),
    }
}

pub(super) fn pod(pod: &Pod, names: &Names) -> PodState {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    let tolerations = pod.spec.iter().flat_map(|spec| &spec.tolerations).flatten();
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
    PodState {
        node: names.in_drill(node.unwrap_or_default()),
        purpose: match pod.labels().get("app").map(String::as_str) {
            Some(WORKLOAD_APP) => Purpose::Workload,
            Some(NEVER_READY_APP) => Purpose::NeverReady,
            _ => Purpose::Other,
        },
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        deleting: pod.metadata.deletion_timestamp.is_some(),
        tolerations: tolerations
            .map(|toleration| {
                let key = toleration.key.as_deref().unwrap_or("*");
                toleration
                    .toleration_seconds
                    .map_or(key.to_owned(), |seconds| format!("{key} for {seconds}s"))
            })
            .collect(),
        marks: marks(pod),
    }
}

pub(super) fn slice(slice: &EndpointSlice, names: &Names) -> BTreeMap<String, String> {
    let ready = slice.endpoints.iter().filter(|endpoint| {
        endpoint
            .conditions
            .as_ref()
            .and_then(|conditions| conditions.ready)
            != Some(false)
    });
    ready
        .filter_map(|endpoint| {
            let pod = endpoint.target_ref.as_ref()?.name.clone()?;
            Some((pod, names.in_drill(endpoint.node_name.as_ref()?)))
        })
        .collect()
}

pub(super) fn pool(pool: &NodePool, names: &Names) -> PoolState {
    let members = pool.status.iter().flat_map(|status| &status.nodes);
    let voters = members.clone().filter(|member| member.voter);
    PoolState {
        relays: pool.spec.relay == Some(true),
        epoch: pool.status.as_ref().map_or(0, |status| status.epoch),
        addresses: members
            .map(|member| (names.in_drill(&member.name), member.addresses.clone()))
            .collect(),
        is_forming: (pool.status.iter().flat_map(|status| &status.mesh))
            .any(|mesh| mesh.state != MeshState::Whole),
        voters: voters.map(|member| names.in_drill(&member.name)).collect(),
    }
}

pub(super) fn hub(status: &Value, names: &Names) -> HubState {
    let pool = &status["pool"];
    HubState {
        pool: names.in_drill(pool["name"].as_str().unwrap_or_default()),
        epoch: pool["epoch"].as_i64().unwrap_or_default(),
        leader: pool["leader"].as_str().map(|leader| names.in_drill(leader)),
    }
}
