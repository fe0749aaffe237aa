//! A pool of three in which nothing changes.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::Bench;
use super::informers::Informers;
use super::meter::{MIB, Meter};
use super::site::{NODE, NODES, Site};

/// For what follows a start. The last of it is the Node's condition `OfflineReady`, which the hub
/// writes after 30 s and looks at again until 75 s.
const SETTLING_SECONDS: usize = 90;

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let site = Site::usual(bench).await?;
    let mut informers = Informers::open(&site.hub_tls()?, NODE, site.size).await?;
    sleep(Duration::from_secs(
        bench.count(SETTLING_SECONDS).max(15) as u64
    ))
    .await;
    let mut hubs = Vec::new();
    for node in NODES {
        let meter = Meter::hub(&site.cluster, node).await?;
        ensure!(
            meter.bytes_written()? > 0,
            "the testbed's folder is not on a disk; set TMPDIR to a folder that is"
        );
        hubs.push((meter.cpu()?, meter.bytes_written()?, meter));
    }
    let span = bench.span(1);
    sleep(span).await;
    informers.check()?;

    let (mut busiest, mut most_written) = (Duration::ZERO, 0);
    for (cpu, written, meter) in hubs {
        busiest = busiest.max(meter.cpu()? - cpu);
        most_written = most_written.max(meter.bytes_written()? - written);
    }
    let percent = 100.0 * busiest.div_duration_f64(span);
    bench.report.add("idle_cpu", "%", &[percent]).at_most(0.3);
    let hourly = [most_written as f64 / MIB * Duration::from_hours(1).div_duration_f64(span)];
    (bench.report.add("idle_writes", "MiB/h", &hourly)).at_most(1.0);
    Ok(())
}
