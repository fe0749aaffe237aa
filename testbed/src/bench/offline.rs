//! The hub without its uplink: how soon it answers after a start, and how fast it lists.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::CACHE_HEADER;

use super::informers::{self, SERVICES};
use super::report::median;
use super::site::{NODE, Site};
use super::wire::{Connection, Endpoint, JSON, PROTOBUF};
use super::{Bench, SETTLE_TIMEOUT};
use crate::Process;

const LISTS_PER_ROUND: usize = 11;

pub(super) async fn measure(bench: &mut Bench<'_>, site: &Site) -> Result<()> {
    let (hub, direct) = (site.hub_tls()?, site.direct()?);
    let (mut starts, mut lists) = (Vec::new(), <[[Vec<f64>; 2]; 2]>::default());
    for _ in 0..bench.rounds() {
        let mut online = hub.connect().await?;
        for (accept, [_, theirs]) in [PROTOBUF, JSON].into_iter().zip(&mut lists) {
            online
                .get(&informers::first_request(SERVICES), accept)
                .await?;
            theirs.push(list_time(&mut direct.connect().await?, accept).await?);
        }
        let (started, mut offline) = start(site, &hub).await?;
        starts.push(millis(started.elapsed()));
        informers::list(&mut offline, SERVICES, site.size.services).await?;
        for (accept, [ours, _]) in [PROTOBUF, JSON].into_iter().zip(&mut lists) {
            ours.push(list_time(&mut offline, accept).await?);
        }
        site.cluster.heal(NODE).await?;
        site.until_online().await?;
    }
    let report = &mut *bench.report;
    for (name, [ours, theirs]) in ["list", "json_list"].into_iter().zip(lists) {
        report.add(format!("{name}_direct"), "ms", &theirs);
        report.add(format!("{name}_offline"), "ms", &ours);
        let key = format!("offline_{name}_vs_direct");
        report.add_ratio(&key, &ours, &theirs).at_most(0.2);
    }
    report.add("first_answer", "ms", &starts).at_most(200.0);
    Ok(())
}

/// Kills the hub, cuts its link silently and starts it. Returns when that was, once the hub has
/// listed the node's pods from its cache.
pub(super) async fn start(site: &Site, hub: &Endpoint) -> Result<(Instant, Connection)> {
    site.until_saved().await?;
    site.cluster.kill(NODE, Process::Hub).await?;
    site.cluster.cut(NODE).await?;
    let pods = informers::first_request(&informers::pods(NODE));
    let started = Instant::now();
    site.cluster.start_process(NODE, Process::Hub).await?;
    let mut connection = loop {
        match hub.connect().await {
            Ok(connection) => break connection,
            Err(_) if started.elapsed() < SETTLE_TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Err(cause) => return Err(cause).context("the hub does not start"),
        }
    };
    let answer = connection.get(&pods, PROTOBUF).await?;
    let is_cached = answer.headers().contains_key(CACHE_HEADER);
    ensure!(is_cached, "the hub was online though its link was cut");
    Ok((started, connection))
}

/// The median time in ms from asking for the Services to having them all, unpacked.
pub(super) async fn list_time(connection: &mut Connection, accept: &str) -> Result<f64> {
    let (target, mut times) = (informers::first_request(SERVICES), Vec::new());
    for _ in 0..LISTS_PER_ROUND {
        let start = Instant::now();
        connection.get(&target, accept).await?;
        times.push(millis(start.elapsed()));
    }
    Ok(median(&times))
}

pub(super) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
