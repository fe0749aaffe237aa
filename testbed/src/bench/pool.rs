//! A pool of 100 real hubs, all but the leader cut off.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use holdfast_proto::names::{CLOUD_DELEGATE, DELEGATED_BY, LEASE_NAMESPACE};
use holdfast_proto::node_pool::NodePool;
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep, timeout_at};

use super::Bench;
use super::meter::Meter;
use super::objects::NAME;
use crate::{Cluster, NodeSpec};

/// Longer than a hub keeps a connection that it no longer uses.
const SETTLING: Duration = Duration::from_secs(45);
/// Half of a lease's duration.
const LEASE_TARGET_SECONDS: f64 = 20.0;

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let (cluster, span) = (bench.cluster.clone(), bench.span(1));
    let names: Vec<String> = (1..=bench.count(100))
        .map(|nth| format!("{NAME}-{nth}"))
        .collect();
    let (mut booted, mut per_peer) = (0, Vec::new());
    for size in [names.len() / 2, names.len()] {
        let newcomers = names[std::mem::replace(&mut booted, size)..size].iter();
        let specs: Vec<_> = newcomers.map(|name| NodeSpec::new(name, NAME)).collect();
        cluster.add_nodes(&specs).await?;
        cluster.wait_until_pooled(NAME).await?;
        sleep(SETTLING).await;
        let rate = lan_rate(&cluster, &names[..size], span).await?;
        (bench.report).add(format!("lan_with_{size}_nodes"), "KiB/s", &[rate]);
        per_peer.push([rate / (size - 1) as f64]);
    }
    (bench.report).add_ratio("lan_per_peer_when_doubled", &per_peer[1], &per_peer[0]);

    let pools = Api::<NodePool>::all(cluster.client().await?);
    let status = pools.get(NAME).await?.status.unwrap_or_default();
    let leader = status.leader.context("the pool has lost its leader")?;
    let meter = Meter::hub(&cluster, &leader).await?;
    let peers: Vec<&String> = names.iter().filter(|name| **name != leader).collect();
    let (start, cpu) = (Instant::now(), meter.cpu()?);
    let cut = async {
        // Each lease is seen to be renewed by its own node first.
        sleep(cluster.timings().lease_duration() / 3).await;
        for peer in &peers {
            cluster.cut(peer).await?;
        }
        Ok(())
    };
    let end = start + SETTLING + span;
    let (gaps, ()) = tokio::try_join!(longest_gaps(&cluster, &leader, &peers, end), cut)?;

    let report = &mut *bench.report;
    let longest = [gaps.iter().copied().fold(0.0, f64::max)];
    (report.add("longest_lease_gap", "s", &longest)).at_most(LEASE_TARGET_SECONDS);
    let percent = 100.0 * (meter.cpu()? - cpu).div_duration_f64(start.elapsed());
    report.add("pool_leader_cpu", "%", &[percent]);
    report.add("pool_leader_rss", "MiB", &[meter.peak_resident_mib()?]);
    Ok(())
}

/// KiB a second on the whole LAN.
async fn lan_rate(cluster: &Cluster, nodes: &[String], span: Duration) -> Result<f64> {
    let mut hubs = Vec::new();
    for node in nodes {
        hubs.push(Meter::hub(cluster, node).await?);
    }
    let total = || -> Result<u64> { hubs.iter().map(|hub| hub.traffic("lan")).sum() };
    let before = total()?;
    sleep(span).await;
    // Each byte was counted as sent and as received.
    Ok((total()? - before) as f64 / 2048.0 / span.as_secs_f64())
}

/// For each peer, the most seconds between two renewals by itself or by the leader.
async fn longest_gaps(
    cluster: &Cluster,
    leader: &str,
    peers: &[&String],
    end: Instant,
) -> Result<Vec<f64>> {
    let leases = Api::<Lease>::namespaced(cluster.client().await?, LEASE_NAMESPACE);
    let mut renewals = pin!(watcher(leases, watcher::Config::default()).applied_objects());
    let mut seen: HashMap<String, (Instant, Duration, bool)> = HashMap::new();
    while let Ok(lease) = timeout_at(end, renewals.try_next()).await {
        let lease = lease?.context("the watch of leases has ended")?;
        let delegate = lease.annotations().get(DELEGATED_BY).map(String::as_str);
        if delegate != Some(CLOUD_DELEGATE) {
            let now = Instant::now();
            let first = (now, Duration::ZERO, false);
            let (last, longest, by_leader) = seen.entry(lease.name_any()).or_insert(first);
            (*last, *longest) = (now, (now - *last).max(*longest));
            *by_leader = delegate == Some(leader);
        }
    }
    let gap = |peer: &&String| {
        let (last, longest, by_leader) = seen.get(*peer).context("a peer has no lease")?;
        ensure!(*by_leader, "{leader} does not delegate for {peer}");
        Ok(end
            .saturating_duration_since(*last)
            .max(*longest)
            .as_secs_f64())
    };
    peers.iter().map(gap).collect()
}
