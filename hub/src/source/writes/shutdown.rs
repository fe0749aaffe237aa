//! Keeps a clean shutdown from ending pods for good.
//!
//! The kubelet stops each pod and calls it finished. The cloud would delete or replace it, and the
//! node would have nothing to start if it booted in the dark. So the cloud hears only that the pod
//! is not ready, and the node's pods fare as after a power cut.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

const MESSAGE: &str = "Pod was terminated in response to imminent node shutdown.";
/// A node that still runs by then has called its shutdown off, and will not start those pods again.
const CALLED_OFF_AFTER: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(super) struct Shutdown {
    began: Mutex<Option<Instant>>,
}

pub(super) fn is_mentioned_in(patch: &[u8]) -> bool {
    memchr::memmem::find(patch, MESSAGE.as_bytes()).is_some()
}

impl Shutdown {
    /// The patch of `pod`'s status to send instead.
    pub fn soften(&self, pod: &Value, patch: Value) -> Option<Value> {
        let began = *self.began.lock().get_or_insert_with(Instant::now);
        without_end(pod, patch).filter(|_| began.elapsed() < CALLED_OFF_AFTER)
    }
}

fn without_end(pod: &Value, mut patch: Value) -> Option<Value> {
    if pod["spec"]["restartPolicy"] != "Always" || !pod["metadata"]["deletionTimestamp"].is_null() {
        return None;
    }
    let status = patch.get_mut("status")?.as_object_mut()?;
    for field in ["phase", "reason", "message"] {
        status.remove(field);
    }
    let earlier = pod["status"]["conditions"].as_array().into_iter().flatten();
    let was_disrupted = earlier
        .into_iter()
        .any(|it| it["type"] == "DisruptionTarget");
    for list in ["conditions", "$setElementOrder/conditions"] {
        if let Some(Value::Array(conditions)) = status.get_mut(list) {
            conditions.retain(|it| was_disrupted || it["type"] != "DisruptionTarget");
        }
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_always_restarts_is_kept_from_ending() {
        let (ready, disrupted) = (
            json!({"type": "Ready", "status": "False"}),
            json!({"type": "DisruptionTarget"}),
        );
        let patch = json!({"status": {
            "phase": "Failed", "reason": "Terminated", "message": MESSAGE,
            "conditions": [disrupted, ready], "$setElementOrder/conditions": [disrupted, {"type": "Ready"}],
        }});
        let softened = json!({"status": {"conditions": [ready], "$setElementOrder/conditions": [{"type": "Ready"}]}});
        for (pod, expected) in [
            (json!({"spec": {"restartPolicy": "Always"}}), Some(softened)),
            (json!({"spec": {"restartPolicy": "OnFailure"}}), None),
            (
                json!({"spec": {"restartPolicy": "Always"}, "metadata": {"deletionTimestamp": "now"}}),
                None,
            ),
        ] {
            assert_eq!(without_end(&pod, patch.clone()), expected);
        }
    }
}
