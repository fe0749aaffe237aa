//! Gets, watch events and memory, with the peers taking turns.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::informers::{Informers, MORE_SLICES};
use super::meter::Meter;
use super::objects::config_path;
use super::peers::{self, DIRECT, HUB, KUBECTL_PROXY, NGINX, Peer};
use super::report::{Report, percentile};
use super::site::{NODE, Site};
use super::wire::{Connection, PROTOBUF};
use super::{Bench, offline};

const GETS_PER_ROUND: usize = 1000;
const GET_SPACING: Duration = Duration::from_millis(5);
/// Turns are short, so that the API server's pauses fall on all peers alike.
const GETS_PER_TURN: usize = 20;
/// For the tail of the latency, which takes many more samples than a mean.
const PAIRS_PER_ROUND: usize = 5000;
const PAIRED: [&str; 2] = [HUB, DIRECT];
const PAIR_SPACING: Duration = Duration::from_micros(2500);
const EVENTS_PER_ROUND: usize = 600;
const EVENT_SPACING: Duration = Duration::from_millis(10);
/// Long enough for the hub to save what it has taken in, which is part of its cost.
const AFTERMATH: Duration = Duration::from_millis(1200);

/// For each measure and peer, a sample from each round.
#[derive(Default)]
struct Samples(BTreeMap<(&'static str, &'static str), Vec<f64>>);

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let site = Site::usual(bench).await?;
    let mut peers = peers::start(&site, bench.args).await?;
    let mut samples = Samples::default();
    // The first get of each object opens connections, and is a write to the hub's store.
    gets(&site, &peers, site.size.configs, &mut Samples::default()).await?;
    for _ in 0..bench.rounds() {
        for peer in peers.iter().filter(|peer| peer.meter.is_some()) {
            let cpu = events(&site, peer, &[], bench.count(EVENTS_PER_ROUND)).await;
            let cpu = cpu.with_context(|| format!("through {}", peer.name))?;
            samples.add("cpu_per_event", peer, cpu);
        }
        gets(&site, &peers, bench.count(GETS_PER_ROUND), &mut samples).await?;
        tails(&site, &peers, bench.count(PAIRS_PER_ROUND), &mut samples).await?;
        peers.rotate_left(1);
    }
    for peer in peers.iter().filter(|peer| peer.name != "hub_tls") {
        if let Some(meter) = &peer.meter {
            samples.add("rss", peer, meter.peak_resident_mib()?);
        }
    }
    // After the peak of memory, which is the usual node's.
    peers.retain(|peer| [HUB, NGINX].contains(&peer.name));
    for _ in 0..bench.rounds() {
        for peer in &peers {
            let cpu = events(&site, peer, &MORE_SLICES, bench.count(EVENTS_PER_ROUND)).await;
            let cpu = cpu.with_context(|| format!("through {}", peer.name))?;
            samples.add("cpu_per_shared_event", peer, cpu);
        }
    }
    drop(peers);
    samples.report(bench.report);
    offline::measure(bench, &site).await
}

/// The CPU time in µs for each event, while all of the node's watches are open, and `more` of
/// the same events.
async fn events(site: &Site, peer: &Peer, more: &[&str], count: usize) -> Result<f64> {
    let mut informers = Informers::open(&peer.endpoint, NODE, site.size).await?;
    for target in more {
        informers.add(target, site.size.services).await?;
    }
    sleep(AFTERMATH).await;
    let (start, before) = (Instant::now(), cpu(peer)?);
    try_join_all((0..count).map(|nth| async move {
        sleep_until(start + EVENT_SPACING * nth as u32).await;
        site.admin.change_slice(nth % site.size.services).await
    }))
    .await?;
    informers.until_changes(count * (1 + more.len())).await?;
    sleep(AFTERMATH).await;
    Ok(micros(cpu(peer)? - before) / count as f64)
}

