//! The node's addresses as metrics and in `/status`.

use std::fmt;

use holdfast_core::ipam::{Family, Supply};
use holdfast_proto::ipam::AddressCounts;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use serde::{Serialize, Serializer};
use serde_json::json;
use tokio::sync::watch;

use super::summary::Summary;

/// Reads the current numbers whenever it is scraped or serialized.
#[derive(Clone, Debug)]
pub struct Addresses(pub(crate) watch::Receiver<Summary>);

impl Serialize for Addresses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let summary = self.0.borrow().clone();
        let state = match summary.supply {
            None => "unconfirmed",
            Some(Supply::Unmanaged) => "unmanaged",
            Some(Supply::Filling) => "filling",
            Some(Supply::Ready | Supply::Refilling) => "ready",
            Some(Supply::Exhausted(_)) => "exhausted",
        };
        let mut status = json!({
            "state": state,
            "ipv4": AddressCounts::from(summary.counts.v4),
            "ipv6": AddressCounts::from(summary.counts.v6),
            "waiting": summary.waiting,
        });
        if let Some(problem) = &summary.problem {
            status["problem"] = problem.as_str().into();
        }
        let concerned = summary != Summary::default();
        concerned.then_some(status).serialize(serializer)
    }
}

impl Collector for Addresses {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let summary = self.0.borrow().clone();
        let help = "Pod addresses of this node, by family and state";
        let mut addresses =
            encoder.encode_descriptor("holdfast_hub_addresses", help, None, MetricType::Gauge)?;
        for (family, name) in [(Family::V4, "ipv4"), (Family::V6, "ipv6")] {
            let counts = summary.counts[family];
            for (state, count) in [
                ("used", counts.used),
                ("warm", counts.warm),
                ("cooling", counts.cooling),
                ("requested", counts.requested),
            ] {
                let labels = [("family", name), ("state", state)];
                addresses.encode_family(&labels)?.encode_gauge(&count)?;
            }
        }
        let help = "Pods that were refused an address and will ask again";
        encoder
            .encode_descriptor(
                "holdfast_hub_pods_awaiting_address",
                help,
                None,
                MetricType::Gauge,
            )?
            .encode_gauge(&summary.waiting)
    }
}
