//! The controller's writes to nodes' leases.

use holdfast_core::Moment;
use holdfast_core::policy::renew_time_step;
use holdfast_proto::names::{
    ALIVE_PEERS, CLOUD_DELEGATE, DELEGATED_BY, DELEGATED_RENEW_TIME, HEARS, LEASE_NAMESPACE,
    NO_HUB_SEEN, NO_WITNESS, UNSTARTED_PODS,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Request, Verb};
use crate::model::{KnownLease, Model};

/// The renewals of last resort that are due.
pub fn renewals(model: &mut Model, now: Moment) -> Vec<Request> {
    let due = model.judge.poll_renewals(now);
    let renew = |node: &String| renewal(node, model.leases.get(node)?, now);
    due.iter().filter_map(renew).collect()
}

fn renewal(node: &str, lease: &KnownLease, now: Moment) -> Option<Request> {
    let (previous, seen) = lease.latest;
    let (previous, step) = (
        previous.unwrap_or_else(Timestamp::now),
        renew_time_step(now.since(seen)),
    );
    let time = format!("{:.6}", previous.checked_add(step).ok()?);
    let body = json!({
        "metadata": {"annotations": {DELEGATED_BY: CLOUD_DELEGATE, DELEGATED_RENEW_TIME: time}},
        "spec": {"renewTime": time},
    });
    Some(patch(node, lease, body))
}

/// Removes the delegate annotations, which a kubelet without a hub would carry along for ever.
pub fn cleaning(node: &str, lease: &KnownLease) -> Request {
    let annotations = json!({DELEGATED_BY: null, DELEGATED_RENEW_TIME: null, UNSTARTED_PODS: null});
    patch(
        node,
        lease,
        json!({"metadata": {"annotations": annotations}}),
    )
}

/// Leaves the annotation that only a hub removes.
pub fn probing(node: &str, lease: &KnownLease) -> Request {
    let body = json!({"metadata": {"annotations": {NO_WITNESS: NO_HUB_SEEN}}});
    patch(node, lease, body)
}

/// Removes that annotation, and any that a hub left behind.
pub fn ending_probe(node: &str, lease: &KnownLease) -> Request {
    let annotations = json!({NO_WITNESS: null, HEARS: null, ALIVE_PEERS: null});
    patch(
        node,
        lease,
        json!({"metadata": {"annotations": annotations}}),
    )
}

fn patch(node: &str, lease: &KnownLease, body: Value) -> Request {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases/{node}");
    Request::new(Verb::MergePatch, path, &lease.view.version, body)
}
