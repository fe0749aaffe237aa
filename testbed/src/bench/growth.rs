//! What a node ten times the usual one costs.

use anyhow::Result;

use super::Bench;
use super::informers::{self, Informers};
use super::meter::Meter;
use super::objects::Size;
use super::offline::{self, millis};
use super::report::median;
use super::site::{NODE, Site};
use super::wire::PROTOBUF;

/// Samples at one size.
#[derive(Default)]
struct Cost {
    /// From an offline start until every informer has had its list.
    boot_ms: Vec<f64>,
    list_ms: Vec<f64>,
    /// The peak of a process that has taken in the node and holds its watches.
    memory_mib: Vec<f64>,
}

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let mut site = Site::usual(bench).await?;
    let usual = cost(&site, bench.rounds()).await?;
    site.grow(Size::tenths(bench.count(100))).await?;
    let large = cost(&site, bench.rounds()).await?;

    let mut growth = |name: &str, unit, of: fn(&Cost) -> &Vec<f64>| {
        let (usual, large) = (of(&usual), of(&large));
        bench.report.add(format!("{name}_at_1x"), unit, usual);
        bench.report.add(format!("{name}_at_10x"), unit, large);
        median(large) / median(usual)
    };
    let time = growth("offline_boot", "ms", |cost| &cost.boot_ms);
    growth("offline_list", "ms", |cost| &cost.list_ms);
    let memory = growth("rss", "MiB", |cost| &cost.memory_mib);
    let larger = [time.max(memory)];
    let ratio = bench.report.add_ratio("growth_at_10x", &larger, &[1.0]);
    ratio.at_most(10.0);
    Ok(())
}

async fn cost(site: &Site, rounds: usize) -> Result<Cost> {
    let (hub, mut cost) = (site.hub_tls()?, Cost::default());
    site.restart_hub().await?;
    let mut informers = Informers::open(&hub, NODE, site.size).await?;
    site.until_saved().await?;
    informers.check()?;
    let meter = Meter::hub(&site.cluster, NODE).await?;
    cost.memory_mib.push(meter.peak_resident_mib()?);
    for _ in 0..rounds {
        let (started, mut connection) = offline::start(site, &hub).await?;
        for (target, least) in informers::lists(NODE, site.size) {
            informers::list(&mut connection, &target, least).await?;
        }
        cost.boot_ms.push(millis(started.elapsed()));
        (cost.list_ms).push(offline::list_time(&mut connection, PROTOBUF).await?);
    }
    site.cluster.heal(NODE).await?;
    site.until_online().await?;
    Ok(cost)
}
