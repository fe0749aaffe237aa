//! Writes added endpoints into an EndpointSlice, as the cloud's controller would have.

use holdfast_core::routing::Additions;
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::object::Object;
use holdfast_wire::protobuf::without;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use super::register::type_of;
use super::slice::{ENDPOINTS, PORTS};

/// `service` is the `namespace/name` of the slice's Service.
pub(super) fn add(slice: Object<'_>, service: &str, additions: &Additions) -> Option<Vec<u8>> {
    let service = service.split_once('/')?.1;
    let endpoints = additions.endpoints.iter().map(|(address, candidate)| {
        let pod = &candidate.resident;
        let mut endpoint = json!({
            "addresses": [address],
            "conditions": {"ready": true, "serving": true, "terminating": false},
            "nodeName": candidate.node,
            "targetRef": {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
        });
        if pod.uid.is_empty() {
            endpoint.as_object_mut().and_then(|it| it.remove("targetRef"));
        }
        if !pod.hostname.is_empty() && pod.subdomain == service {
            endpoint["hostname"] = json!(pod.hostname);
        }
        endpoint
    });
    let ports = additions.ports.as_ref().map(|ports| {
        let ports = ports.iter();
        Value::from_iter(
            ports.map(|it| json!({"name": it.name, "protocol": it.protocol, "port": it.number})),
        )
    });
    match slice.encoding {
        Encoding::Json => add_to_json(slice.bytes, endpoints.collect(), ports),
        Encoding::Protobuf => add_to_protobuf(slice.bytes, endpoints.collect(), ports),
    }
}

fn add_to_json(slice: &[u8], mut endpoints: Vec<Value>, ports: Option<Value>) -> Option<Vec<u8>> {
    let mut slice: serde_json::Map<String, Value> = serde_json::from_slice(slice).ok()?;
    if let Some(Value::Array(published)) = slice.remove("endpoints") {
        endpoints.splice(..0, published);
    }
    slice.insert("endpoints".into(), endpoints.into());
    slice.extend(ports.map(|ports| ("ports".into(), ports)));
    serde_json::to_vec(&slice).ok()
}

fn add_to_protobuf(slice: &[u8], endpoints: Vec<Value>, ports: Option<Value>) -> Option<Vec<u8>> {
    let kept = without(slice, |field| field.number == PORTS && ports.is_some()).ok()?;
    let added = json!({"endpoints": endpoints, "ports": ports}).to_string();
    let added = Object {
        encoding: Encoding::Json,
        bytes: added.as_bytes(),
    };
    let added = convert(&type_of::<EndpointSlice>(), added, Encoding::Protobuf).ok()?;
    let added = without(&added.bytes, |field| {
        ![ENDPOINTS, PORTS].contains(&field.number)
    });
    Some([kept, added.ok()?].concat())
}