async fn gets(site: &Site, peers: &[Peer], count: usize, samples: &mut Samples) -> Result<()> {
    let mut tallies = Vec::new();
    for peer in peers {
        tallies.push((peer.endpoint.connect().await?, Duration::ZERO, Vec::new()));
    }
    sleep(AFTERMATH).await;
    for first in (0..count).step_by(GETS_PER_TURN) {
        for (peer, (connection, used, latencies)) in peers.iter().zip(&mut tallies) {
            let before = cpu(peer)?;
            let paths = (first..first + GETS_PER_TURN).map(|nth| nth % site.size.configs);
            let turn = turn(connection, paths.map(config_path)).await;
            latencies.extend(turn.with_context(|| format!("through {}", peer.name))?);
            *used += cpu(peer)? - before;
        }
    }
    for (peer, (_, used, latencies)) in peers.iter().zip(tallies) {
        samples.add("p50", peer, percentile(&latencies, 50));
        if !PAIRED.contains(&peer.name) {
            samples.add("p99", peer, percentile(&latencies, 99));
        }
        if peer.meter.is_some() {
            samples.add("cpu_per_get", peer, micros(used) / latencies.len() as f64);
        }
    }
    Ok(())
}

/// The tail is made of the API server's pauses. So the hub and the direct connection are asked in
/// pairs, in random order, and each pause is as likely to meet the one as the other.
async fn tails(site: &Site, peers: &[Peer], count: usize, samples: &mut Samples) -> Result<()> {
    let mut pair = Vec::new();
    for peer in peers.iter().filter(|peer| PAIRED.contains(&peer.name)) {
        pair.push((peer, peer.endpoint.connect().await?, Vec::new()));
    }
    let mut due = Instant::now();
    for nth in 0..count {
        fastrand::shuffle(&mut pair);
        for (_, connection, latencies) in &mut pair {
            let (path, start) = (config_path(nth % site.size.configs), Instant::now());
            connection.get(&path, PROTOBUF).await?;
            latencies.push(micros(start.elapsed()));
        }
        due = Instant::now().max(due + PAIR_SPACING);
        sleep_until(due).await;
    }
    for (peer, _, latencies) in pair {
        samples.add("p99", peer, percentile(&latencies, 99));
    }
    Ok(())
}

/// The latencies in µs.
async fn turn(
    connection: &mut Connection,
    paths: impl Iterator<Item = String>,
) -> Result<Vec<f64>> {
    let (mut due, mut latencies) = (Instant::now(), Vec::new());
    for path in paths {
        let start = Instant::now();
        connection.get(&path, PROTOBUF).await?;
        latencies.push(micros(start.elapsed()));
        due += GET_SPACING;
        sleep_until(due).await;
    }
    Ok(latencies)
}

fn cpu(peer: &Peer) -> Result<Duration> {
    peer.meter.as_ref().map_or(Ok(Duration::ZERO), Meter::cpu)
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

impl Samples {
    fn add(&mut self, measure: &'static str, peer: &Peer, sample: f64) {
        let samples = self.0.entry((measure, peer.name)).or_default();
        samples.push(sample);
    }

    fn report(&self, report: &mut Report) {
        for ((measure, peer), samples) in &self.0 {
            let unit = if *measure == "rss" { "MiB" } else { "us" };
            report.add(format!("{measure}_{peer}"), unit, samples);
        }
        for (measure, peer, target) in [
            ("cpu_per_get", NGINX, 1.2),
            ("cpu_per_event", KUBECTL_PROXY, 0.9),
            ("cpu_per_shared_event", NGINX, 0.9),
            ("p99", DIRECT, 1.15),
            ("rss", KUBECTL_PROXY, 0.35),
        ] {
            let of = |peer| self.0.get(&(measure, peer)).map_or(&[][..], Vec::as_slice);
            let key = format!("{measure}_vs_{peer}");
            report.add_ratio(&key, of(HUB), of(peer)).at_most(target);
        }
    }
}
