//! Removes one taint at a time, and never writes the others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_wire::Version;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::Instant;

use super::conditions::record_event;
use crate::cloud::{Failure, NodeClients, answer};
use crate::taint_barrier::TaintBarrier;

const RETRY: Duration = Duration::from_millis(500);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(5);

struct Attempt {
    /// The Node's resourceVersion. A newer one is worth another attempt at once.
    version: Option<String>,
    again_at: Instant,
    refused: bool,
}

pub struct Remover {
    barrier: TaintBarrier,
    attempts: BTreeMap<String, Attempt>,
}

impl Remover {
    pub fn new(barrier: TaintBarrier) -> Self {
        let attempts = BTreeMap::new();
        Self { barrier, attempts }
    }

    /// Removes the taints whose keys are `open`. Returns whether `node` still shows any.
    pub async fn remove(
        &mut self,
        clients: &NodeClients,
        node: &Node,
        open: &BTreeSet<&str>,
    ) -> bool {
        let taints = taints_of(node).iter().enumerate();
        let due: Vec<_> = taints.filter(|(_, it)| open.contains(&*it.key)).collect();
        let is_due = |key: &String| due.iter().any(|(_, taint)| taint.key == *key);
        self.attempts.retain(|key, _| is_due(key));
        // From the end, so that each removal leaves the other indices as they were.
        for &(index, taint) in due.iter().rev() {
            let (key, version) = (&taint.key, node.resource_version());
            let last = self.attempts.get(key);
            if last.is_some_and(|it| it.version == version && Instant::now() < it.again_at) {
                continue;
            }
            let removal = (taint.effect == "NoExecute").then(|| self.barrier.begin_removal());
            let outcome = remove_at(clients, node, index, key).await;
            match &outcome {
                Ok(version) => {
                    if let Some(removal) = removal {
                        removal.end_once_seen(*version);
                    }
                    let message = format!("Removed the startup taint {key}.");
                    record_event(clients, node, "Normal", "StartupTaintRemoved", &message);
                }
                Err(Failure::Refused(cause)) if last.is_none_or(|it| !it.refused) => {
                    let message =
                        format!("Cannot remove the taint {key}: {cause}; see docs/csi.md.");
                    record_event(clients, node, "Warning", "StartupTaintRefused", &message);
                }
                Err(_) => {}
            }
            let refused = matches!(outcome, Err(Failure::Refused(_)));
            let attempt = Attempt {
                version,
                again_at: Instant::now() + if refused { RETRY_AFTER_REFUSAL } else { RETRY },
                refused,
            };
            self.attempts.insert(key.clone(), attempt);
        }
        !due.is_empty()
    }
}

/// The API server applies the patch to the Node as it is then. If the taint has moved, or the Node
/// is another, a test fails and nothing changes.
async fn remove_at(
    clients: &NodeClients,
    node: &Node,
    index: usize,
    key: &str,
) -> Result<Version, Failure> {
    let operations = serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/uid", "value": node.uid()},
        {"op": "test", "path": format!("/spec/taints/{index}/key"), "value": key},
        {"op": "remove", "path": format!("/spec/taints/{index}")},
    ]));
    let patch = Patch::Json::<()>(operations.map_err(|it| Failure::Refused(it.to_string()))?);
    let nodes = Api::<Node>::all(clients.hub_client().ok_or(Failure::Passing)?);
    let written =
        answer(nodes.patch_metadata(&clients.name, &PatchParams::default(), &patch)).await?;
    Ok(written
        .resource_version()
        .and_then(|it| it.parse().ok())
        .unwrap_or_default())
}

pub fn taints_of(node: &Node) -> &[Taint] {
    let taints = node.spec.as_ref().and_then(|spec| spec.taints.as_deref());
    taints.unwrap_or_default()
}
