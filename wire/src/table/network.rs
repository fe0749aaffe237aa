//! The rows of Services and EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cell::{Column, NONE, UNKNOWN, age, or};
use crate::json::{items, text};

pub(super) const SERVICE_COLUMNS: &[Column] = &[
    ("Name", false),
    ("Type", false),
    ("Cluster-IP", false),
    ("External-IP", false),
    ("Port(s)", false),
    ("Age", false),
    ("Selector", true),
];

pub(super) const SLICE_COLUMNS: &[Column] = &[
    ("Name", false),
    ("AddressType", false),
    ("Ports", false),
    ("Endpoints", false),
    ("Age", false),
];

pub(super) fn service_cells(service: &Value, now: Timestamp) -> Value {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).map(|it| {
        let (port, protocol) = (&it["port"], text(&it["protocol"]));
        match it["nodePort"].as_u64() {
            Some(on_node @ 1..) => format!("{port}:{on_node}/{protocol}"),
            _ => format!("{port}/{protocol}"),
        }
    });
    let selector = BTreeMap::from_iter(spec["selector"].as_object().into_iter().flatten());
    let selector = (selector.into_iter()).map(|(key, value)| format!("{key}={}", text(value)));
    json!([
        service["metadata"]["name"],
        spec["type"],
        or(text(&spec["clusterIPs"][0]), NONE),
        external_addresses(service),
        or(&Vec::from_iter(ports).join(","), NONE),
        age(service, now),
        or(&Vec::from_iter(selector).join(","), NONE),
    ])
}

fn external_addresses(service: &Value) -> String {
    let spec = &service["spec"];
    let (mut addresses, otherwise) = match text(&spec["type"]) {
        "ClusterIP" | "NodePort" => (Vec::new(), NONE),
        "LoadBalancer" => {
            let ingress = items(&service["status"]["loadBalancer"]["ingress"]);
            let named = ingress.filter_map(|it| it["ip"].as_str().or(it["hostname"].as_str()));
            (Vec::from_iter(BTreeSet::from_iter(named)), "<pending>")
        }
        "ExternalName" => return text(&spec["externalName"]).to_owned(),
        _ => return UNKNOWN.to_owned(),
    };
    addresses.extend(items(&spec["externalIPs"]).map(text));
    or(&addresses.join(","), otherwise).to_owned()
}

pub(super) fn slice_cells(slice: &Value, now: Timestamp) -> Value {
    let ports = items(&slice["ports"]).map(|port| match port["port"].as_u64() {
        Some(number) => number.to_string(),
        None => port["name"].as_str().unwrap_or("*").to_owned(),
    });
    let addresses = items(&slice["endpoints"]).flat_map(|it| items(&it["addresses"]));
    json!([
        slice["metadata"]["name"],
        slice["addressType"],
        first_few(ports.collect()),
        first_few(addresses.map(|it| text(it).to_owned()).collect()),
        age(slice, now),
    ])
}

fn first_few(all: Vec<String>) -> String {
    const SHOWN: usize = 3;
    match all.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} + {} more...", first.join(","), rest.len()),
        _ => or(&all.join(","), "<unset>").to_owned(),
    }
}
