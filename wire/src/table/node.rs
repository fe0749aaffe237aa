//! A node's row.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cell::{Column, NONE, UNKNOWN, age, or};
use crate::json::{condition, items, text};

pub(super) const COLUMNS: &[Column] = &[
    ("Name", false),
    ("Status", false),
    ("Roles", false),
    ("Age", false),
    ("Version", false),
    ("Internal-IP", true),
    ("External-IP", true),
    ("OS-Image", true),
    ("Kernel-Version", true),
    ("Container-Runtime", true),
];

pub(super) fn cells(node: &Value, now: Timestamp) -> Value {
    let readiness = match condition(node, "Ready") {
        Some(ready) if ready["status"] == "True" => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    let cordon = match node["spec"]["unschedulable"] == true {
        true => ",SchedulingDisabled",
        false => "",
    };
    let address = |kind: &str| {
        let found = items(&node["status"]["addresses"]).find(|it| it["type"] == kind);
        found.map_or(NONE, |it| text(&it["address"]))
    };
    let system = |key: &str| text(&node["status"]["nodeInfo"][key]);
    json!([
        node["metadata"]["name"],
        format!("{readiness}{cordon}"),
        or(&roles(node), NONE),
        age(node, now),
        system("kubeletVersion"),
        address("InternalIP"),
        address("ExternalIP"),
        or(system("osImage"), UNKNOWN),
        or(system("kernelVersion"), UNKNOWN),
        or(system("containerRuntimeVersion"), UNKNOWN),
    ])
}

fn roles(node: &Value) -> String {
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    let roles = labels.filter_map(|(key, value)| match key.as_str() {
        "kubernetes.io/role" => value.as_str(),
        key => key.strip_prefix("node-role.kubernetes.io/"),
    });
    Vec::from_iter(BTreeSet::from_iter(roles.filter(|role| !role.is_empty()))).join(",")
}
