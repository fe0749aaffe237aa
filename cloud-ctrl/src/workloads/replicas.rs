//! A pod on a held node looks ready, so stock controllers may keep it in the place of one in reach.

use std::collections::BTreeSet;

use holdfast_core::policy::PodReady;
use serde_json::json;

use crate::model::{Model, Purpose};
use crate::reconcile::{Request, Verb, pod_path};
use crate::view::namespace_of;
use crate::view::pod::{DELETION_COST, DeletionCost, HELD_COST, PodView, Workload};

fn serves_in_reach(model: &Model, pod: &PodView) -> bool {
    pod.state.active && pod.state.ready == PodReady::True && model.is_in_reach(&pod.node)
}

/// Has a scale-down take a held pod first, where its site has another of its ReplicaSet in reach.
pub fn deletion_costs(model: &Model) -> Vec<Request> {
    fn site_of<'a>(
        model: &'a Model,
        key: &'a str,
        pod: &'a PodView,
    ) -> Option<(&'a str, &'a str, Option<&'a str>)> {
        Some((
            namespace_of(key),
            pod.owned_by(Workload::ReplicaSet)?,
            model.pool_of(&pod.node),
        ))
    }
    let held = model
        .nodes
        .keys()
        .filter(|node| model.purpose == Purpose::Run && model.is_held(node));
    let troubled = BTreeSet::from_iter(held.map(|node| model.pool_of(node)));
    let peers = model
        .nodes
        .keys()
        .filter(|node| troubled.contains(&model.pool_of(node)));
    let serving = peers
        .flat_map(|node| model.pods_on(node))
        .filter(|it| serves_in_reach(model, it.1));
    let served = BTreeSet::from_iter(serving.filter_map(|(key, pod)| site_of(model, key, pod)));
    let pods = model.pods.iter().filter(|it| it.1.state.active);
    Vec::from_iter(pods.filter_map(|(key, pod)| {
        let goes_first = !served.is_empty()
            && model.is_held(&pod.node)
            && site_of(model, key, pod).is_some_and(|it| served.contains(&it));
        let cost = match (pod.deletion_cost, goes_first) {
            (DeletionCost::Unset, true) => Some(HELD_COST),
            (DeletionCost::Lowered, false) => None,
            _ => return None,
        };
        let patch = json!({"metadata": {"annotations": {DELETION_COST: cost}}});
        Some(Request::new(
            Verb::MergePatch,
            pod_path(key),
            &pod.version,
            patch,
        ))
    }))
}

/// Whether the pod serves, and its only fellow replicas that seem to are on held nodes.
pub fn is_last_in_reach(model: &Model, key: &str) -> bool {
    let is_replica = |pod: &&PodView| {
        [Workload::ReplicaSet, Workload::StatefulSet]
            .iter()
            .any(|kind| pod.owned_by(*kind).is_some())
    };
    let Some(pod) = model
        .pods
        .get(key)
        .filter(is_replica)
        .filter(|it| serves_in_reach(model, it))
    else {
        return false;
    };
    let namespace = namespace_of(key);
    let pods = model
        .pods
        .range(format!("{namespace}/")..format!("{namespace}0"))
        .map(|it| it.1);
    let mut fellows =
        pods.filter(|it| it.owner == pod.owner && it.uid != pod.uid && it.state.active);
    fellows.clone().any(|it| model.is_held(&it.node))
        && !fellows.any(|it| serves_in_reach(model, it))
}
