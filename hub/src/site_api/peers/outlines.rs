//! What this hub knows of a peer that has never answered it.

use holdfast_core::routing::Register;
use holdfast_wire::json::items;
use holdfast_wire::table::Kind;
use serde_json::{Value, json};

use super::client::Reply;

/// A later object stands for an earlier one of the same name. `slices` are the EndpointSlices.
pub(in crate::site_api) fn outlines(
    kind: Kind,
    reply: &Reply,
    register: Option<&Register>,
    slices: impl Iterator<Item = Value>,
) -> Vec<Value> {
    let node = reply.peer.as_str();
    let pod = |metadata: Value, address: Option<String>| {
        json!({
            "kind": "Pod", "apiVersion": "v1", "metadata": metadata,
            "spec": {"nodeName": node, "containers": []},
            "status": {"podIPs": Value::from_iter(address.map(|ip| json!({"ip": ip})))},
        })
    };
    match (kind, register) {
        (Kind::Node, _) => {
            let addresses = reply.addresses.iter().map(|it| json!({"type": "InternalIP", "address": it}));
            let status = json!({"addresses": Value::from_iter(addresses)});
            vec![json!({"kind": "Node", "apiVersion": "v1", "metadata": {"name": node}, "status": status})]
        }
        (Kind::Pod, Some(register)) => Vec::from_iter(register.residents.iter().map(|it| {
            let metadata = json!({"namespace": it.namespace, "name": it.name, "uid": it.uid, "labels": it.labels});
            pod(metadata, it.addresses.first().map(ToString::to_string))
        })),
        (Kind::Pod, None) => Vec::from_iter(slices.flat_map(|slice| {
            let is_its_pod = |it: &&Value| it["nodeName"] == node && it["targetRef"]["kind"] == "Pod";
            Vec::from_iter(items(&slice["endpoints"]).filter(is_its_pod).map(|endpoint| {
                let named = &endpoint["targetRef"];
                let metadata = json!({"namespace": named["namespace"], "name": named["name"], "uid": named["uid"]});
                pod(metadata, endpoint["addresses"][0].as_str().map(str::to_owned))
            }))
        })),
        _ => Vec::new(),
    }
}
