//! Static pods that were added, changed or removed in the dark, and so lack a true mirror pod.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::pool::NodeName;
use holdfast_proto::cri::{Container, ContainerState, Sandbox, SandboxName, SandboxState};
use holdfast_wire::object;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::answer::Refusal;
use crate::site_api::runtime::{Runtime, name_of};

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";
const SOURCE: &str = "kubernetes.io/config.source";

pub(super) async fn update(
    pods: &mut BTreeMap<String, Value>,
    runtime: &Runtime,
    node: &NodeName,
) -> Result<(), Refusal> {
    let sandboxes = runtime.sandboxes().await?;
    let mut seen = BTreeSet::new();
    for sandbox in &sandboxes {
        let is_static = sandbox
            .annotations
            .get(SOURCE)
            .is_some_and(|it| it != "api");
        let Some(name) = sandbox.metadata.as_ref().filter(|_| is_static) else {
            continue;
        };
        let key = object::key(&name.namespace, &name.name);
        let is_mirrored =
            (pods.get(&key)).is_some_and(|pod| pod["metadata"]["annotations"][MIRROR] == name.uid);
        if seen.insert(key.clone()) && !is_mirrored {
            let containers = runtime.containers(&name.uid).await?;
            let address = runtime.address(&sandbox.id).await;
            pods.insert(key, pod(sandbox, name, &containers, address, node));
        }
    }
    let was_removed = |key: &String, pod: &Value| {
        let is_mirror = pod["metadata"]["annotations"][MIRROR].is_string();
        is_mirror && pod["status"]["phase"] == "Running" && !seen.contains(key)
    };
    pods.retain(|key, pod| !was_removed(key, pod));
    Ok(())
}

/// The runtime knows nothing of probes, so a container that runs counts as ready.
fn pod(
    sandbox: &Sandbox,
    name: &SandboxName,
    runs: &[Container],
    address: Option<String>,
    node: &NodeName,
) -> Value {
    let mut names = BTreeSet::new();
    let latest = Vec::from_iter(runs.iter().filter(|run| names.insert(name_of(run))));
    let was_init = |run: &&Container| {
        let has_succeeded = run.state() == ContainerState::Exited && run.exit_code == 0;
        let mut others = runs.iter().filter(|other| name_of(other) != name_of(run));
        has_succeeded
            && others.clone().count() > 0
            && others.all(|other| other.created_at >= run.finished_at)
    };
    let (inits, containers): (Vec<_>, Vec<_>) = latest.into_iter().rev().partition(was_init);
    let is_ready = !containers.is_empty()
        && containers
            .iter()
            .all(|it| it.state() == ContainerState::Running);
    let phase = match sandbox.state() {
        _ if containers.is_empty() => "Pending",
        SandboxState::Ready => "Running",
        SandboxState::NotReady => "Unknown",
    };
    let specs = |all: &[&Container]| {
        Value::from_iter(
            all.iter()
                .map(|it| json!({"name": name_of(it), "image": image(it)})),
        )
    };
    let statuses = |all: &[&Container]| Value::from_iter(all.iter().map(|it| status(it, runs)));
    let labels = (sandbox.labels.iter()).filter(|(key, _)| !key.starts_with("io.kubernetes."));
    json!({
        "kind": "Pod",
        "apiVersion": "v1",
        "metadata": {
            "name": name.name, "namespace": name.namespace, "uid": name.uid,
            "creationTimestamp": time(sandbox.created_at),
            "labels": BTreeMap::from_iter(labels),
            "annotations": {SOURCE: sandbox.annotations.get(SOURCE), MIRROR: name.uid},
        },
        "spec": {"nodeName": node, "initContainers": specs(&inits), "containers": specs(&containers)},
        "status": {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "podIP": address.as_deref().unwrap_or_default(),
            "podIPs": Value::from_iter(address.iter().map(|ip| json!({"ip": ip}))),
            "initContainerStatuses": statuses(&inits),
            "containerStatuses": statuses(&containers),
        },
    })
}

fn status(run: &Container, all: &[Container]) -> Value {
    let earlier = (all.iter()).find(|it| name_of(it) == name_of(run) && it.id != run.id);
    json!({
        "name": name_of(run),
        "image": image(run),
        "imageID": "",
        "ready": run.state() == ContainerState::Running,
        "restartCount": run.metadata.as_ref().map_or(0, |it| it.attempt),
        "state": state(run),
        "lastState": earlier.map_or(json!({}), state),
    })
}

fn state(run: &Container) -> Value {
    match run.state() {
        ContainerState::Running => json!({"running": {"startedAt": time(run.started_at)}}),
        ContainerState::Exited => json!({"terminated": {
            "exitCode": run.exit_code, "reason": run.reason,
            "startedAt": time(run.started_at), "finishedAt": time(run.finished_at),
        }}),
        ContainerState::Created => json!({"waiting": {"reason": "ContainerCreating"}}),
        ContainerState::Unknown => json!({"waiting": {"reason": "ContainerStatusUnknown"}}),
    }
}

fn image(run: &Container) -> &str {
    run.image.as_ref().map_or("", |it| &it.image)
}

fn time(nanoseconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(nanoseconds / 1_000_000_000).ok()
}
