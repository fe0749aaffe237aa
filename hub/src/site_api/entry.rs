//! Objects as the site API holds them while it answers: as text, which is a tenth of their parsed size.

use std::collections::BTreeMap;

use bytes::Bytes;
use holdfast_core::pool::NodeName;
use holdfast_wire::json::text;
use holdfast_wire::object;
use http::StatusCode;
use serde_json::Value;

use crate::answer::Refusal;

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) json: Bytes,
    /// The peer that speaks for it; `None` for this node.
    pub(super) peer: Option<NodeName>,
}

/// All objects of one kind.
#[derive(Default)]
pub(super) struct Listing {
    /// By `namespace/name`.
    pub(super) entries: BTreeMap<String, Entry>,
    /// What may be missing or out of date.
    pub(super) warnings: Vec<String>,
}

impl Entry {
    pub(super) fn parse(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }
}

impl Listing {
    pub(super) fn add(&mut self, object: &Value, peer: Option<&NodeName>) {
        let (json, peer) = (object.to_string().into(), peer.cloned());
        self.entries.insert(key_of(object), Entry { json, peer });
    }
}

pub(super) fn key_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    object::key(text(&metadata["namespace"]), text(&metadata["name"]))
}

/// Does long work where it holds up no other client, and no roll call.
pub(super) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| Refusal::stated(StatusCode::INTERNAL_SERVER_ERROR, cause))
}
