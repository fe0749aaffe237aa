//! All pools' selectors in one object, so that the API server admits a Node update in one step
//! however many pools there are.
//!
//! The object is a Role with no rules. The API server keeps every Role in memory anyway, whereas a
//! ConfigMap as a policy's parameter would have it keep every ConfigMap.

use holdfast_proto::names::LEASE_NAMESPACE;
use serde_json::json;

use super::{Request, Verb};
use crate::model::{Model, Purpose};
use crate::view::pool::{GRANT_LABEL, SELECTORS_ANNOTATION};

const NAME: &str = "holdfast-selectors";

pub fn reconcile(model: &Model) -> Option<Request> {
    let pools = model
        .pools
        .values()
        .filter(|_| model.purpose == Purpose::Run);
    let lines = Vec::from_iter(pools.filter_map(|pool| pool.selector_line.as_deref()));
    let (table, known) = (lines.join("\n"), model.roles.get(NAME));
    let path =
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/roles/{NAME}");
    let (verb, version) = match known {
        None if table.is_empty() => return None,
        None => (Verb::Create, ""),
        Some(known) if table.is_empty() => {
            return Some(Request::new(Verb::Delete, path, &known.version, json!({})));
        }
        Some(known) if known.selectors.as_ref() == Some(&table) => return None,
        Some(known) => (Verb::Replace, known.version.as_str()),
    };
    let metadata = json!({"name": NAME, "labels": {GRANT_LABEL: ""}, "annotations": {SELECTORS_ANNOTATION: table}});
    Some(Request::new(
        verb,
        path,
        version,
        json!({"metadata": metadata}),
    ))
}
