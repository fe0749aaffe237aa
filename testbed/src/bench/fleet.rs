//! The controller with a fleet of Nodes that have no hosts behind them.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use futures::future::try_join_all;
use holdfast_proto::names::POOL_LABEL;
use holdfast_proto::node_pool::NodePool;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, interval_at, sleep};

use super::meter::Meter;
use super::objects::{self, Admin, NAME, PODS, for_each};
use super::{Bench, SETTLE_TIMEOUT};
use crate::{NodeSpec, SITE_LABEL, folder, wait};

pub(super) const USUAL_NODES: u16 = 500;
const NODES_PER_POOL: usize = 10;
const PODS_PER_NODE: usize = 10;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const HEARTBEAT: Duration = Duration::from_secs(10);
const AUDIT_LOG: &str = "audit.log";
/// Every write of the controller but those to the Lease of its own election.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io, resources: [leases], resourceNames: [holdfast-ctrl]}]
  - level: Metadata
    users: ['system:serviceaccount:holdfast-system:holdfast-ctrl']
    verbs: [create, update, patch, delete, deletecollection]
";

/// Makes the API server count the controller's writes, so that it is not its own witness.
pub(super) fn audit_flags(scratch: &Path) -> Result<Vec<String>> {
    let policy = scratch.join("audit.yaml");
    folder::write(&policy, AUDIT_POLICY)?;
    Ok(vec![
        format!("--audit-policy-file={}", policy.display()),
        format!("--audit-log-path={}", scratch.join(AUDIT_LOG).display()),
        "--audit-log-maxsize=2000".to_owned(),
    ])
}

pub(super) async fn measure(bench: &mut Bench<'_>, scratch: &Path) -> Result<()> {
    let (cluster, span) = (bench.cluster.clone(), bench.span(1));
    let nodes = bench
        .count(bench.args.nodes.into())
        .next_multiple_of(NODES_PER_POOL);
    // With no Ready node at all, stock Kubernetes would hold back by itself.
    let anchor = NodeSpec {
        pool: None,
        hub: false,
        ..NodeSpec::new("anchor", "anchor")
    };
    cluster.add_nodes(&[anchor]).await?;
    let admin = Admin::prepare(&cluster).await?;
    let writes = || audited_writes(scratch);
    let api_server = Meter::find("kube-apiserver", cluster.dir()).await?;
    let registered = AtomicUsize::new(0);
    let connected = async {
        populate(&admin, nodes, &registered).await?;
        sleep(2 * HEARTBEAT).await;
        let before = writes()?.len();
        ensure!(before > 0, "the audit log misses the controller's writes");
        sleep(span).await;
        Ok(writes()?.len() - before)
    };
    let at_rest = tokio::select! {
        at_rest = connected => at_rest?,
        failure = heartbeats(&admin, nodes, &registered) => return failure,
    };

    let (dark, mut unready) = (Instant::now(), HashSet::new());
    let (writes_before, cpu_before) = (writes()?.len(), api_server.cpu()?);
    let held = async {
        until_held(&admin, nodes).await?;
        let all_held = (
            dark.elapsed(),
            api_server.cpu()? - cpu_before,
            writes()?.split_off(writes_before),
        );
        sleep(cluster.timings().node_grace() + span).await;
        anyhow::Ok(all_held)
    };
    let (all_held, cpu, dark_writes) = tokio::select! {
        all_held = held => all_held?,
        failure = note_unready(&admin, &mut unready) => return failure,
    };

    let controller = Meter::find("holdfast-ctrl", cluster.dir()).await?;
    let report = &mut *bench.report;
    let memory = report.add("ctrl_rss", "MiB", &[controller.peak_resident_mib()?]);
    if bench.args.nodes == USUAL_NODES {
        memory.at_most(60.0);
    }
    (report.add("ctrl_writes_at_rest", "", &[at_rest as f64])).at_most(0.0);
    report.add("dark_until_all_held", "s", &[all_held.as_secs_f64()]);
    let (rate, per_node) = (
        dark_writes.len() as f64 / all_held.as_secs_f64(),
        1.0 / nodes as f64,
    );
    report.add("dark_write_rate", "/s", &[rate]);
    report.add(
        "dark_api_server_cpu_per_node",
        "ms",
        &[cpu.as_secs_f64() * 1e3 * per_node],
    );
    for resource in BTreeSet::from_iter(&dark_writes) {
        let count = dark_writes.iter().filter(|it| *it == resource).count();
        report.add(
            format!("dark_writes_per_node_{resource}"),
            "",
            &[count as f64 * per_node],
        );
    }
    (report.add("dark_pods_unready", "", &[unready.len() as f64])).at_most(0.0);
    Ok(())
}

