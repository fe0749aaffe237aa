//! Reports every pod of the node as running and ready, and finishes deletions.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::{reflector, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Args, Health, call, events, has_code};

pub(super) async fn report_for_ever(client: &Client, args: &Args) {
    let own = watcher::Config::default().fields(&format!("spec.nodeName={}", args.node_name));
    let (store, writer) = reflector::store();
    let pods = Api::<Pod>::all(client.clone());
    let watch = pin!(events(reflector(writer, watcher(pods, own))));
    let changed = Notify::new();
    let report = async {
        let mut health = Health::of("report on pods");
        let mut addresses = BTreeMap::new();
        loop {
            let pods = store.state();
            assign_addresses(&pods, &mut addresses, args);
            let mut outcome = Ok(());
            for pod in &pods {
                let address = pod.uid().and_then(|uid| addresses.get(&uid).copied());
                outcome = outcome.and(sync(client, args, pod, address).await);
            }
            health.note(&outcome);
            let _ = tokio::time::timeout(args.interval(), changed.notified()).await;
        }
    };
    tokio::join!(watch.for_each(|_| async { changed.notify_one() }), report);
}

/// A pod keeps the address in its status, which is all that survives a restart.
fn assign_addresses(pods: &[Arc<Pod>], by_uid: &mut BTreeMap<String, IpAddr>, args: &Args) {
    let reported = |pod: &Pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok();
    let present: BTreeSet<String> = pods.iter().filter_map(|pod| pod.uid()).collect();
    by_uid.retain(|uid, _| present.contains(uid));
    by_uid.extend(
        pods.iter()
            .filter_map(|pod| Some((pod.uid()?, reported(pod)?))),
    );
    let used: BTreeSet<IpAddr> = by_uid.values().copied().collect();
    let mut range = args.pod_cidr.hosts().skip(1);
    for uid in present {
        if !by_uid.contains_key(&uid)
            && let Some(free) = range.find(|ip| !used.contains(ip))
        {
            by_uid.insert(uid, free);
        }
    }
}

async fn sync(client: &Client, args: &Args, pod: &Pod, ip: Option<IpAddr>) -> kube::Result<()> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let outcome = if pod.metadata.deletion_timestamp.is_some() {
        let this_one = Preconditions {
            uid: pod.uid(),
            resource_version: None,
        };
        let now = DeleteParams::default()
            .grace_period(0)
            .preconditions(this_one);
        call(pods.delete(&name, &now)).await.map(drop)
    } else if let Some(ip) = ip.filter(|_| needs_report(pod)) {
        let patch = Patch::Strategic(running(args, pod, ip));
        call(pods.patch_status(&name, &PatchParams::default(), &patch))
            .await
            .map(drop)
    } else {
        Ok(())
    };
    match outcome {
        Err(error) if has_code(&error, 404) => Ok(()),
        other => other,
    }
}

fn has_condition(pod: &Pod, kind: &str) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    conditions.any(|condition| condition.type_ == kind && condition.status == "True")
}

fn gates_open(pod: &Pod) -> bool {
    let mut gates = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.readiness_gates)
        .flatten();
    gates.all(|gate| has_condition(pod, &gate.condition_type))
}

fn needs_report(pod: &Pod) -> bool {
    match pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
    {
        Some("Succeeded" | "Failed") => false,
        Some("Running") => has_condition(pod, "Ready") != gates_open(pod),
        _ => true,
    }
}

fn running(args: &Args, pod: &Pod, ip: IpAddr) -> Value {
    let now = Time(args.now());
    let started = pod
        .status
        .as_ref()
        .and_then(|status| status.start_time.as_ref());
    let started = started.unwrap_or(&now);
    let kinds = [
        "PodReadyToStartContainers",
        "Initialized",
        "ContainersReady",
        "Ready",
    ];
    let conditions = kinds.map(|kind| {
        let (status, reason) = match kind {
            "Ready" if !gates_open(pod) => ("False", Some("ReadinessGatesNotReady")),
            _ => ("True", None),
        };
        json!({
            "type": kind, "status": status, "reason": reason, "message": null,
            "lastTransitionTime": now,
        })
    });
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let containers: Vec<Value> = containers
        .map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "",
                "ready": true, "started": true, "restartCount": 0,
                "state": {"running": {"startedAt": started}},
            })
        })
        .collect();
    json!({
        "metadata": {"uid": pod.uid()},
        "status": {
            "phase": "Running", "startTime": started,
            "hostIP": args.node_ip, "podIP": ip, "podIPs": [{"ip": ip}],
            "conditions": conditions, "containerStatuses": containers,
        },
    })
}
