//! Carries out the planner's writes for each node.

use holdfast_core::Moment;
use holdfast_core::policy::pace::Class;
use holdfast_core::policy::{
    HubSign, NodeReady, Record, Recorded, TaintWrite, Verdict, Write, plan_past_refusals,
    plan_taints,
};
use holdfast_proto::names::{HELD_TAINT, NODE_RECORD, POOL_ANNOTATION, POOL_LABEL};
use serde_json::{Value, json};

use super::wording::explain;
use super::{Outcome, Request, Verb, leases, pod_path, pods};
use crate::clock::time_of_day;
use crate::events::Note;
use crate::model::{KnownNode, Model};
use crate::view::node::{EXCLUDE_DISRUPTION, NodeView, UNREACHABLE_TAINT};
use crate::view::record;

const STOCK_UNKNOWN: (&str, &str) = ("NodeStatusUnknown", "Kubelet stopped posting node status.");
const RELEASED: (&str, &str) = (
    "NodeReleased",
    "Holdfast has undone its changes to the node and its pods.",
);

/// One of the planner's writes to a node or its pods.
pub struct Planned<'a> {
    pub class: Class,
    name: &'a str,
    node: &'a NodeView,
    write: Write<String>,
}

impl Planned<'_> {
    pub fn object(&self) -> String {
        match &self.write {
            Write::Tolerations(key, _) | Write::PodReady(key, _) => pod_path(key),
            Write::Record { .. } | Write::NodeUnknown(_) => node_path(self.name),
        }
    }

    pub fn into_request(self, model: &Model) -> Option<Request> {
        let (name, node) = (self.name, self.node);
        Some(match self.write {
            Write::Record { record, excluded } => recording(name, node, record, excluded),
            Write::NodeUnknown(reason) => marking(name, node, reason.is_some()),
            Write::Tolerations(key, next) => pods::tolerations(&key, model.pods.get(&key)?, &next),
            Write::PodReady(key, ready) => pods::readiness(&key, model.pods.get(&key)?, ready),
        })
    }
}

/// The requests are to be offered first: a taint must not wait for a record that a policy refuses.
pub fn reconcile<'a>(
    model: &Model,
    now: Moment,
    name: &'a str,
    known: &'a KnownNode,
) -> (Vec<Request>, Vec<Planned<'a>>) {
    let mut requests = Vec::new();
    let Some(ruling) = model.judge.ruling(now, name) else {
        return (requests, Vec::new());
    };
    let node = &known.view;
    let pod_states = model.pods_on(name).map(|(key, pod)| (key, &pod.state));
    let is_refused = |key: &String| model.refused_pods.contains_key(key);
    let writes = plan_past_refusals(now, ruling, &node.state, pod_states.clone(), is_refused);
    let taints = plan_taints(
        ruling,
        &node.state,
        node.is_closed(),
        pod_states.map(|(_, pod)| pod),
    );

    let handed_back = ruling.verdict == Verdict::Unmanaged && writes.is_empty();
    if let Some(lease) = model.leases.get(name) {
        let is_carried = lease.view.sign == HubSign::Carried;
        if lease.view.annotated && (handed_back || !lease.is_delegated()) {
            requests.push(leases::cleaning(name, lease));
        } else if is_carried && known.pool(model.purpose).is_none() {
            requests.push(leases::ending_probe(name, lease));
        } else if !is_carried
            && ruling.verdict == Verdict::Connected
            && model.judge.wants_probe(now, name)
        {
            requests.push(leases::probing(name, lease));
        }
    }

    requests.extend(taints.map(|write| tainting(name, node, write)));
    let planned = Vec::from_iter(writes.into_iter().map(|write| Planned {
        class: Class::of(&write, ruling.verdict),
        name,
        node,
        write,
    }));

    let unlabelled = known
        .pool(model.purpose)
        .filter(|pool| node.labels.get(POOL_LABEL) != Some(pool));
    // One write to the node is under way at a time, and the planner's matter more.
    let is_busy = planned.iter().any(|it| !it.class.is_to_pod);
    if unlabelled != node.pool_annotation.as_ref() && !is_busy {
        let body = json!({"metadata": {"annotations": {POOL_ANNOTATION: unlabelled}}});
        requests.push(patch(Verb::MergePatch, name, node, body));
    }
    (requests, planned)
}

fn recording(name: &str, node: &NodeView, record: Option<Record>, excluded: bool) -> Request {
    let mut body =
        json!({"metadata": {"annotations": {NODE_RECORD: record.map(record::encode_node)}}});
    if excluded != node.state.excluded {
        body["metadata"]["labels"] = json!({EXCLUDE_DISRUPTION: excluded.then_some("true")});
    }
    let state = record.map(|record| record.state);
    let note = (state != node.state.record.map(|old| old.state)).then(|| {
        let (reason, message) = state.map_or(RELEASED, explain);
        Outcome::Event(Note {
            node: name.to_owned(),
            uid: node.uid.clone(),
            warning: matches!(state, Some(Recorded::Held(_) | Recorded::Lost(_))),
            reason,
            message: message.to_owned(),
        })
    });
    patch(Verb::MergePatch, name, node, body).telling(note)
}

fn tainting(name: &str, node: &NodeView, write: TaintWrite) -> Request {
    let kept = node.taints.iter().filter(|taint| taint.key != HELD_TAINT);
    let mut taints = Vec::from_iter(kept.map(|taint| json!(taint)));
    taints.extend(match write {
        TaintWrite::Close => Some(json!({"key": HELD_TAINT, "effect": "NoSchedule"})),
        TaintWrite::Reopen => None,
        TaintWrite::Evict => Some(
            json!({"key": UNREACHABLE_TAINT, "effect": "NoExecute", "timeAdded": time_of_day()}),
        ),
    });
    patch(
        Verb::MergePatch,
        name,
        node,
        json!({"spec": {"taints": taints}}),
    )
}

/// The planner gives a reason of ours only once the record says the same.
fn marking(name: &str, node: &NodeView, ours: bool) -> Request {
    let record = node.state.record.filter(|_| ours);
    let (reason, message) = record.map_or(STOCK_UNKNOWN, |record| explain(record.state));
    let mut condition =
        json!({"type": "Ready", "status": "Unknown", "reason": reason, "message": message});
    if !matches!(node.state.ready, NodeReady::Unknown(_)) {
        condition["lastTransitionTime"] = time_of_day().into();
    }
    let body = json!({"status": {"conditions": [condition]}});
    patch(Verb::StrategicPatch, name, node, body).on("/status")
}

fn patch(verb: Verb, name: &str, node: &NodeView, body: Value) -> Request {
    Request::new(verb, node_path(name), &node.version, body)
}

fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}
