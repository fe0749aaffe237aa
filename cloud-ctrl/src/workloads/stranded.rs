//! Frees the pods that the scheduler bound to a node after its cut, before it was marked NotReady.

use std::collections::BTreeMap;

use holdfast_core::policy::NodeReady;
use jiff::Timestamp;
use serde_json::json;

use super::jobs::JobView;
use crate::clock::time_of;
use crate::model::{Model, Purpose};
use crate::reconcile::{Outcome, Request, Verb, pod_path};
use crate::view::namespace_of;
use crate::view::pod::Workload;

/// In seconds. By then the scheduler knows of the mark. A pod bound later tolerates it, and would come back.
const SCHEDULER_LAG: i64 = 3;
/// In seconds, from the first renewal by another. By then the hub keeps new pods from its kubelet.
const OUTAGE_BEGUN: i64 = 5;

pub fn deletions(model: &Model, jobs: &BTreeMap<String, JobView>) -> Vec<Request> {
    let mut requests = Vec::new();
    for (name, known) in model
        .nodes
        .iter()
        .filter(|it| model.purpose == Purpose::Run && model.is_held(it.0))
    {
        let (node, closed) = (&known.view, known.view.ready_changed + SCHEDULER_LAG);
        let is_marked = matches!(node.state.ready, NodeReady::Unknown(_))
            && Timestamp::now().as_second() > closed;
        let Some(record) = node.state.record.filter(|_| is_marked) else {
            continue;
        };
        let arrived = (model.leases.get(name)).and_then(|it| it.view.unstarted_pods.as_ref());
        for (key, pod) in model.pods_on(name).filter(|it| it.1.state.active) {
            let Some((bound, owner)) = pod
                .unstarted_since
                .filter(|at| *at <= closed)
                .zip(pod.owner.as_ref())
            else {
                continue;
            };
            // A pod that was bound a moment before the cut looks the same from here, and serves.
            let was_never_seen = bound >= time_of(record.since).as_second() + OUTAGE_BEGUN
                || arrived.is_some_and(|uids| !uids.contains(&pod.uid));
            let has_retries = || {
                jobs.get(&format!("{}/{}", namespace_of(key), owner.name))
                    .is_some_and(|it| it.has_retries)
            };
            let may_go = match owner.kind {
                Workload::ReplicaSet | Workload::StatefulSet => true,
                Workload::Job => has_retries(),
                _ => false,
            };
            if !(was_never_seen && may_go) {
                continue;
            }
            let options = json!({"gracePeriodSeconds": 0});
            let told = Outcome::Log(format!(
                "deleted {key}, which was bound to {name} after its cut"
            ));
            requests.push(
                Request::new(Verb::Delete, pod_path(key), &pod.version, options)
                    .telling(Some(told)),
            );
        }
    }
    requests
}
