//! What a peer sees under `siteAccess: node`. Only named fields pass, so a new one stays private.

use holdfast_wire::json::{items, text};
use holdfast_wire::table::Kind;
use serde_json::{Map, Value};

const METADATA: &[&str] = &[
    "name",
    "namespace",
    "generateName",
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "labels",
    "ownerReferences",
];
/// Others may hold the whole manifest.
const ANNOTATIONS: &[&str] = &[
    "kubernetes.io/config.hash",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "kubectl.kubernetes.io/default-container",
];
const SPEC: &[&str] = &[
    "nodeName",
    "nodeSelector",
    "restartPolicy",
    "schedulerName",
    "serviceAccountName",
    "hostNetwork",
    "priority",
    "priorityClassName",
    "readinessGates",
    "tolerations",
];
const CONTAINER: &[&str] = &["name", "image", "ports", "resources", "restartPolicy"];
/// Other events may quote a command, or what it has printed.
const HARMLESS_REASONS: &[&str] = &[
    "BackOff",
    "Created",
    "Killing",
    "Pulled",
    "Pulling",
    "SandboxChanged",
    "Started",
];
const WITHHELD: &str = "(shown on its own node)";

pub(super) fn redact(kind: Kind, object: &mut Value) {
    match kind {
        Kind::Pod => *object = pod(object),
        Kind::Event => {
            let is_harmless = object["involvedObject"]["kind"] == "Node"
                || HARMLESS_REASONS.contains(&text(&object["reason"]));
            if let Some(message) = object.get_mut("message").filter(|_| !is_harmless) {
                *message = WITHHELD.into();
            }
        }
        Kind::Node | Kind::Service | Kind::EndpointSlice => {}
    }
}

fn pod(pod: &Value) -> Value {
    let (mut metadata, mut spec) = (only(METADATA, &pod["metadata"]), only(SPEC, &pod["spec"]));
    let annotations = only(ANNOTATIONS, &pod["metadata"]["annotations"]);
    metadata.extend((!annotations.is_empty()).then(|| ("annotations".into(), annotations.into())));
    for list in ["containers", "initContainers"] {
        let containers = items(&pod["spec"][list]).map(|container| only(CONTAINER, container));
        spec.extend(
            pod["spec"]
                .get(list)
                .map(|_| (list.into(), containers.collect())),
        );
    }
    let mut shown = only(&["kind", "apiVersion", "status"], pod);
    shown.values_mut().for_each(remove_messages);
    shown.extend([
        ("metadata".into(), metadata.into()),
        ("spec".into(), spec.into()),
    ]);
    shown.into()
}

fn only(names: &[&str], object: &Value) -> Map<String, Value> {
    let field = |name: &&str| Some(((*name).to_owned(), object.get(name)?.clone()));
    names.iter().filter_map(field).collect()
}

/// A termination message is the end of the log, and a failed start quotes the command.
fn remove_messages(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("message");
            fields.values_mut().for_each(remove_messages);
        }
        Value::Array(elements) => elements.iter_mut().for_each(remove_messages),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_environment_argument_or_output_passes() {
        let container = json!({
            "name": "till", "image": "till:1", "command": ["hush"], "args": ["hush"], "futureField": "hush",
            "env": [{"name": "A", "value": "hush"}], "livenessProbe": {"exec": {"command": ["hush"]}},
        });
        let mut pod = json!({
            "metadata": {"name": "till", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hush"}},
            "spec": {"containers": [container], "initContainers": [container], "ephemeralContainers": [container]},
            "status": {"containerStatuses": [{"lastState": {"terminated": {"exitCode": 3, "message": "hush"}}}]},
        });
        redact(Kind::Pod, &mut pod);
        let container = json!({"name": "till", "image": "till:1"});
        let expected = json!({
            "metadata": {"name": "till"},
            "spec": {"containers": [container], "initContainers": [container]},
            "status": {"containerStatuses": [{"lastState": {"terminated": {"exitCode": 3}}}]},
        });
        assert_eq!(pod, expected);

        for (reason, shown) in [("Unhealthy", WITHHELD), ("", WITHHELD), ("BackOff", "said")] {
            let mut event = json!({"reason": reason, "message": "said"});
            redact(Kind::Event, &mut event);
            assert_eq!(event["message"], shown);
        }
    }
}
