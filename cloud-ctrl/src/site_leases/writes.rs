//! The writes to Leases and Namespaces.

use holdfast_core::site_log;
use holdfast_proto::names::{SITE_CLAIM, SITE_FINALIZER, SITE_LABEL};
use holdfast_proto::site_leases::from_log;
use serde_json::{Value, json};

use super::views::{Claim, LeaseView, Marks};
use crate::reconcile::{Outcome, Request, Verb};

fn path(key: &str) -> String {
    match key.split_once('/') {
        Some((namespace, name)) => {
            format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")
        }
        None => format!("/api/v1/namespaces/{key}"),
    }
}

fn marking(key: &str, marks: &Marks, claim: Option<&Claim>, mut patch: Value) -> Request {
    patch["metadata"]["annotations"][SITE_CLAIM] = json!(claim.map(|it| json!(it).to_string()));
    let told = match claim {
        Some(Claim { pool, stage, .. }) => format!("{key} is at {stage:?} with pool {pool}"),
        None => format!("the cloud decides {key} again"),
    };
    Request::new(Verb::MergePatch, path(key), &marks.version, patch)
        .telling(Some(Outcome::Log(told)))
}

pub fn mark_namespace(name: &str, marks: &Marks, claim: Option<&Claim>) -> Request {
    marking(name, marks, claim, json!({}))
}

/// `change` is made in the same write.
pub fn mark_lease(
    key: &str,
    lease: &LeaseView,
    claim: Option<&Claim>,
    change: Option<Value>,
) -> Request {
    let others = lease
        .finalizers
        .iter()
        .map(String::as_str)
        .filter(|it| *it != SITE_FINALIZER);
    // The API server takes no new finalizer on an object that is being deleted.
    let keeps = !lease.marks.is_deleted || lease.finalizers.iter().any(|it| it == SITE_FINALIZER);
    let own = (claim.is_some() && keeps).then_some(SITE_FINALIZER);
    let mut patch = change.unwrap_or(json!({}));
    patch["metadata"]["finalizers"] = others.chain(own).collect();
    marking(key, &lease.marks, claim, patch)
}

/// The merge patch that gives the copy the site's spec and annotations, and the labels that it lacks.
pub fn difference(copy: &LeaseView, site: &site_log::Lease) -> Option<Value> {
    if copy.content == *site {
        return None;
    }
    let (old, new) = (json!(from_log(&copy.content)?), json!(from_log(site)?));
    let mut patch = Value::Null;
    for (part, pointer) in [
        ("spec", "/spec"),
        ("annotations", "/metadata/annotations"),
        ("labels", "/metadata/labels"),
    ] {
        let entries = |lease: &Value| lease.pointer(pointer).and_then(Value::as_object).cloned();
        let (old, new) = (
            entries(&old).unwrap_or_default(),
            entries(&new).unwrap_or_default(),
        );
        for key in old
            .keys()
            .chain(new.keys())
            .filter(|key| old.get(*key) != new.get(*key))
        {
            match part {
                "spec" => patch[part][key] = json!(new.get(key)),
                "labels" if old.contains_key(key) || key == SITE_LABEL => {}
                _ => patch["metadata"][part][key] = json!(new.get(key)),
            }
        }
    }
    Some(patch).filter(|patch| !patch.is_null())
}

pub fn copy(key: &str, lease: &LeaseView, change: Value) -> Request {
    Request::new(Verb::MergePatch, path(key), &lease.marks.version, change)
}

pub fn create(key: &str, site: &site_log::Lease, claim: &Claim) -> Option<Request> {
    let (site, name) = (from_log(site)?, key.split_once('/')?.1);
    let mut annotations = site.metadata.annotations.unwrap_or_default();
    annotations.insert(SITE_CLAIM.into(), json!(claim).to_string());
    let metadata = json!({
        "name": name, "labels": site.metadata.labels, "annotations": annotations,
        "ownerReferences": site.metadata.owner_references, "finalizers": [SITE_FINALIZER],
    });
    Some(Request::new(
        Verb::Create,
        path(key),
        "",
        json!({"metadata": metadata, "spec": site.spec}),
    ))
}

pub fn delete(key: &str, lease: &LeaseView) -> Request {
    Request::new(Verb::Delete, path(key), &lease.marks.version, json!({}))
}
