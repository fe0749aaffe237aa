//! Makes one spare: its ReplicaSet's pod, with every container held back.

use holdfast_core::standby::Order;
use holdfast_proto::names::{SPARE_GATE, SPARE_GATE_VARIABLE, SPARE_LABEL, SPARE_RECORD};
use holdfast_proto::spares::SpareRecord;
use kube::Client;
use serde_json::{Value, json};

use crate::view::is_name;

const CONTAINERS: [&str; 2] = ["initContainers", "containers"];
/// Volumes that one node at a time can attach.
const DISKS: [&str; 7] = [
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
    "rbd",
    "vsphereVolume",
];

pub struct SpareRequest {
    pub namespace: String,
    /// The Deployment's name and UID.
    pub owner: (String, String),
    pub pool: String,
    pub name: String,
    pub order: Order,
}

pub enum Failure {
    /// Somebody must act first.
    Obstacle(String),
    Passing,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                Self::Obstacle(format!("the API server refuses it: {}", status.message))
            }
            _ => Self::Passing,
        }
    }
}

/// Objects stay JSON, so that a field of a later Kubernetes is copied too.
pub async fn make(client: &Client, job: &SpareRequest) -> Result<(), Failure> {
    let namespace = &job.namespace;
    let revision = Some(&job.order.revision)
        .filter(|it| is_name(it))
        .ok_or(Failure::Passing)?;
    let path = format!("/apis/apps/v1/namespaces/{namespace}/replicasets/{revision}");
    let set = call(client, "GET", &path, &Value::Null).await?;
    // Whoever can make a pod can name any ReplicaSet as its owner.
    if !each(&set["metadata"]["ownerReferences"]).any(|it| it["uid"] == job.owner.1) {
        return Err(Failure::Passing);
    }
    let template = &set["spec"]["template"];
    check_portable(client, namespace, &template["spec"]).await?;

    // A trial shows which containers admission adds, so that those wait too.
    let (path, mut pod) = (
        format!("/api/v1/namespaces/{namespace}/pods"),
        copy(job, template),
    );
    let mut admitted = call(client, "POST", &format!("{path}?dryRun=All"), &pod).await?;
    let containers = Vec::from_iter(
        CONTAINERS
            .iter()
            .flat_map(|kind| each(&admitted["spec"][kind])),
    );
    if let Some(container) = containers
        .iter()
        .find(|it| it["imagePullPolicy"] == "Always" && is_own(&pod, it))
    {
        let why = format!(
            "admission makes container {} pull at each start, which a dark site cannot",
            container["name"]
        );
        return Err(Failure::Obstacle(why));
    }
    for (part, field) in [
        ("spec", CONTAINERS[0]),
        ("spec", CONTAINERS[1]),
        ("spec", "volumes"),
        ("metadata", "labels"),
        ("metadata", "annotations"),
    ] {
        pod[part][field] = admitted[part][field].take();
    }
    hold_back(&mut pod);
    call(
        client,
        "POST",
        &format!("{path}?fieldManager=holdfast-ctrl"),
        &pod,
    )
    .await
    .map(drop)
}

async fn call(client: &Client, method: &str, path: &str, body: &Value) -> Result<Value, Failure> {
    let request = http::Request::builder().method(method).uri(path);
    let request = request.header(http::header::CONTENT_TYPE, "application/json");
    let body = if body.is_null() {
        Vec::new()
    } else {
        body.to_string().into_bytes()
    };
    Ok(client
        .request(request.body(body).map_err(|_| Failure::Passing)?)
        .await?)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_own(pod: &Value, container: &Value) -> bool {
    let mut own = CONTAINERS.iter().flat_map(|kind| each(&pod["spec"][kind]));
    own.any(|it| it["name"] == container["name"])
}

async fn check_portable(client: &Client, namespace: &str, spec: &Value) -> Result<(), Failure> {
    let obstacle = |why: String| Err(Failure::Obstacle(why));
    if let Some(node) = spec["nodeName"].as_str() {
        return obstacle(format!("its pods must run on {node}"));
    }
    for volume in each(&spec["volumes"]) {
        if DISKS.iter().any(|kind| volume[kind].is_object()) {
            return obstacle(format!(
                "its volume {} is a disk that one node at a time can have",
                volume["name"]
            ));
        }
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
        if let Some(name) = claim.filter(|name| is_name(name)) {
            let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
            let claim = call(client, "GET", &path, &Value::Null).await?;
            let modes =
                Vec::from_iter(each(&claim["spec"]["accessModes"]).filter_map(Value::as_str));
            if !modes.iter().any(|mode| mode.ends_with("Many")) {
                return obstacle(format!(
                    "its claim {name} is {}, so no second node can mount it",
                    modes.join(" and ")
                ));
            }
        }
    }
    Ok(())
}

/// It keeps the pod's labels, so Services and NetworkPolicies take it for one of the Deployment's.
/// With the Deployment itself as its controller, no ReplicaSet counts it, and a disruption budget
/// expects no more pods than before.
fn copy(job: &SpareRequest, template: &Value) -> Value {
    let (order, (name, uid)) = (&job.order, &job.owner);
    let record = SpareRecord::new(
        order.revision.clone(),
        order.among.clone(),
        order.duty.clone(),
    );
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
        "metadata": {"labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]},
    });
    let metadata = json!({
        "name": job.name,
        "labels": {SPARE_LABEL: job.pool, "pod-template-hash": null},
        "annotations": {SPARE_RECORD: record.text()},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true}],
    });
    json_patch::merge(&mut pod["metadata"], &metadata);
    let affinity = &mut pod["spec"]["affinity"]["nodeAffinity"];
    let terms =
        &mut affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let own = terms.as_array().cloned().unwrap_or(vec![json!({})]);
    *terms = Value::from_iter(order.among.iter().flat_map(|node| {
        own.iter().cloned().map(move |mut term| {
            push(
                &mut term["matchFields"],
                json!({"key": "metadata.name", "operator": "In", "values": [node]}),
            );
            term
        })
    }));
    hold_back(&mut pod);
    pod
}

/// The gate comes last, so that the kubelet has read every other variable's Secret by then.
fn hold_back(pod: &mut Value) {
    let source = json!({"configMapKeyRef": {"name": SPARE_GATE, "key": "started"}});
    for kind in CONTAINERS {
        for container in pod["spec"][kind].as_array_mut().into_iter().flatten() {
            let own = each(&container["env"])
                .filter(|it| it["name"] != SPARE_GATE_VARIABLE)
                .cloned();
            container["env"] = own
                .chain([json!({"name": SPARE_GATE_VARIABLE, "valueFrom": source})])
                .collect();
            if container["imagePullPolicy"] != "Never" {
                container["imagePullPolicy"] = "IfNotPresent".into();
            }
        }
    }
}

fn push(list: &mut Value, item: Value) {
    *list = each(list).cloned().chain([item]).collect();
}
