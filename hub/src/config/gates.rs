//! The sections for what a node's startup gates wait for: CSI drivers and pod addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use holdfast_files::yaml::or_default;
use serde::Deserialize;

pub(crate) const DEFAULT_RUN_DIR: &str = "/run/holdfast";

/// The `csi` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CsiSettings {
    /// Where the kubelet looks for the sockets of its plugins.
    pub registration_dir: PathBuf,
    /// The driver that each taint waits for, where its key is not `<driver>/agent-not-ready`.
    #[serde(deserialize_with = "or_default")]
    pub taints: BTreeMap<String, String>,
    /// Drivers that are not ready until the CSINode has a volume count for them.
    #[serde(deserialize_with = "or_default")]
    pub require_volume_count: BTreeSet<String>,
}

impl Default for CsiSettings {
    fn default() -> Self {
        Self {
            registration_dir: "/var/lib/kubelet/plugins_registry".into(),
            taints: BTreeMap::new(),
            require_volume_count: BTreeSet::new(),
        }
    }
}

/// The `ipam` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct IpamSettings {
    /// A folder that a reboot empties, for the plugin's socket and a second copy of the assignments.
    pub run_dir: PathBuf,
}

impl Default for IpamSettings {
    fn default() -> Self {
        Self {
            run_dir: DEFAULT_RUN_DIR.into(),
        }
    }
}
