//! Reads Kubernetes' protobuf with prost, so that the hub's own reader is not its own judge.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};

#[derive(Message)]
struct Unknown {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes, tag = 2)]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(message, repeated, tag = 2)]
    items: Vec<Object>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = 2)]
    resource_version: String,
    #[prost(string, tag = 3)]
    continue_token: String,
}

#[derive(Message)]
struct Object {
    #[prost(message, required, tag = 1)]
    metadata: ObjectMeta,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 5)]
    uid: String,
    #[prost(string, tag = 6)]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = 12)]
    annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = 6)]
    code: i32,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    change: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes, tag = 1)]
    raw: Vec<u8>,
}

/// The kind and metadata of an object, a list or a status, as JSON would have them.
pub fn body(bytes: &[u8]) -> Value {
    let Unknown {
        type_meta: TypeMeta { kind },
        raw,
    } = Unknown::decode(bytes.strip_prefix(b"k8s\0").unwrap()).unwrap();
    let object = |Object { metadata: meta }| json!({"kind": kind, "metadata": {"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version, "annotations": meta.annotations}});
    if kind == "Status" {
        return json!({"kind": kind, "code": Status::decode(&*raw).unwrap().code});
    }
    if !kind.ends_with("List") {
        return object(Object::decode(&*raw).unwrap());
    }
    let List {
        metadata: meta,
        items,
    } = List::decode(&*raw).unwrap();
    let items = Vec::from_iter(items.into_iter().map(object));
    json!({"kind": kind, "metadata": {"resourceVersion": meta.resource_version, "continue": meta.continue_token}, "items": items})
}

pub fn event(frame: &[u8]) -> (String, Value) {
    let event = WatchEvent::decode(frame).unwrap();
    (event.change, body(&event.object.raw))
}
