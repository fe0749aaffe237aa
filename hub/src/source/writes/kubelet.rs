//! The kubelet's own writes that must not fail offline.

use std::sync::Arc;

use http::Method;
use http::header::USER_AGENT;
use serde_json::{Map, Value, json};

use super::write::{STRATEGIC_PATCH, Write};
use crate::answer::Answer;
use crate::cache::{Identity, Views};
use crate::message;
use crate::source::events::EventQueue;

/// A JSON map from each CSI driver to its name for the node.
const NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";

pub(super) struct KubeletWrites {
    pub views: Arc<Views>,
    pub queue: Arc<EventQueue>,
}

impl KubeletWrites {
    /// The answer to a write of the node's that the API server has not taken.
    pub fn answer(&self, write: &Write<'_>) -> Option<Answer> {
        let seen = write.in_views(&self.views, Identity::Node)?;
        let (object, body, target) = (seen.object?, write.json()?, &write.target);
        let is_status_patch = write.method() == Method::PATCH && target.subresource == "status";
        match target.resource.plural.as_str() {
            "pods" | "nodes" if is_status_patch && is_only_status(&body) && is_kubelets(write) => {}
            "nodes" if is_status_patch => self.add_node_ids(write, &object, &body)?,
            "csinodes" if write.method() == Method::PUT => {
                self.add_drivers(write, &object, &body)?
            }
            _ => return None,
        }
        Some(Answer::json(seen.confirmed, &object))
    }

    /// A driver that cannot register mounts nothing, and a clean shutdown has taken it off both objects.
    fn add_node_ids(&self, write: &Write<'_>, node: &Value, patch: &Value) -> Option<()> {
        let ids = |object: &Value| -> Map<String, Value> {
            let text = object["metadata"]["annotations"][NODE_IDS].as_str();
            text.and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default()
        };
        let setting = |ids: &Value| json!({"metadata": {"annotations": {NODE_IDS: ids}}});
        let (path, wanted) = (write.request.head.uri.path(), ids(patch));
        let only_adds =
            !wanted.is_empty() && ids(node).keys().all(|driver| wanted.contains_key(driver));
        if !only_adds || *patch != setting(&patch["metadata"]["annotations"][NODE_IDS]) {
            return None;
        }
        let mut all = self
            .queue
            .owed(path)
            .map(|owed| ids(&owed))
            .unwrap_or_default();
        all.extend(wanted);
        let patch = setting(&Value::from(all).to_string().into());
        self.queue.owe(
            Identity::Node,
            (&Method::PATCH, path),
            STRATEGIC_PATCH,
            &patch,
        )
    }

    fn add_drivers(&self, write: &Write<'_>, csi_node: &Value, update: &Value) -> Option<()> {
        let drivers = |object: &Value| {
            object["spec"]["drivers"]
                .as_array()
                .cloned()
                .unwrap_or_default()
        };
        let (path, listed) = (write.request.head.uri.path(), drivers(csi_node));
        let mut added = drivers(update);
        let keeps_all = listed.iter().all(|driver| added.contains(driver));
        added.retain(|driver| !listed.contains(driver));
        if !keeps_all || added.is_empty() {
            return None;
        }
        let mut all = self
            .queue
            .owed(path)
            .map(|owed| drivers(&owed))
            .unwrap_or_default();
        all.retain(|earlier| added.iter().all(|driver| driver["name"] != earlier["name"]));
        all.extend(added);
        self.queue.owe(
            Identity::Node,
            (&Method::PATCH, path),
            STRATEGIC_PATCH,
            &json!({"spec": {"drivers": all}}),
        )
    }
}

/// The kubelet sends a status again every 10 s, until its watch shows it. So nothing is lost if it is
/// told that the object is as it was. Told of a failure, it logs the whole patch each time.
fn is_kubelets(write: &Write<'_>) -> bool {
    message::header(&write.request.head.headers, &USER_AGENT).starts_with("kubelet/")
}

fn is_only_status(patch: &Value) -> bool {
    let has_only = |value: &Value, allowed: &[&str]| {
        let keys = value.as_object().into_iter().flat_map(Map::keys);
        keys.into_iter().all(|key| allowed.contains(&key.as_str()))
    };
    has_only(patch, &["metadata", "status"]) && has_only(&patch["metadata"], &["uid"])
}
