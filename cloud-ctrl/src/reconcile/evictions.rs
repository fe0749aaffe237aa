//! Each pool's notice of the pods that its absent members must not run any longer.

use std::collections::BTreeSet;

use holdfast_proto::evictions::{EvictedPods, EvictionNotice, MAX_EVICTED, Statement};
use holdfast_proto::node_pool::NodePoolStatus;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::pools::status_patch;
use super::request::Request;
use crate::model::Model;

/// The writes that would bring the notices up to date, as far as `sign` can sign yet.
pub fn notices(
    model: &Model,
    mut sign: impl FnMut(&Statement) -> Option<EvictionNotice>,
) -> Vec<Request> {
    let writes = model.pools.iter().filter_map(|(name, pool)| {
        let status = pool.status.as_ref()?;
        let wanted = evicted(model, status, &pool.evicted);
        let notice = match wanted {
            _ if wanted == pool.evicted => return None,
            _ if wanted.is_empty() => None,
            // Nobody would pass it on, and it would only weigh on the first link to return.
            _ if status.connected == 0 => return None,
            _ => Some(sign(&Statement::new(Time(Timestamp::now()), wanted))?),
        };
        Some(status_patch(name, pool, json!({"evictions": notice})))
    });
    writes.collect()
}

/// What has been `stated` stays while its node is away, since a pod that is gone leaves no trace.
fn evicted(model: &Model, status: &NodePoolStatus, stated: &EvictedPods) -> EvictedPods {
    let is_away = |name: &&String| {
        let node = model.nodes.get(*name);
        node.is_some_and(|node| node.view.state.record.is_some())
    };
    let away = status.nodes.iter().map(|node| &node.name).filter(is_away);
    let all = away.flat_map(|node| {
        let uids = stated.get(node).into_iter().chain(model.evicted.on(node));
        uids.flatten().map(move |uid| (node, uid))
    });
    let mut pods = EvictedPods::new();
    for (node, uid) in BTreeSet::from_iter(all).into_iter().take(MAX_EVICTED) {
        pods.entry(node.clone()).or_default().insert(uid.clone());
    }
    pods
}
