//! What a spare stands in for. It is stored on the spare.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::pool::NodeName;

/// One of the Deployment's own pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Original {
    /// Its node.
    pub node: NodeName,
    /// Its UID.
    pub uid: String,
    /// Whether it serves, as far as the cloud knows.
    pub ready: bool,
}

/// When a spare is to run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duty {
    /// The pods that the pool should have. A lost one stays until another has taken its place.
    pub originals: Vec<Original>,
    /// The nodes of the spares that start before this one.
    pub ahead: Vec<NodeName>,
    /// The labels that the originals have, by which a cut-off hub knows newer ones.
    pub labels: BTreeMap<String, String>,
}
