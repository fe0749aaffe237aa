//! Applies a strategic merge patch, as far as the status of a pod or a node needs.

use serde_json::{Map, Value};

const ORDER: &str = "$setElementOrder/";

pub(super) fn apply(base: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return patch.clone_into(base);
    };
    let mut fields = match base.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (name, change) in changes.iter().filter(|(name, _)| !name.starts_with('$')) {
        let key = merge_key(name, changes);
        match change {
            Value::Null => drop(fields.remove(name)),
            Value::Array(elements) => {
                let old = fields.remove(name).unwrap_or_default();
                fields.insert(name.clone(), merged(old, elements, key).into());
            }
            _ => apply(fields.entry(name).or_insert(Value::Null), change),
        }
    }
    for (directive, order) in changes {
        let list = (directive.strip_prefix(ORDER))
            .and_then(|name| Some((merge_key(name, changes)?, fields.get_mut(name)?)));
        if let (Some((key, Value::Array(list))), Value::Array(order)) = (list, order) {
            list.sort_by_key(|element| order.iter().position(|it| it[key] == element[key]));
        }
    }
    *base = fields.into();
}

/// The field that tells a list's elements apart, unless the list is replaced whole.
fn merge_key<'a>(list: &str, changes: &'a Map<String, Value>) -> Option<&'a str> {
    let order = changes.get(&format!("{ORDER}{list}"));
    let named = order.and_then(|order| order[0].as_object()?.keys().next());
    (named.map(String::as_str)).or((list == "conditions").then_some("type"))
}

fn merged(old: Value, changes: &[Value], key: Option<&str>) -> Vec<Value> {
    let replaces = changes.iter().any(|it| it["$patch"] == "replace");
    let (Some(key), Value::Array(mut list), false) = (key, old, replaces) else {
        return Vec::from_iter(changes.iter().filter(|it| it["$patch"].is_null()).cloned());
    };
    for change in changes {
        let is_meant = |element: &Value| element[key] == change[key];
        if change["$patch"] == "delete" {
            list.retain(|element| !is_meant(element));
        } else if let Some(element) = list.iter_mut().find(|element| is_meant(element)) {
            apply(element, change);
        } else {
            list.push(change.clone());
        }
    }
    list
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keyed_lists_are_merged_and_others_are_replaced() {
        let mut status = json!({
            "conditions": [{"type": "Initialized", "status": "True"}, {"type": "Ready", "status": "True", "reason": "x"}],
            "containerStatuses": [{"name": "a", "ready": true}, {"name": "b"}],
            "podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}],
            "addresses": [{"type": "InternalIP", "address": "10.0.0.9"}],
            "message": "gone",
        });
        let patch = json!({
            "conditions": [{"type": "Ready", "status": "False", "reason": null}],
            "containerStatuses": [{"name": "a"}],
            "$setElementOrder/podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::1"}],
            "podIPs": [{"ip": "10.0.0.2"}, {"ip": "10.0.0.1", "$patch": "delete"}],
            "addresses": [{"type": "InternalIP", "address": "10.0.0.8"}, {"$patch": "replace"}],
            "message": null,
            "nodeInfo": {"bootID": "new", "gone": null},
        });
        apply(&mut status, &patch);
        let expected = json!({
            "conditions": [{"type": "Initialized", "status": "True"}, {"type": "Ready", "status": "False"}],
            "containerStatuses": [{"name": "a"}],
            "podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::1"}],
            "addresses": [{"type": "InternalIP", "address": "10.0.0.8"}],
            "nodeInfo": {"bootID": "new"},
        });
        assert_eq!(status, expected);
    }
}