/// The resource of each write that the controller has tried, in order.
fn audited_writes(scratch: &Path) -> Result<Vec<String>> {
    let log = std::fs::read_to_string(scratch.join(AUDIT_LOG))?;
    // The last line may be half written.
    let lines = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    lines
        .map(|line| Ok(serde_json::from_str::<Audited>(line)?.object_ref.resource))
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Audited {
    object_ref: Subject,
}

#[derive(Deserialize)]
struct Subject {
    resource: String,
}

async fn populate(admin: &Admin, nodes: usize, registered: &AtomicUsize) -> Result<()> {
    for_each(0..nodes / NODES_PER_POOL, |nth| {
        let pool = json!({
            "apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool",
            "metadata": {"name": format!("pool-{nth}")}, "spec": {},
        });
        admin.send("POST", "/apis/holdfast.dev/v1alpha1/nodepools", pool)
    })
    .await?;
    for nth in 0..nodes {
        admin.send("POST", "/api/v1/nodes", node(nth)).await?;
        admin.send("POST", LEASES, lease(nth)).await?;
        registered.store(nth + 1, Ordering::Relaxed);
    }
    for_each(0..nodes * PODS_PER_NODE, async |nth| {
        let pod = objects::pod(nth, &format!("node-{}", nth % nodes), &[]);
        admin.send("POST", PODS, pod).await?;
        let ready =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let path = format!("{PODS}/pod-{nth}/status");
        admin.send("PATCH", &path, json!({"status": ready})).await
    })
    .await?;
    let pools = Api::<NodePool>::all(admin.0.clone());
    wait::until("the pools to list their nodes", SETTLE_TIMEOUT, || async {
        let pools = pools.list(&ListParams::default()).await?.items;
        let members = pools.iter().flat_map(|pool| &pool.status);
        Ok((members.map(|status| status.nodes.len()).sum::<usize>() == nodes).then_some(()))
    })
    .await
}

/// Renews the lease of each registered node, evenly spread. It ends only if that fails.
async fn heartbeats(admin: &Admin, nodes: usize, registered: &AtomicUsize) -> Result<()> {
    let start = Instant::now();
    let beat = async |nth: usize| -> Result<()> {
        let mut due = interval_at(start + HEARTBEAT * nth as u32 / nodes as u32, HEARTBEAT);
        loop {
            due.tick().await;
            if nth < registered.load(Ordering::Relaxed) {
                let path = format!("{LEASES}/node-{nth}");
                admin.send("PATCH", &path, lease(nth)).await?;
            }
        }
    };
    try_join_all((0..nodes).map(beat)).await.map(drop)
}

async fn until_held(admin: &Admin, count: usize) -> Result<()> {
    let nodes = Api::<Node>::all(admin.0.clone());
    let mut changes = pin!(watcher(nodes, watcher::Config::default()).applied_objects());
    let (deadline, mut held) = (
        Instant::now() + SETTLE_TIMEOUT * count.div_ceil(USUAL_NODES.into()) as u32,
        HashSet::new(),
    );
    while held.len() < count {
        let Ok(change) = tokio::time::timeout_at(deadline, changes.try_next()).await else {
            anyhow::bail!("only {} of {count} dark nodes are held", held.len());
        };
        held.extend(change?.filter(is_held).map(|node| node.name_any()));
    }
    Ok(())
}

fn is_held(node: &Node) -> bool {
    let conditions = node.status.iter().flat_map(|status| &status.conditions);
    (conditions.flatten()).any(|condition| condition.reason.as_deref() == Some("PoolDisconnected"))
}

/// Collects each pod that is ever seen unready or going. It ends only if the watch fails.
async fn note_unready(admin: &Admin, unready: &mut HashSet<String>) -> Result<()> {
    let pods = Api::<Pod>::namespaced(admin.0.clone(), NAME);
    let mut changes = pin!(watcher(pods, watcher::Config::default()).touched_objects());
    while let Some(pod) = changes.try_next().await? {
        let conditions = pod.status.iter().flat_map(|status| &status.conditions);
        let is_ready = (conditions.flatten()).any(|it| it.type_ == "Ready" && it.status == "True");
        if !is_ready || pod.metadata.deletion_timestamp.is_some() {
            unready.insert(pod.name_any());
        }
    }
    anyhow::bail!("the watch of pods has ended")
}

fn node(nth: usize) -> Value {
    let pool = format!("pool-{}", nth / NODES_PER_POOL);
    let now = format!("{:.0}", Timestamp::now());
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "KubeletReady",
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    });
    let address = format!(
        "10.32.{}.{}",
        nth / NODES_PER_POOL,
        nth % NODES_PER_POOL + 1
    );
    json!({
        "metadata": {"name": format!("node-{nth}"), "labels": {POOL_LABEL: pool, SITE_LABEL: pool}},
        "status": {"conditions": [ready], "addresses": [{"type": "InternalIP", "address": address}]},
    })
}

fn lease(nth: usize) -> Value {
    let (name, now) = (format!("node-{nth}"), format!("{:.6}", Timestamp::now()));
    let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now});
    json!({"metadata": {"name": name}, "spec": spec})
}
