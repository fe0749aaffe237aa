//! The pods that need a look, for those who do not use `kubectl`.

use holdfast_proto::names::{SPARE_GATE, SPARE_LABEL};
use holdfast_wire::json::{holds, items, text};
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
    /// `None` if the pod is ready, has done its work, or is a spare at rest.
    pub(super) fn of(pod: &Value) -> Option<Self> {
        if holds(pod, "Ready") || pod["status"]["phase"] == "Succeeded" || is_resting_spare(pod) {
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

fn is_resting_spare(pod: &Value) -> bool {
    let lists = ["initContainerStatuses", "containerStatuses"];
    let mut statuses = lists.iter().flat_map(|list| items(&pod["status"][list]));
    pod["metadata"]["labels"][SPARE_LABEL].is_string()
        && statuses.any(|it| text(&it["state"]["waiting"]["message"]).contains(SPARE_GATE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_spare_is_unwell_only_if_it_waits_for_something_else_than_its_gate() {
        for (missing, is_unwell) in [(SPARE_GATE, false), ("settings", true)] {
            let waiting = json!({"message": format!("configmap \"{missing}\" not found")});
            let pod = json!({
                "metadata": {"labels": {SPARE_LABEL: "till"}},
                "status": {"containerStatuses": [{"state": {"waiting": waiting}}]},
            });
            assert_eq!(UnwellPod::of(&pod).is_some(), is_unwell, "{missing}");
        }
    }
}
