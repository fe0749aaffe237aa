//! The record on a spare pod.

use std::collections::BTreeSet;

use holdfast_core::pool::NodeName;
use holdfast_core::standby::Duty;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// The value of [`crate::names::SPARE_RECORD`], as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpareRecord {
    version: u32,
    /// The ReplicaSet that the spare is a copy of.
    pub revision: String,
    /// The nodes that the scheduler was offered.
    pub among: BTreeSet<NodeName>,
    /// When it is to run.
    pub duty: Duty,
}

impl SpareRecord {
    /// In this release's format.
    pub fn new(revision: String, among: BTreeSet<NodeName>, duty: Duty) -> Self {
        Self {
            version: FORMAT,
            revision,
            among,
            duty,
        }
    }

    /// `None` if it is damaged, or of another format.
    pub fn read(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|it: &Self| it.version == FORMAT)
    }

    /// As the annotation holds it.
    pub fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
