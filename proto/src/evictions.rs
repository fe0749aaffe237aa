//! The controller's signed word on which pods were evicted from nodes that are still away.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A statement names this many pods at most, since every member downloads it.
pub const MAX_EVICTED: usize = 2048;
const FORMAT: u32 = 1;

/// The pods evicted from members that are away, signed so that their peers can pass it on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvictionNotice {
    /// The JSON text that is signed.
    pub statement: String,
    /// ECDSA over its SHA-256, in ASN.1 and base64.
    #[schemars(with = "String")]
    pub signature: ByteString,
    /// The signer's certificate chain, in PEM.
    pub certificate: String,
}

/// Pods' UIDs, by node.
pub type EvictedPods = BTreeMap<String, BTreeSet<String>>;

/// What a notice says. A deletion is final, so an old statement never becomes false.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    version: u32,
    /// When it was made.
    pub at: Time,
    /// The evicted pods.
    pub pods: EvictedPods,
}

impl Statement {
    /// A statement in this release's format.
    pub fn new(at: Time, pods: EvictedPods) -> Self {
        let version = FORMAT;
        Self { version, at, pods }
    }

    /// `None` if `text` is damaged, or of a format that this release does not know.
    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|read: &Self| read.version == FORMAT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_stays_readable_and_a_later_one_says_nothing() {
        let text = r#"{"version":1,"at":"2026-01-02T03:04:05Z","pods":{"edge-1":["a"]}}"#;
        let read = Statement::read(text).unwrap();
        assert!(read.pods["edge-1"].contains("a"));
        assert_eq!(serde_json::to_string(&read).unwrap(), text);
        assert_eq!(Statement::read(&text.replace(":1,", ":2,")), None);
    }
}
