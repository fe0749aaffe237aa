//! Tells `kubectl` which resources there are.

use holdfast_wire::request::Resource;
use holdfast_wire::table::Kind;
use serde_json::{Value, json};

/// The version, plural, kind and short name of each. Those that the site does not serve are here so
/// that `kubectl` asks for them, and is told why it cannot have them.
const RESOURCES: &[(&str, &str, &str, Option<&str>)] = &[
    ("v1", "pods", "Pod", Some("po")),
    ("v1", "nodes", "Node", Some("no")),
    ("v1", "services", "Service", Some("svc")),
    ("v1", "events", "Event", Some("ev")),
    ("v1", "configmaps", "ConfigMap", Some("cm")),
    ("v1", "endpoints", "Endpoints", Some("ep")),
    ("v1", "namespaces", "Namespace", Some("ns")),
    (
        "v1",
        "persistentvolumeclaims",
        "PersistentVolumeClaim",
        Some("pvc"),
    ),
    ("v1", "secrets", "Secret", None),
    ("v1", "serviceaccounts", "ServiceAccount", Some("sa")),
    (
        "discovery.k8s.io/v1",
        "endpointslices",
        "EndpointSlice",
        None,
    ),
    ("apps/v1", "daemonsets", "DaemonSet", Some("ds")),
    ("apps/v1", "deployments", "Deployment", Some("deploy")),
    ("apps/v1", "replicasets", "ReplicaSet", Some("rs")),
    ("apps/v1", "statefulsets", "StatefulSet", Some("sts")),
    ("batch/v1", "cronjobs", "CronJob", Some("cj")),
    ("batch/v1", "jobs", "Job", None),
];
const GROUPS: [&str; 3] = ["discovery.k8s.io", "apps", "batch"];

/// `node` is the hub's own, whose kubelet's version stands for the server's.
pub(super) fn document(path: &str, node: impl FnOnce() -> Option<Value>) -> Option<Value> {
    let group = |name: &str| {
        let version = json!({"groupVersion": format!("{name}/v1"), "version": "v1"});
        json!({"name": name, "versions": [version], "preferredVersion": version})
    };
    Some(match path.trim_end_matches('/') {
        "/version" => version(node()?["status"]["nodeInfo"]["kubeletVersion"].as_str()?)?,
        "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
        "/apis" => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": GROUPS.map(group)}),
        path => resources(path.strip_prefix("/api/").or(path.strip_prefix("/apis/"))?)?,
    })
}

fn version(full: &str) -> Option<Value> {
    let mut numbers = full.trim_start_matches('v').split('.');
    Some(json!({"major": numbers.next()?, "minor": numbers.next()?, "gitVersion": full}))
}

fn resources(api_version: &str) -> Option<Value> {
    let listed = RESOURCES
        .iter()
        .filter(|(version, ..)| *version == api_version);
    let listed = Vec::from_iter(listed.map(|&(_, plural, kind, short)| {
        let served = Kind::of(&Resource {
            api_version: api_version.into(),
            plural: plural.into(),
        });
        json!({
            "name": plural,
            "singularName": kind.to_lowercase(),
            "kind": kind,
            "namespaced": !["nodes", "namespaces"].contains(&plural),
            "shortNames": short.as_slice(),
            "verbs": if served.is_some() { &["get", "list", "watch"][..] } else { &["get"] },
            "categories": matches!(served, Some(Kind::Pod | Kind::Service)).then_some("all").as_slice(),
        })
    }));
    let list = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": listed});
    (!listed.is_empty()).then_some(list)
}
