//! One write to the API server, as data.

use serde_json::Value;

use crate::events::{Note, Recorder, Remark};

/// Nothing of an answer is read but its status, so the API server need not encode the object.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Replace,
    Delete,
    MergePatch,
    StrategicPatch,
    JsonPatch,
}

/// What to tell once a write has succeeded.
#[derive(Debug)]
pub enum Outcome {
    Event(Note),
    Log(String),
    Remark(Remark),
}

impl Outcome {
    pub fn tell(self, recorder: &Recorder) {
        match self {
            Self::Event(note) => recorder.record(note),
            Self::Remark(remark) => recorder.record(remark),
            Self::Log(line) => tracing::info!("{line}"),
        }
    }
}

#[derive(Debug)]
pub struct Request {
    pub verb: Verb,
    /// The object's path, also when it is yet to be created.
    pub object: String,
    /// Empty, or a slash and a name.
    pub subresource: &'static str,
    /// The resourceVersion that the write depends on; empty for a new object.
    pub version: String,
    pub body: Value,
    pub outcome: Option<Outcome>,
}

/// The key of the pod that has this path.
pub fn pod_at(path: &str) -> Option<String> {
    let (namespace, name) = path
        .strip_prefix("/api/v1/namespaces/")?
        .split_once("/pods/")?;
    Some(format!("{namespace}/{name}"))
}

/// The path of the pod that has this key.
pub fn pod_path(key: &str) -> String {
    format!("/api/v1/namespaces/{}", key.replacen('/', "/pods/", 1))
}

/// The name of the node that has this path.
pub fn node_at(path: &str) -> Option<String> {
    path.strip_prefix("/api/v1/nodes/").map(str::to_owned)
}

impl Request {
    /// A write that fails unless the object is still at `version`.
    pub fn new(verb: Verb, object: String, version: &str, mut body: Value) -> Self {
        match (verb, &mut body) {
            (Verb::Create, _) => {}
            (Verb::Delete, body) => body["preconditions"]["resourceVersion"] = version.into(),
            (_, Value::Array(operations)) => operations.push(serde_json::json!({
                "op": "replace", "path": "/metadata/resourceVersion", "value": version,
            })),
            (_, body) => body["metadata"]["resourceVersion"] = version.into(),
        }
        Self {
            verb,
            object,
            subresource: "",
            version: version.to_owned(),
            body,
            outcome: None,
        }
    }

    pub fn on(self, subresource: &'static str) -> Self {
        Self {
            subresource,
            ..self
        }
    }

    pub fn telling(self, outcome: Option<Outcome>) -> Self {
        Self { outcome, ..self }
    }

    pub fn to_http(&self) -> Result<http::Request<Vec<u8>>, http::Error> {
        let (method, content_type) = match self.verb {
            Verb::Create => ("POST", "application/json"),
            Verb::Replace => ("PUT", "application/json"),
            Verb::Delete => ("DELETE", "application/json"),
            Verb::MergePatch => ("PATCH", "application/merge-patch+json"),
            Verb::StrategicPatch => ("PATCH", "application/strategic-merge-patch+json"),
            Verb::JsonPatch => ("PATCH", "application/json-patch+json"),
        };
        let path = match self.object.rsplit_once('/') {
            Some((collection, _)) if self.verb == Verb::Create => collection,
            _ => &self.object,
        };
        http::Request::builder()
            .method(method)
            .uri(format!(
                "{path}{}?fieldManager=holdfast-ctrl",
                self.subresource
            ))
            .header(http::header::CONTENT_TYPE, content_type)
            .header(http::header::ACCEPT, METADATA_ONLY)
            .body(self.body.to_string().into_bytes())
    }
}
