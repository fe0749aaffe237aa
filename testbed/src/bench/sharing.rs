//! Bytes on the uplinks of pools that share their watches, beside a node with no hub.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::{Instant, interval, sleep};

use super::Bench;
use super::informers::{Informers, SLICES};
use super::meter::Meter;
use super::objects::{Admin, Size};
use super::site;
use crate::{Cluster, Kubelet, NodeSpec};

const CHANGES: usize = 200;
const CHURN: Duration = Duration::from_millis(200);
/// A watch that began before its node's feed joins that at its next bookmark.
const SETTLING: Duration = Duration::from_secs(75);

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let (admin, services) = (Admin::prepare(&bench.cluster).await?, bench.count(200));
    let size = Size {
        services,
        ..Size::default()
    };
    admin.grow("", Size::default(), size).await?;
    copies(bench, &admin, services).await?;
    real_site(bench, &admin, services).await
}

/// A pool, and last a node outside it. A real one has no hub. On a light one the hub only shows
/// the meter the way to its network.
async fn add_site(
    cluster: &Cluster,
    pool: &str,
    size: usize,
    kubelet: Kubelet,
) -> Result<(Vec<String>, Vec<Meter>)> {
    let spec = json!({"apiVersion": "holdfast.dev/v1alpha1", "kind": "NodePool", "metadata": {"name": pool}, "spec": {"sharedWatches": true}});
    cluster.apply(&spec.to_string()).await?;
    let names = Vec::from_iter((0..=size).map(|nth| format!("{pool}-{nth}")));
    for (nth, name) in names.iter().enumerate() {
        let (hub, member) = (
            nth < size || kubelet == Kubelet::Light,
            NodeSpec::new(name, pool),
        );
        let pool = member.pool.clone().filter(|_| nth < size);
        cluster
            .add_nodes(&[NodeSpec {
                hub,
                pool,
                kubelet,
                ..member
            }])
            .await?;
    }
    cluster.wait_until_pooled(pool).await?;
    let program = if kubelet == Kubelet::Real {
        "kubelet"
    } else {
        "holdfast-hub"
    };
    let meters = try_join_all(
        names
            .iter()
            .map(|name| Meter::on_node(cluster, name, program)),
    )
    .await?;
    Ok((names, meters))
}

/// KiB on each uplink while `work` runs, and on the last one apart.
async fn traffic(
    meters: &[Meter],
    work: impl Future<Output = Result<()>>,
) -> Result<(Vec<f64>, f64)> {
    let read = || {
        meters
            .iter()
            .map(|it| it.traffic("uplink"))
            .collect::<Result<Vec<_>>>()
    };
    let before = read()?;
    work.await?;
    let mut kib = Vec::from_iter(
        read()?
            .iter()
            .zip(before)
            .map(|(after, before)| (after - before) as f64 / 1024.0),
    );
    let direct = kib.pop().unwrap_or_default();
    Ok((kib, direct))
}

/// Five nodes with two watchers each, beside one direct watcher.
async fn copies(bench: &mut Bench<'_>, admin: &Admin, services: usize) -> Result<()> {
    let cluster = &bench.cluster;
    let (names, meters) = add_site(cluster, "five", 5, Kubelet::Light).await?;
    let pooled = names[..5]
        .iter()
        .flat_map(|name| [(); 2].map(|()| site::hub_tls(cluster, name)));
    let mut watchers = Vec::new();
    for endpoint in [site::direct(cluster, &names[5])].into_iter().chain(pooled) {
        let mut watcher = Informers::none(&endpoint?).await?;
        watcher.add(SLICES, services).await?;
        watchers.push(watcher);
    }
    sleep(Duration::from_secs(10)).await;
    let mut delays = Vec::new();
    let changing = async {
        for count in 1..=CHANGES {
            let arrivals = watchers
                .iter_mut()
                .map(async |it| it.until_changes(count).await.map(|()| Instant::now()));
            let (arrivals, ()) =
                tokio::try_join!(try_join_all(arrivals), admin.change_slice(count % services))?;
            delays.extend(
                arrivals[1..]
                    .iter()
                    .map(|at| (*at - arrivals[0]).as_secs_f64() * 1000.0),
            );
        }
        Ok(())
    };
    let (ours, theirs) = traffic(&meters, changing).await?;
    delays.sort_by(f64::total_cmp);
    let report = &mut *bench.report;
    (report.add_ratio(
        "pool_copies_vs_one_watcher",
        &[ours.iter().sum()],
        &[theirs],
    ))
    .at_most(1.5);
    (report.add(
        "pool_event_delay_p99",
        "ms",
        &[delays[delays.len() * 99 / 100]],
    ))
    .at_most(50.0);
    cluster.remove_site("five").await
}

/// Ten nodes with a kubelet, kube-proxy and CoreDNS each.
async fn real_site(bench: &mut Bench<'_>, admin: &Admin, services: usize) -> Result<()> {
    let (size, span) = (bench.count(10).max(2), bench.span(5));
    let (_, meters) = add_site(&bench.cluster, "real", size, Kubelet::Real).await?;
    sleep(SETTLING).await;
    let resting = async {
        sleep(span).await;
        Ok(())
    };
    let at_rest = traffic(&meters, resting).await?;
    let churning = async {
        let (end, mut steps) = (Instant::now() + span, interval(CHURN));
        while steps.tick().await < end {
            admin.change_slice(fastrand::usize(..services)).await?;
        }
        Ok(())
    };
    let under_churn = traffic(&meters, churning).await?;
    for (name, (ours, theirs), target) in [
        ("pool_at_rest", at_rest, 1.0),
        ("pool_under_churn", under_churn, 0.15),
    ] {
        let per_minute = |kib: &f64| kib * 60.0 / span.as_secs_f64();
        let report = &mut *bench.report;
        report.add(
            format!("{name}_hub"),
            "KiB/min",
            &Vec::from_iter(ours.iter().map(per_minute)),
        );
        report.add(format!("{name}_direct"), "KiB/min", &[per_minute(&theirs)]);
        (report.add_ratio(
            &format!("{name}_vs_direct"),
            &[ours.iter().sum()],
            &[theirs * size as f64],
        ))
        .at_most(target);
    }
    Ok(())
}
