//! The hub's memory while pods, their ConfigMaps and Secrets, and endpoints come and go.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, interval};

use super::informers::{self, Informers};
use super::meter::Meter;
use super::objects::{self, PODS, config_path};
use super::report::median;
use super::site::{NODE, Site};
use super::wire::{Endpoint, PROTOBUF};
use super::{Bench, SETTLE_TIMEOUT};
use crate::wait;

/// In each step a pod is replaced by one with new names, and so many endpoints change.
const STEP: Duration = Duration::from_secs(1);
const CHANGES_PER_STEP: usize = 10;
const PASSING_PODS: usize = 10;
/// kube-proxy and the kubelet list everything again after so many steps.
const STEPS_BETWEEN_LISTS: usize = 60;

pub(super) async fn measure(bench: &mut Bench<'_>) -> Result<()> {
    let site = Site::usual(bench).await?;
    let (hub, meter) = (site.hub_tls()?, Meter::hub(&site.cluster, NODE).await?);
    let mut informers = Informers::open(&hub, NODE, site.size).await?;
    let (mut passing, mut resident) = (VecDeque::new(), Vec::new());
    let (end, mut steps) = (Instant::now() + bench.span(30), interval(STEP));
    while steps.tick().await < end {
        let step = resident.len();
        let nth = site.size.configs + step;
        passing.push_back((nth, start_pod(&site, &hub, nth).await?));
        if passing.len() > PASSING_PODS
            && let Some((oldest, _watch)) = passing.pop_front()
        {
            for path in [format!("{PODS}/pod-{oldest}"), config_path(oldest)] {
                site.admin.send("DELETE", &path, json!({})).await?;
            }
        }
        for _ in 0..CHANGES_PER_STEP {
            let service = fastrand::usize(..site.size.services);
            site.admin.change_slice(service).await?;
        }
        informers.check()?;
        if step % STEPS_BETWEEN_LISTS == STEPS_BETWEEN_LISTS - 1 {
            drop(informers);
            informers = Informers::open(&hub, NODE, site.size).await?;
        }
        resident.push(meter.resident_mib()?);
    }

    // The first third is for buffers to reach their working size.
    let thirds: Vec<&[f64]> = resident.chunks(resident.len().div_ceil(3)).collect();
    for (name, third) in ["first", "second", "last"].into_iter().zip(&thirds) {
        (bench.report).add(format!("churn_rss_{name}_third"), "MiB", third);
    }
    if let [_, second, last] = thirds[..] {
        let (second, last) = ([median(second)], [median(last)]);
        bench.report.add_ratio("churn_growth", &last, &second);
    }
    Ok(())
}

/// Creates a pod with a ConfigMap or Secret of its own, which it reads and watches as a kubelet does.
async fn start_pod(site: &Site, hub: &Endpoint, nth: usize) -> Result<Informers> {
    site.admin.create_config(nth).await?;
    let pod = objects::pod(nth, NODE, &[nth]);
    site.admin.send("POST", PODS, pod).await?;
    wait::until(
        "the node's right to a new object",
        SETTLE_TIMEOUT,
        || async {
            let mut connection = hub.connect().await?;
            connection.get(&config_path(nth), PROTOBUF).await?;
            let mut informer = Informers::none(hub).await?;
            informer.add(&informers::config(nth), 1).await?;
            Ok(Some(informer))
        },
    )
    .await
}
