//! The node's events: those that wait for the cloud, and those that have lately passed the hub.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::convert::convert;
use holdfast_wire::object::{self, Object};
use holdfast_wire::request::ApiRequest;
use serde_json::{Value, json};

use crate::cache::Outbox;
use crate::site_api::entry::key_of;
use crate::site_api::overheard::{EventWrite, Overheard};

/// `uid_of` gives the UID of the pod at a `namespace/name`.
pub(super) fn all(
    outbox: &Outbox,
    overheard: &Overheard,
    node: &NodeName,
    uid_of: impl Fn(&str) -> Option<String>,
) -> Vec<Value> {
    let queued = outbox.events().into_iter().map(|(event, body)| {
        let representation = Representation::parse(&event.content_type);
        let write = EventWrite {
            is_patch: event.is_patch,
            path: event.path,
            encoding: representation.map_or(Encoding::Json, |it| it.encoding),
            body,
        };
        (true, Arc::new(write))
    });
    let mut writes = Vec::from_iter(queued.chain(overheard.events()));
    writes.sort_by_key(|(_, write)| write.is_patch);
    let mut events = BTreeMap::<String, (bool, Value)>::new();
    for (is_recent, write) in writes {
        if !write.is_patch {
            let Some(event) = created(&write) else {
                continue;
            };
            let (is_shown, _) = events.entry(key_of(&event)).or_insert((false, event));
            *is_shown |= is_recent;
        } else if let (ApiRequest::Write(target), Ok(patch @ Value::Object(_))) = (
            ApiRequest::parse("PATCH", &write.path, ""),
            serde_json::from_slice(&write.body),
        ) {
            let unseen = || {
                (
                    false,
                    outline(&target.namespace, &target.name, node, &uid_of),
                )
            };
            let key = object::key(&target.namespace, &target.name);
            let (is_shown, event) = events.entry(key).or_insert_with(unseen);
            json_patch::merge(event, &patch);
            *is_shown |= is_recent;
        }
    }
    (events
        .into_values()
        .filter_map(|(is_shown, event)| is_shown.then_some(event)))
    .collect()
}

fn created(write: &EventWrite) -> Option<Value> {
    let (type_meta, object) = Object::open(write.encoding, &write.body).ok()?;
    let json = convert(&type_meta, object, Encoding::Json).ok()?;
    let mut event: Value = serde_json::from_slice(&json.bytes).ok()?;
    let first = event.get("firstTimestamp")?.clone();
    let typed =
        json!({"kind": "Event", "apiVersion": "v1", "metadata": {"creationTimestamp": first}});
    json_patch::merge(&mut event, &typed);
    (type_meta.api_version == "v1").then_some(event)
}

/// For an event of which this run of the hub has seen only a patch. It is named after its object.
fn outline(
    namespace: &str,
    name: &str,
    node: &NodeName,
    uid_of: impl Fn(&str) -> Option<String>,
) -> Value {
    let subject = name.rsplit_once('.').map_or(name, |(subject, _)| subject);
    let involved = match uid_of(&object::key(namespace, subject)) {
        None if subject == node.as_str() => {
            json!({"kind": "Node", "name": subject, "uid": subject})
        }
        uid => json!({"kind": "Pod", "namespace": namespace, "name": subject, "uid": uid}),
    };
    json!({
        "kind": "Event",
        "apiVersion": "v1",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": involved,
        "source": {"component": "kubelet", "host": node},
    })
}
