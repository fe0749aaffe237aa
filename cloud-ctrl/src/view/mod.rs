//! Slim copies of objects: only what a decision reads, parsed once.

pub mod autonomy;
pub mod lease;
pub mod mesh;
pub mod node;
pub mod pod;
pub mod pool;
pub mod record;
pub mod signing_request;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn version(metadata: &ObjectMeta) -> String {
    metadata.resource_version.clone().unwrap_or_default()
}

/// The owner that manages the object, if that is of this kind.
pub fn controller<'a>(metadata: &'a ObjectMeta, kind: &str) -> Option<&'a OwnerReference> {
    let mut owners = metadata.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true) && owner.kind == kind)
}

/// Whether it can go into a path as an object's name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}

/// Of a key, which is `namespace/name`.
pub fn namespace_of(key: &str) -> &str {
    key.split_once('/').map_or("", |it| it.0)
}
