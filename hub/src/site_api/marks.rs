//! Shows on an object that nobody vouches for its status any more.

use holdfast_wire::table::Kind;
use serde_json::{Value, json};

use super::status_patch;

/// Why a node's last word may be out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// It may be well.
    Unheard,
    KubeletSilent,
    Dead,
}

pub(super) fn mark(kind: Kind, object: &mut Value, doubt: Doubt) {
    let (reason, message) = match doubt {
        Doubt::Unheard => ("NodeUnheard", "The node has not been heard from."),
        Doubt::KubeletSilent => (
            "KubeletSilent",
            "The node's kubelet has stopped renewing its lease.",
        ),
        Doubt::Dead => ("NodeDead", "The node's pool finds it dead."),
    };
    let ready =
        |status| json!({"type": "Ready", "status": status, "reason": reason, "message": message});
    let change = match kind {
        // kubectl calls a node NotReady whatever else the condition says, and Unknown without it.
        Kind::Node if doubt == Doubt::Unheard => {
            json!({"conditions": [{"type": "Ready", "$patch": "delete"}]})
        }
        Kind::Node => json!({"conditions": [ready("Unknown")]}),
        Kind::Pod if !has_ended(object) => {
            forget_containers(object);
            json!({"phase": "Unknown", "reason": null, "message": message, "conditions": [ready("False")]})
        }
        _ => return,
    };
    status_patch::apply(object, &json!({"status": change}));
}

fn has_ended(pod: &Value) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
}

fn forget_containers(pod: &mut Value) {
    if let Some(status) = pod.get_mut("status").and_then(Value::as_object_mut) {
        status.remove("initContainerStatuses");
        let containers = status
            .get_mut("containerStatuses")
            .and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            json_patch::merge(
                container,
                &json!({"ready": false, "started": null, "state": null}),
            );
        }
    }
}
