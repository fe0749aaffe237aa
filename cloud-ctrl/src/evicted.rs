//! The pods that were evicted from nodes that are away, and that something has replaced.

use std::collections::BTreeSet;

use holdfast_core::policy::{Record, Recorded};
use holdfast_proto::evictions::EvictedPods;

use crate::view::pod::{PodView, Replaced};

#[derive(Default)]
pub struct Evicted(EvictedPods);

impl Evicted {
    /// Looks at a pod as it was last seen, on a node with this record.
    pub fn handle_pod(&mut self, record: Option<Record>, pod: &PodView, is_gone: bool) {
        let is_evicted = record.is_some_and(|record| {
            matches!(record.state, Recorded::Lost(_)) || pod.departure.is_for_a_taint
        });
        let is_replaced = match pod.departure.replaced {
            Replaced::WhenDeleted => is_gone || pod.departure.has_begun,
            Replaced::WhenGone => is_gone,
            Replaced::Never => false,
        };
        if is_evicted && is_replaced {
            let uids = self.0.entry(pod.node.clone()).or_default();
            uids.insert(pod.uid.clone());
        }
    }

    /// The node is back, or deleted.
    pub fn forget(&mut self, node: &str) {
        self.0.remove(node);
    }

    /// The pods that go with a lost node, of which `present` are still there. On one that is out of
    /// service, the garbage collector can remove a pod before the loss is recorded.
    pub fn count_lost<'a>(
        &'a self,
        node: &str,
        present: impl Iterator<Item = &'a PodView>,
    ) -> usize {
        let going = present.filter(|pod| {
            (pod.state.active || pod.departure.has_begun)
                && !matches!(pod.departure.replaced, Replaced::Never)
        });
        let gone = self.on(node).into_iter().flatten();
        BTreeSet::from_iter(going.map(|pod| &pod.uid).chain(gone)).len()
    }

    pub fn on(&self, node: &str) -> Option<&BTreeSet<String>> {
        self.0.get(node)
    }
}

#[cfg(test)]
mod tests {
    use holdfast_core::Moment;
    use holdfast_core::policy::{Hold, Loss};
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_counts_once_something_can_have_replaced_it() {
        let (lost, held) = (Recorded::Lost(Loss::Dead), Recorded::Held(Hold::Delegated));
        let by_taint = "DeletionByTaintManager";
        // Whether it counts while it runs, while it terminates, and when it is gone.
        let cases = [
            (Some(lost), "ReplicaSet", "", [false, true, true]),
            (Some(lost), "StatefulSet", by_taint, [false, false, true]),
            (Some(lost), "DaemonSet", by_taint, [false; 3]),
            (Some(lost), "Node", "", [false; 3]),
            (Some(held), "ReplicaSet", "", [false; 3]),
            (Some(held), "ReplicaSet", by_taint, [false, true, true]),
            (None, "ReplicaSet", by_taint, [false; 3]),
        ];
        for (state, kind, reason, expected) in cases {
            let counts = |(deleted, is_gone): (Option<&str>, bool)| {
                let owner = json!({"apiVersion": "v1", "kind": kind, "name": "o", "uid": "o", "controller": true});
                let pod = json!({
                    "metadata": {"uid": "p", "ownerReferences": [owner], "deletionTimestamp": deleted},
                    "spec": {"nodeName": "n", "containers": []},
                    "status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]},
                });
                let pod = serde_json::from_value::<Pod>(pod).unwrap().into();
                let (since, excluded) = (Moment::default(), false);
                let record = state.map(|state| Record {
                    state,
                    since,
                    excluded,
                });
                let mut evicted = Evicted::default();
                evicted.handle_pod(record, &pod, is_gone);
                if evicted.on("n").is_some() {
                    let present = (!is_gone).then_some(&pod);
                    assert_eq!(evicted.count_lost("n", present.into_iter()), 1);
                }
                evicted.on("n").is_some()
            };
            let deleted = Some("2026-01-02T03:04:05Z");
            let stages = [(None, false), (deleted, false), (deleted, true)];
            assert_eq!(stages.map(counts), expected, "{state:?} {kind} {reason}");
        }
    }
}
