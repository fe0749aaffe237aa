//! The reads that go on from the cache after an outage, until the link has held.
//!
//! They are those that could stop a pod, keep it from starting after a reboot, or take it out of
//! its Service. The Node is not among them: the kubelet must see it to report that it is back.

use holdfast_wire::request::{ApiRequest, Resource};

use crate::request::Request;

/// What the kubelet runs pods from.
const OF_PODS: [(&str, &str); 8] = [
    ("v1", "pods"),
    ("v1", "configmaps"),
    ("v1", "secrets"),
    ("v1", "serviceaccounts"),
    ("v1", "persistentvolumeclaims"),
    ("v1", "persistentvolumes"),
    ("storage.k8s.io/v1", "volumeattachments"),
    ("node.k8s.io/v1", "runtimeclasses"),
];

/// What kube-proxy, DNS and their like route by.
const OF_ROUTES: [(&str, &str); 3] = [
    ("v1", "services"),
    ("v1", "endpoints"),
    ("discovery.k8s.io/v1", "endpointslices"),
];

/// Whether the node's reads of `resource` wait for the gate.
pub(super) fn covers_for_node(resource: &Resource) -> bool {
    is_among(resource, &OF_PODS) || is_among(resource, &OF_ROUTES)
}

/// Whether anybody's lists and watches of `resource` do.
pub(super) fn covers_for_all(resource: &Resource) -> bool {
    is_among(resource, &OF_ROUTES)
}

/// Whether `request` waits for the gate, if the cache can answer it.
pub(super) fn covers(request: &Request) -> bool {
    match &request.asks {
        asks if request.caller.is_node() => asks.resource_read().is_some_and(covers_for_node),
        ApiRequest::List(scope, _) | ApiRequest::Watch(scope, _) => covers_for_all(&scope.resource),
        _ => false,
    }
}

fn is_among(resource: &Resource, names: &[(&str, &str)]) -> bool {
    (names.iter()).any(|(api_version, plural)| resource.is(api_version, plural))
}
