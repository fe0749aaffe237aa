//! The controller's writes to nodes' leases.

use std::time::Duration;

use holdfast_core::Moment;
use holdfast_proto::names::{CLOUD_DELEGATE, DELEGATED_BY, DELEGATED_RENEW_TIME, LEASE_NAMESPACE};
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

/// The stock controller counts a renewal only if its time is the latest yet. So this one follows
/// the node's clock, however wrong, and stays a little behind it for the node's own next renewal.
fn renewal(node: &str, lease: &KnownLease, now: Moment) -> Option<Request> {
    let step = now
        .since(lease.seen)
        .mul_f64(0.999)
        .max(Duration::from_millis(1));
    let previous = lease.view.renew_time.unwrap_or_else(Timestamp::now);
    let time = format!("{:.6}", previous.checked_add(step).ok()?);
    let body = json!({
        "metadata": {"annotations": {DELEGATED_BY: CLOUD_DELEGATE, DELEGATED_RENEW_TIME: time}},
        "spec": {"renewTime": time},
    });
    Some(patch(node, lease, body))
}

/// Removes the delegate annotations, which a kubelet without a hub would carry along for ever.
pub fn cleaning(node: &str, lease: &KnownLease) -> Request {
    let annotations = json!({DELEGATED_BY: null, DELEGATED_RENEW_TIME: null});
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
