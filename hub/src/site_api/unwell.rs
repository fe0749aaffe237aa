//! The pods that need a look, for those who do not use `kubectl`.

use holdfast_wire::json::{holds, text};
use holdfast_wire::table::PodSummary;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unwell {
    pub(crate) pods: Vec<UnwellPod>,
    /// Why there may be more.
    pub(crate) gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnwellPod {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) node: String,
    pub(crate) ready: String,
    pub(crate) status: String,
    pub(crate) restarts: String,
}

impl UnwellPod {
    /// `None` if the pod is ready, or has done its work.
    pub(super) fn of(pod: &Value) -> Option<Self> {
        if holds(pod, "Ready") || pod["status"]["phase"] == "Succeeded" {
            return None;
        }
        let summary = PodSummary::of(pod, Timestamp::now());
        Some(Self {
            namespace: text(&pod["metadata"]["namespace"]).to_owned(),
            name: text(&pod["metadata"]["name"]).to_owned(),
            node: text(&pod["spec"]["nodeName"]).to_owned(),
            ready: summary.ready,
            status: summary.status,
            restarts: summary.restarts,
        })
    }
}
