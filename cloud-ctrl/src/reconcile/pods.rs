//! The controller's writes to pods.

use holdfast_core::policy::{Covers, Tolerations};
use holdfast_proto::names::LIFTED_TOLERATIONS;
use serde_json::{Value, json};

use super::{Request, Verb, pod_path};
use crate::clock::time_of_day;
use crate::view::node::{NOT_READY_TAINT, UNREACHABLE_TAINT};
use crate::view::pod::PodView;
use crate::view::record;

/// Changes the tolerations and their record in one write.
pub fn tolerations(key: &str, pod: &PodView, next: &Tolerations) -> Request {
    let mut operations = Vec::new();
    let mut set = |path: &str, value: Option<Value>| {
        operations.push(match value {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        });
    };
    if !pod.has_tolerations {
        set("/spec/tolerations", Some(json!([])));
    }
    if !pod.has_annotations {
        set("/metadata/annotations", Some(json!({})));
    }
    let old = &pod.state.tolerations.entries;
    for ((old, new), position) in old.iter().zip(&next.entries).zip(&pod.positions) {
        if old != new {
            let path = format!("/spec/tolerations/{position}/tolerationSeconds");
            set(&path, new.seconds.map(Value::from));
        }
    }
    for added in next.entries.iter().skip(old.len()) {
        let taint = match added.covers {
            Covers::NotReady => NOT_READY_TAINT,
            Covers::Unreachable => UNREACHABLE_TAINT,
            Covers::Both => "",
        };
        let toleration = json!({"key": taint, "operator": "Exists", "effect": "NoExecute"});
        set("/spec/tolerations/-", Some(toleration));
    }
    let annotation = format!(
        "/metadata/annotations/{}",
        LIFTED_TOLERATIONS.replace('/', "~1")
    );
    let stored = (!next.lifted.is_empty()).then(|| record::encode_pod(&next.lifted));
    set(&annotation, stored.map(Value::from));
    Request::new(
        Verb::JsonPatch,
        pod_path(key),
        &pod.version,
        operations.into(),
    )
}

/// Changes the status alone, as the stock controller does, so that the override can be told from a
/// kubelet's report.
pub fn readiness(key: &str, pod: &PodView, ready: bool) -> Request {
    let status = if ready { "True" } else { "False" };
    let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": time_of_day()});
    let body = json!({"status": {"conditions": [condition]}});
    Request::new(Verb::StrategicPatch, pod_path(key), &pod.version, body).on("/status")
}
