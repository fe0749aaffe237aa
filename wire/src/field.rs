//! The fields outside metadata that selectors may name, and where objects keep them.

use crate::accept::Encoding;
use crate::object::Object;
use crate::protobuf;
use crate::request::Resource;

/// The core group's resource, the selector's field, and its protobuf path.
const FIELDS: &[(&str, &str, &[u64])] = &[
    ("namespaces", "status.phase", &[3, 1]),
    ("pods", "spec.nodeName", &[2, 10]),
    ("pods", "spec.restartPolicy", &[2, 3]),
    ("pods", "spec.schedulerName", &[2, 19]),
    ("pods", "spec.serviceAccountName", &[2, 8]),
    ("pods", "status.nominatedNodeName", &[3, 11]),
    ("pods", "status.phase", &[3, 1]),
    ("pods", "status.podIP", &[3, 6]),
    ("secrets", "type", &[3]),
    ("services", "spec.clusterIP", &[2, 3]),
    ("services", "spec.type", &[2, 4]),
];

/// A field that the hub can read from whole objects.
#[derive(Clone, Copy, Debug)]
pub struct SelectableField {
    name: &'static str,
    path: &'static [u64],
}

impl SelectableField {
    /// `None` if only the API server knows how to read it.
    pub fn named(resource: &Resource, field: &str) -> Option<Self> {
        let known = FIELDS
            .iter()
            .find(|(plural, name, _)| resource.is("v1", plural) && *name == field);
        known.map(|&(_, name, path)| Self { name, path })
    }

    /// The field's value; empty if it is not set.
    pub fn read(self, object: Object<'_>) -> Option<String> {
        if object.encoding == Encoding::Protobuf {
            return protobuf::text(object.bytes, self.path).ok();
        }
        let document: serde_json::Value = serde_json::from_slice(object.bytes).ok()?;
        let value = self
            .name
            .split('.')
            .fold(&document, |value, member| &value[member]);
        Some(value.as_str().unwrap_or_default().to_owned())
    }
}
