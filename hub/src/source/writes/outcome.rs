//! What a patch or an update would make of an object.
//!
//! Where the API server's rules are not known here, the outcome differs from the object, so that
//! no change passes for none.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::write::{APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH};

/// A condition that is set again has new times, and says nothing new.
const CONDITION_TIMES: [&str; 4] = [
    "lastHeartbeatTime",
    "lastProbeTime",
    "lastTransitionTime",
    "lastUpdateTime",
];
const SET_BY_THE_SERVER: [&str; 6] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "namespace",
    "resourceVersion",
    "uid",
];
const CALICO_ANNOTATIONS: &[&str] = &[
    "/metadata/annotations/cni.projectcalico.org~1containerID",
    "/metadata/annotations/cni.projectcalico.org~1podIP",
    "/metadata/annotations/cni.projectcalico.org~1podIPs",
];
/// By resource, the fields that a network plugin writes anew at each boot, and nobody else writes.
const OF_EACH_BOOT: [(&str, &[&str]); 2] = [
    ("pods", CALICO_ANNOTATIONS),
    (
        "ciliumnodes",
        &["/spec/bootid", "/spec/health/ipv4", "/spec/health/ipv6"],
    ),
];

/// How an outcome differs from the object.
#[derive(Debug, PartialEq)]
pub(super) enum Difference {
    None,
    /// Only in fields of each boot, which this merge patch sets.
    OfThisBoot(Value),
    Other,
}

/// `media_type` is that of a patch, or else `body` replaces the object.
pub(super) fn outcome(object: &Value, media_type: &str, body: &Value) -> Option<Value> {
    let mut outcome = object.clone();
    match media_type {
        MERGE_PATCH => json_patch::merge(&mut outcome, body),
        STRATEGIC_PATCH | APPLY_PATCH => merge_strategically(&mut outcome, body),
        JSON_PATCH => {
            let patch: json_patch::Patch = serde_json::from_value(body.clone()).ok()?;
            json_patch::patch(&mut outcome, &patch).ok()?;
        }
        _ => {
            let mut kept = json!({"metadata": {}, "status": object["status"]});
            for field in SET_BY_THE_SERVER {
                kept["metadata"][field] = object["metadata"][field].clone();
            }
            json_patch::merge(
                &mut kept,
                &without_noise(body.as_object().map(|_| body)?, &[]),
            );
            if body.get("status").is_some() {
                kept["status"] = body["status"].clone();
            }
            outcome = kept;
        }
    }
    Some(outcome)
}

/// Conditions merge by type. Any other list replaces the object's, which is no change only if the
/// two are the same.
fn merge_strategically(object: &mut Value, patch: &Value) {
    let (Some(own), Some(changes)) = (object.as_object_mut(), patch.as_object()) else {
        return *object = patch.clone();
    };
    for (key, change) in changes
        .iter()
        .filter(|(key, _)| !key.starts_with("$setElementOrder/"))
    {
        match (own.entry(key).or_insert(Value::Null), change) {
            (Value::Array(conditions), Value::Array(changes)) if key == "conditions" => {
                for change in changes {
                    match conditions
                        .iter_mut()
                        .find(|it| it["type"] == change["type"])
                    {
                        Some(condition) => merge_strategically(condition, change),
                        None => conditions.push(change.clone()),
                    }
                }
            }
            (field, _) => merge_strategically(field, change),
        }
    }
}

pub(super) fn difference(plural: &str, object: &Value, outcome: &Value) -> Difference {
    let [before, mut after] = [object, outcome].map(comparable);
    if before == after {
        return Difference::None;
    }
    let fields = OF_EACH_BOOT.iter().filter(|(of, _)| *of == plural);
    // The UID keeps it from a later object of the same name.
    let mut patch = json!({"metadata": {"uid": object["metadata"]["uid"]}});
    for pointer in fields.flat_map(|(_, fields)| *fields) {
        let set = |value: Option<&Value>| {
            let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
            keys.fold(
                json!(value),
                |value, key| json!({key.replace("~1", "/"): value}),
            )
        };
        if before.pointer(pointer) != after.pointer(pointer) {
            merge_strategically(&mut patch, &set(after.pointer(pointer)));
            json_patch::merge(&mut after, &set(before.pointer(pointer)));
        }
    }
    match before == after {
        true => Difference::OfThisBoot(patch),
        false => Difference::Other,
    }
}

/// Whether a body holds the present time, so that the next like it will differ.
pub(super) fn tells_the_time(body: &Value, now: Timestamp) -> bool {
    fn holds(value: &Value, now: Timestamp) -> bool {
        match value {
            Value::String(text) => (text.parse())
                .is_ok_and(|time| now.duration_since(time).abs() < SignedDuration::from_secs(30)),
            Value::Array(items) => items.iter().any(|item| holds(item, now)),
            Value::Object(fields) => fields
                .iter()
                .any(|(key, it)| key != "creationTimestamp" && holds(it, now)),
            _ => false,
        }
    }
    holds(&comparable(body), now)
}

