//! Registers the Node, and corrects its status when somebody else has changed it.

use std::pin::pin;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::{reflector, watcher};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{Args, Health, call, events, has_code};

pub(super) async fn report_for_ever(client: &Client, args: &Args) {
    let nodes = Api::<Node>::all(client.clone());
    let own = watcher::Config::default().fields(&format!("metadata.name={}", args.node_name));
    let (store, writer) = reflector::store();
    let watch = pin!(events(reflector(writer, watcher(nodes.clone(), own))));
    let report = async {
        let mut health = Health::of("report the node's status");
        let mut registered = false;
        loop {
            let outcome = if !registered {
                register(&nodes, args).await
            } else if store.state().iter().all(|node| is_current(node, args)) {
                Ok(())
            } else {
                patch_status(&nodes, args).await
            };
            health.note(&outcome);
            registered |= outcome.is_ok();
            tokio::time::sleep(args.interval()).await;
        }
    };
    tokio::join!(watch.for_each(|_| async {}), report);
}

async fn register(nodes: &Api<Node>, args: &Args) -> kube::Result<()> {
    let mut labels = json!({
        "kubernetes.io/hostname": args.node_name,
        "kubernetes.io/os": "linux",
    });
    for (key, value) in &args.node_labels {
        labels[key] = json!(value);
    }
    let node = json!({
        "metadata": {"name": args.node_name, "labels": labels},
        "status": status(args),
    });
    let node = serde_json::from_value(node).map_err(kube::Error::SerdeError)?;
    match call(nodes.create(&PostParams::default(), &node)).await {
        Err(error) if has_code(&error, 409) => patch_status(nodes, args).await,
        created => created.map(drop),
    }
}

async fn patch_status(nodes: &Api<Node>, args: &Args) -> kube::Result<()> {
    let mut status = status(args);
    // Addresses merge by type; an old one must not survive.
    if let Some(addresses) = status["addresses"].as_array_mut() {
        addresses.push(json!({"$patch": "replace"}));
    }
    let patch = Patch::Strategic(json!({"status": status}));
    call(nodes.patch_status(&args.node_name, &PatchParams::default(), &patch))
        .await
        .map(drop)
}

fn is_current(node: &Node, args: &Args) -> bool {
    let Some(status) = &node.status else {
        return false;
    };
    let mut conditions = status.conditions.iter().flatten();
    let mut addresses = status.addresses.iter().flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && addresses.any(|address| address.address == args.node_ip.to_string())
}

fn status(args: &Args) -> Value {
    let now = Time(args.now());
    let condition = |kind, status, reason| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": "",
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    };
    let capacity = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    json!({
        "addresses": [
            {"type": "InternalIP", "address": args.node_ip},
            {"type": "Hostname", "address": args.node_name},
        ],
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": [
            condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
            condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
            condition("PIDPressure", "False", "KubeletHasSufficientPID"),
            condition("Ready", "True", "KubeletReady"),
        ],
    })
}
