//! Bytes on the uplinks of two real nodes: one that leads a pool of three, and one with no hub.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use super::Bench;
use super::meter::Meter;
use super::objects::{NAME, Size};
use super::site::{NODE, NODES, Site};
use crate::{Kubelet, NodeSpec};

const DIRECT: &str = "direct-1";
/// Long enough for every client to have come back, with client-go's longest back-off of 60 s.
const RECOVERY: Duration = Duration::from_secs(120);
const CHANGES_IN_OUTAGE: usize = 10;

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let real = |name: &str, site: &str| NodeSpec {
        kubelet: Kubelet::Real,
        ..NodeSpec::new(name, site)
    };
    let mut site = Site::led_by(&bench.cluster, real(NODE, NAME)).await?;
    let direct = NodeSpec {
        hub: false,
        pool: None,
        ..real(DIRECT, "direct")
    };
    let cluster = &bench.cluster;
    cluster.add_nodes(&[direct]).await?;
    // With no pods the clients use least, so the hub's own traffic weighs most.
    let dns = "/apis/apps/v1/namespaces/kube-system/daemonsets/coredns";
    site.admin.send("DELETE", dns, json!({})).await?;
    let services = bench.count(1000);
    let size = Size {
        services,
        ..Size::default()
    };
    site.grow(size).await?;
    let nodes = [
        Meter::on_node(cluster, NODE, "kubelet").await?,
        Meter::on_node(cluster, DIRECT, "kubelet").await?,
    ];
    let span = bench.span(10);
    sleep(span.min(RECOVERY)).await;
    let at_rest = traffic(&nodes, span).await?;

    let hosts = || NODES.into_iter().chain([DIRECT]);
    for host in hosts() {
        cluster.cut(host).await?;
    }
    for nth in 0..CHANGES_IN_OUTAGE {
        sleep(span / CHANGES_IN_OUTAGE as u32).await;
        site.admin.change_slice(nth).await?;
    }
    for host in hosts() {
        cluster.heal(host).await?;
    }
    let after_outage = traffic(&nodes, RECOVERY).await?;
    site.until_online().await?;

    let per_minute = at_rest.map(|kib| kib * 60.0 / span.as_secs_f64());
    for (name, unit, [ours, theirs], target) in [
        ("uplink_at_rest", "KiB/min", per_minute, 1.5),
        ("uplink_after_outage", "KiB", after_outage, 1.0),
    ] {
        let report = &mut *bench.report;
        report.add(format!("{name}_hub"), unit, &[ours]);
        report.add(format!("{name}_direct"), unit, &[theirs]);
        (report.add_ratio(&format!("{name}_vs_direct"), &[ours], &[theirs])).at_most(target);
    }
    Ok(())
}

/// KiB on each node's uplink from now on.
async fn traffic([ours, theirs]: &[Meter; 2], span: Duration) -> Result<[f64; 2]> {
    let read = || anyhow::Ok([ours.traffic("uplink")?, theirs.traffic("uplink")?]);
    let before = read()?;
    sleep(span).await;
    let after = read()?;
    Ok([0, 1].map(|node| (after[node] - before[node]) as f64 / 1024.0))
}
