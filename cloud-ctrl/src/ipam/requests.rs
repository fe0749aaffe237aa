//! The writes that addresses call for: records, the exhaustion taint, and the pools' totals.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::ipam::{Grant, Snapshot, Write};
use holdfast_proto::ipam::AddressCounts;
use holdfast_proto::names::{IP_EXHAUSTED, IP_NOT_READY_TAINT};
use holdfast_proto::node_addresses::{NodeAddresses, NodeAddressesSpec};
use k8s_openapi::api::core::v1::Taint;
use serde_json::json;

use crate::model::Model;
use crate::reconcile::{Outcome, Request, Verb};

const GROUP: &str = "/apis/holdfast.dev/v1alpha1";

pub fn record(model: &Model, node: &str, version: &str, write: &Write) -> Request {
    let object = |grant: &Grant| {
        let settings = grant.settings.as_ref();
        let pool = settings.and_then(|settings| model.pools.get(&settings.pool));
        let ipam = pool.and_then(|pool| pool.ipam.clone());
        json!(NodeAddresses::new(
            node,
            NodeAddressesSpec::new(grant, ipam)
        ))
    };
    let (verb, body) = match write {
        Write::Create(grant) => (Verb::Create, object(grant)),
        Write::Update(grant) => (Verb::Replace, object(grant)),
        Write::Delete | Write::DeleteIfNodeIsGone => (Verb::Delete, json!({})),
    };
    let freed = (*write == Write::DeleteIfNodeIsGone)
        .then(|| Outcome::Log(format!("node {node} is deleted; its addresses are free")));
    Request::new(verb, format!("{GROUP}/nodeaddresses/{node}"), version, body).telling(freed)
}

/// Taints the exhausted nodes. A hub removes the taint when it has an address again, so the
/// controller does only where the settings have gone.
pub fn taints(model: &Model, snapshot: &Snapshot, exhausted: &BTreeSet<String>) -> Vec<Request> {
    let mut requests = Vec::new();
    for (name, node) in &model.nodes {
        let old = &node.view.taints;
        let gate = |taint: &Taint| taint.key == IP_NOT_READY_TAINT;
        let ours = |taint: &Taint| gate(taint) && taint.value.as_deref() == Some(IP_EXHAUSTED);
        let pool = node.pool(model.purpose);
        let managed = pool.is_some_and(|pool| snapshot.pools.contains_key(pool));
        let (taints, news): (Vec<Taint>, _) = if exhausted.contains(name) && !old.iter().any(gate) {
            let taint = Taint {
                key: IP_NOT_READY_TAINT.into(),
                value: Some(IP_EXHAUSTED.into()),
                effect: "NoSchedule".into(),
                time_added: None,
            };
            let taints = old.iter().cloned().chain([taint]).collect();
            (taints, "has no address left, and takes no new pods")
        } else if !managed && old.iter().any(ours) {
            let taints = old.iter().filter(|it| !ours(it)).cloned().collect();
            (taints, "no longer waits for addresses")
        } else {
            continue;
        };
        let (path, body) = (
            format!("/api/v1/nodes/{name}"),
            json!({"spec": {"taints": taints}}),
        );
        let request = Request::new(Verb::MergePatch, path, &node.view.version, body);
        requests.push(request.telling(Some(Outcome::Log(format!("node {name} {news}")))));
    }
    requests
}

pub fn totals(model: &Model, snapshot: &Snapshot) -> Vec<Request> {
    let pools = snapshot.pools.keys();
    let mut totals: BTreeMap<_, _> = pools.map(|it| (it, AddressCounts::default())).collect();
    for record in snapshot.records.values() {
        if let Some((settings, report)) = record.grant.settings.as_ref().zip(record.report.as_ref())
            && let Some(total) = totals.get_mut(&settings.pool)
        {
            *total = *total + report.counts.v4.into() + report.counts.v6.into();
        }
    }
    let outdated = model.pools.iter().filter_map(|(name, pool)| {
        let total = totals.get(name);
        (pool.status.as_ref()?.ipam.as_ref() != total).then(|| {
            let (path, body) = (
                format!("{GROUP}/nodepools/{name}"),
                json!({"status": {"ipam": total}}),
            );
            Request::new(Verb::MergePatch, path, &pool.version, body).on("/status")
        })
    });
    outdated.collect()
}
