//! The `NodePool` resource: one site.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The nodes of one site, which share a LAN and vouch for each other.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "holdfast.dev",
    version = "v1alpha1",
    kind = "NodePool",
    status = "NodePoolStatus",
    doc = "The nodes of one site, which share a LAN and vouch for each other."
)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// Selects the members, in place of the pool label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
}

/// What the controller and the pool's leader report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// Grows whenever a member, an address or a voter changes.
    pub epoch: i64,
    /// The members, by name.
    pub nodes: Vec<PoolMember>,
    /// The hub that last reported that it leads the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,
}

/// One node of a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolMember {
    /// The Node's name.
    pub name: String,
    /// The Node's internal IP addresses, at which its peers look for its hub.
    pub addresses: Vec<String>,
    /// Whether it votes in the pool's elections.
    pub voter: bool,
}
