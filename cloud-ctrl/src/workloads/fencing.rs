//! Taints a lost node out of service after its pool's `fenceAfter`, until it is back and clean.

use std::collections::BTreeMap;

use holdfast_core::Moment;
use holdfast_core::policy::{Recorded, Verdict};
use holdfast_proto::names::FENCED;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use crate::clock::time_of_day;
use crate::events::Note;
use crate::model::{Model, Purpose};
use crate::reconcile::{Outcome, Request, Verb};
use crate::view::node::{NodeView, OUT_OF_SERVICE_TAINT};

#[derive(Default)]
pub struct Fencing {
    /// By the node's UID. If both replicas restart, the time begins again.
    lost_since: BTreeMap<String, Moment>,
}

impl Fencing {
    pub fn plan(&mut self, model: &Model, now: Moment) -> Vec<Request> {
        let (before, mut requests) = (std::mem::take(&mut self.lost_since), Vec::new());
        for (name, known) in &model.nodes {
            let (node, ruling) = (&known.view, model.judge.ruling(now, name));
            let is_lost = matches!(ruling.map(|it| it.verdict), Some(Verdict::Lost(_)));
            if node.taints.iter().any(is_fence) {
                // Its kubelet learns what was deleted only once its link has held.
                let is_back = ruling
                    .is_some_and(|it| it.verdict == Verdict::Connected && it.away_since.is_none());
                let is_clean = || {
                    model.is_in_reach(name)
                        && model.pods_on(name).all(|it| !it.1.departure.has_begun)
                };
                if model.purpose == Purpose::Uninstall || (is_back && is_clean()) {
                    requests.push(write(name, node, None));
                }
            } else if is_lost
                && matches!(model.absence(name), Some(Recorded::Lost(_)))
                && !node.out_of_service
            {
                let since = before.get(&node.uid).copied().unwrap_or(now);
                self.lost_since.insert(node.uid.clone(), since);
                let limit = model
                    .pool_of(name)
                    .and_then(|pool| model.pools.get(pool)?.fence_after);
                if limit.is_some_and(|limit| now.since(since) >= limit) {
                    let taint = json!({"key": OUT_OF_SERVICE_TAINT, "value": FENCED, "effect": "NoExecute", "timeAdded": time_of_day()});
                    requests.push(write(name, node, Some(taint)));
                }
            }
        }
        requests
    }
}

fn is_fence(taint: &Taint) -> bool {
    taint.key == OUT_OF_SERVICE_TAINT && taint.value.as_deref() == Some(FENCED)
}

fn write(name: &str, node: &NodeView, fence: Option<Value>) -> Request {
    let (reason, message) = match fence {
        Some(_) => (
            "NodeFenced",
            "The node has been lost for its pool's fenceAfter. Its pods are deleted by force, and its volumes detached.",
        ),
        None => ("NodeUnfenced", "The node is no longer out of service."),
    };
    let note = Note {
        node: name.to_owned(),
        uid: node.uid.clone(),
        warning: fence.is_some(),
        reason,
        message: message.to_owned(),
    };
    let others = node
        .taints
        .iter()
        .filter(|it| !is_fence(it))
        .map(|it| json!(it));
    let patch = json!({"spec": {"taints": Vec::from_iter(others.chain(fence))}});
    Request::new(
        Verb::MergePatch,
        format!("/api/v1/nodes/{name}"),
        &node.version,
        patch,
    )
    .telling(Some(Outcome::Event(note)))
}
