//! The metrics that have a `pool` label. They are made from each pool's status as they are scraped.

use std::sync::Arc;

use holdfast_proto::fleet::SiteState;
use holdfast_proto::node_pool::{MeshState, NodePoolStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::model::Model;

type Named = (String, Arc<NodePoolStatus>);
type Reading = fn(&NodePoolStatus) -> i64;

#[rustfmt::skip]
const GAUGES: [(&str, &str, Reading); 8] = [
    ("mesh_broken", "Whether some hubs of a pool cannot reach each other", |it| it.mesh.as_ref().is_some_and(|mesh| mesh.state == MeshState::Broken).into()),
    ("spares_missing", "Spare pods that a pool's Deployments ask for, and that could not start now", |it| it.spares.as_ref().map_or(0, |spares| spares.wanted.saturating_sub(spares.waiting).into())),
    ("pool_since_timestamp_seconds", "When the pool's state began", |it| seconds(&it.summary.since)),
    ("pool_hold_ends_timestamp_seconds", "When maxHold runs out for a held member, or 0", |it| seconds(&it.summary.hold_ends)),
    ("pool_credentials_expiry_timestamp_seconds", "When the first of the members' certificates expires, or 0", |it| seconds(&it.summary.credentials_expire)),
    ("pool_offline_unready", "Whether a member would not survive a reboot without the cloud", |it| it.summary.conditions.iter().flatten().any(|it| it.reason == "MemberNotReady").into()),
    ("pool_lost_nodes", "Members that are lost", |it| it.lost.into()),
    ("pool_cut_off_nodes", "Members that are held", |it| i64::from(it.delegated) + i64::from(it.silent)),
];

#[derive(Clone, Debug, Default)]
pub struct PoolMetrics(Arc<Mutex<Vec<Named>>>);

impl PoolMetrics {
    pub fn handle_pass(&self, model: &Model) {
        let pools = model.pools.iter();
        *self.0.lock() = pools
            .map(|(name, pool)| (name.clone(), pool.status.clone().unwrap_or_default()))
            .collect();
    }
}

impl Collector for PoolMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let pools = self.0.lock().clone();
        for (name, help, read) in GAUGES {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (pool, status) in &pools {
                ConstGauge::new(read(status))
                    .encode(metric.encode_family(&[("pool", pool.as_str())])?)?;
            }
        }
        let mut metric = encoder.encode_descriptor(
            "pool_state",
            "Whether the pool is in each state",
            None,
            MetricType::Gauge,
        )?;
        for ((pool, status), state) in pools
            .iter()
            .flat_map(|pool| SiteState::ALL.map(|state| (pool, state)))
        {
            let labels = [("pool", pool.clone()), ("state", format!("{state:?}"))];
            ConstGauge::new(i64::from(status.summary.state == Some(state)))
                .encode(metric.encode_family(&labels)?)?;
        }
        let mut metric = encoder.encode_descriptor(
            "pool_hubs",
            "The releases of the pool's hubs",
            None,
            MetricType::Gauge,
        )?;
        for (pool, status) in &pools {
            let labels = [
                ("pool", pool.clone()),
                (
                    "versions",
                    status
                        .summary
                        .hub_versions
                        .clone()
                        .unwrap_or_default()
                        .join(" "),
                ),
            ];
            ConstGauge::new(1_i64).encode(metric.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

fn seconds(time: &Option<Time>) -> i64 {
    time.as_ref().map_or(0, |it| it.0.as_second())
}
