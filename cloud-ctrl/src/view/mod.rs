//! Slim copies of objects: only what a decision reads, parsed once.

pub mod autonomy;
pub mod lease;
pub mod mesh;
pub mod node;
pub mod pod;
pub mod pool;
pub mod record;
pub mod signing_request;

use kube::api::ObjectMeta;

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn version(metadata: &ObjectMeta) -> String {
    metadata.resource_version.clone().unwrap_or_default()
}