fn comparable(object: &Value) -> Value {
    let mut object = without_noise(object, &[]);
    if let Some(fields) = object.as_object_mut() {
        fields
            .retain(|key, value| !["kind", "apiVersion"].contains(&&**key) && *value != json!({}));
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}

/// Without nulls, the times of conditions, and the `ignored` fields.
fn without_noise(value: &Value, ignored: &[&str]) -> Value {
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| without_noise(item, ignored))
            .collect(),
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(key, it)| !it.is_null() && !ignored.contains(&key.as_str()));
            let within = |key: &str| {
                if key == "conditions" {
                    &CONDITION_TIMES[..]
                } else {
                    &[]
                }
            };
            Map::from_iter(kept.map(|(key, it)| (key.clone(), without_noise(it, within(key)))))
                .into()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node() -> Value {
        json!({
            "kind": "Node",
            "metadata": {"name": "a", "uid": "u", "resourceVersion": "7", "annotations": {"x": "1"}},
            "spec": {"taints": [{"key": "a"}, {"key": "b"}], "bootid": "old"},
            "status": {"conditions": [
                {"type": "Ready", "status": "True"},
                {"type": "NetworkUnavailable", "status": "False", "lastHeartbeatTime": "2020-01-01T00:00:00Z"},
            ]},
        })
    }

    fn judge(plural: &str, media_type: &str, body: Value) -> Difference {
        outcome(&node(), media_type, &body)
            .map_or(Difference::Other, |it| difference(plural, &node(), &it))
    }

    fn with(patch: Value) -> Value {
        let mut node = node();
        json_patch::merge(&mut node, &patch);
        node
    }

    #[test]
    fn only_what_changes_nothing_passes_for_that() {
        let condition = |status| {
            json!({"status": {
                "$setElementOrder/conditions": [{"type": "NetworkUnavailable"}],
                "conditions": [{"type": "NetworkUnavailable", "status": status, "lastHeartbeatTime": "2026-01-01T00:00:00Z"}],
            }})
        };
        let (put, annotations) = (
            "application/json",
            |it| json!({"metadata": {"annotations": it}}),
        );
        for (media_type, body, is_harmless) in [
            (STRATEGIC_PATCH, condition("False"), true),
            (STRATEGIC_PATCH, condition("True"), false),
            (MERGE_PATCH, condition("False"), false),
            (
                STRATEGIC_PATCH,
                json!({"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}}),
                false,
            ),
            (
                STRATEGIC_PATCH,
                json!({"spec": {"taints": [{"key": "a"}]}}),
                false,
            ),
            (
                STRATEGIC_PATCH,
                json!({"spec": {"$retainKeys": ["taints"]}}),
                false,
            ),
            (STRATEGIC_PATCH, json!([]), false),
            (
                MERGE_PATCH,
                annotations(json!({"x": "1", "absent": null})),
                true,
            ),
            (MERGE_PATCH, annotations(json!({"x": null})), false),
            (
                MERGE_PATCH,
                annotations(json!({"lastHeartbeatTime": "now"})),
                false,
            ),
            (
                MERGE_PATCH,
                json!({"metadata": {"resourceVersion": "6"}}),
                false,
            ),
            (
                JSON_PATCH,
                json!([{"op": "replace", "path": "/metadata/annotations/x", "value": "1"}]),
                true,
            ),
            (
                JSON_PATCH,
                json!([{"op": "test", "path": "/metadata/uid", "value": "other"}]),
                false,
            ),
            (
                JSON_PATCH,
                json!([{"op": "add", "path": "/spec/taints/-", "value": {"key": "a"}}]),
                false,
            ),
            (put, node(), true),
            (
                put,
                with(json!({"metadata": {"uid": null, "resourceVersion": null}, "status": null})),
                true,
            ),
            (
                put,
                with(json!({"metadata": {"resourceVersion": "6"}})),
                false,
            ),
            (put, with(json!({"metadata": {"annotations": null}})), false),
            (put, with(json!({"status": {"conditions": null}})), false),
            (put, json!("text"), false),
        ] {
            assert_eq!(
                judge("nodes", media_type, body.clone()) == Difference::None,
                is_harmless,
                "{body}"
            );
        }
    }

    #[test]
    fn the_fields_of_a_boot_become_a_patch_only_when_nothing_else_changes() {
        let rebooted = with(json!({"spec": {"bootid": "new"}}));
        let patch = json!({"metadata": {"uid": "u"}, "spec": {"bootid": "new"}});
        assert_eq!(
            judge("ciliumnodes", "", rebooted.clone()),
            Difference::OfThisBoot(patch)
        );
        assert_eq!(judge("nodes", "", rebooted), Difference::Other);
        let more = with(json!({"spec": {"bootid": "new", "taints": null}}));
        assert_eq!(judge("ciliumnodes", "", more), Difference::Other);
        let address = json!({"metadata": {"uid": "u", "annotations": {"cni.projectcalico.org/podIP": "10.0.0.1/32"}}});
        assert_eq!(
            judge("pods", STRATEGIC_PATCH, address.clone()),
            Difference::OfThisBoot(address)
        );
    }

    #[test]
    fn a_body_tells_the_time_only_outside_its_conditions() {
        let now: Timestamp = "2026-01-01T00:00:10Z".parse().unwrap();
        let time = "2026-01-01T00:00:09Z";
        assert!(tells_the_time(&json!({"data": {"startedAt": time}}), now));
        assert!(!tells_the_time(
            &json!({"status": {"conditions": [{"lastProbeTime": time}]}}),
            now
        ));
        assert!(!tells_the_time(&node(), now));
    }
}
