//! `kubectl get pods -A` with `site.kubeconfig`, at a dark site of 10 full nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;

use super::objects::{Admin, NAME, PODS, for_each, pod};
use super::{Bench, SETTLE_TIMEOUT};
use crate::{CLOUD, Cluster, NodeSpec, Process, wait};

const NODES: usize = 10;
const PODS_PER_NODE: usize = 110;
const TARGET_SECONDS: f64 = 1.0;

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let (cluster, pods) = (bench.cluster.clone(), NODES * bench.count(PODS_PER_NODE));
    let names = Vec::from_iter((1..=NODES).map(|nth| format!("{NAME}-{nth}")));
    let specs = Vec::from_iter(names.iter().map(|name| NodeSpec::new(name, NAME)));
    cluster.add_nodes(&specs).await?;
    cluster.wait_until_pooled(NAME).await?;
    let admin = Admin::prepare(&cluster).await?;
    for_each(0..pods, |nth| {
        admin.send("POST", PODS, pod(nth, &names[nth % NODES], &[]))
    })
    .await?;
    let all = Api::<Pod>::namespaced(admin.0.clone(), NAME);
    let running = ListParams::default().fields("status.phase=Running");
    wait::until("the pods to run", SETTLE_TIMEOUT, || async {
        Ok((all.list_metadata(&running).await?.items.len() == pods).then_some(()))
    })
    .await?;
    for name in &names {
        cluster.cut(name).await?;
    }
    // Else it would spend the site's processors on holding the pods.
    cluster.kill(CLOUD, Process::ApiServer).await?;
    let (asker, victim) = (&names[0], &names[NODES - 1]);
    wait::until("the site to be dark", SETTLE_TIMEOUT, || async {
        Ok((cluster.hub_status(asker).await?["uplink"] == "down").then_some(()))
    })
    .await?;

    for figure in ["kubectl_get_pods", "kubectl_get_pods_one_dead"] {
        let mut seconds = Vec::new();
        for _ in 0..bench.rounds() {
            seconds.push(get_pods(&cluster, asker, pods).await?.as_secs_f64());
        }
        (bench.report.add(figure, "s", &seconds)).at_most(TARGET_SECONDS);
        // The next rounds begin before the pool has found that out.
        if cluster.host(victim).await?.powered {
            cluster.power_off(victim).await?;
        }
    }
    Ok(())
}

/// From the start of the program to its end.
async fn get_pods(cluster: &Cluster, node: &str, expected: usize) -> Result<Duration> {
    let mut kubectl = cluster.command(node, "kubectl");
    kubectl
        .arg("--kubeconfig")
        .arg(cluster.hub_state_dir(node).join("site.kubeconfig"));
    kubectl.args(["get", "pods", "--all-namespaces", "--no-headers"]);
    let start = Instant::now();
    let output = kubectl.output().await?;
    let (took, listed) = (
        start.elapsed(),
        output.stdout.split(|byte| *byte == b'\n').count() - 1,
    );
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        listed == expected,
        "kubectl lists {listed} of {expected} pods: {said}"
    );
    Ok(took)
}
