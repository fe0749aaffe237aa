//! The `NodePool` resource: one site.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::evictions::EvictionNotice;
use crate::fleet::Summary;
use crate::ipam::{AddressCounts, Ipam};
use crate::site_leases::{SiteLeases, TieBreak};

/// The nodes of one site, which share a LAN and vouch for each other.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "holdfast.dev",
    version = "v1alpha1",
    kind = "NodePool",
    status = "NodePoolStatus",
    doc = "The nodes of one site, which share a LAN and vouch for each other.",
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name must fit in a label: at most 63 characters"),
    printcolumn = r#"{"name":"Members","type":"integer","jsonPath":".status.members"}"#,
    printcolumn = r#"{"name":"Connected","type":"integer","jsonPath":".status.connected"}"#,
    printcolumn = r#"{"name":"Delegated","type":"integer","jsonPath":".status.delegated"}"#,
    printcolumn = r#"{"name":"Silent","type":"integer","jsonPath":".status.silent"}"#,
    printcolumn = r#"{"name":"Lost","type":"integer","jsonPath":".status.lost"}"#,
    printcolumn = r#"{"name":"Leader","type":"string","jsonPath":".status.leader"}"#,
    printcolumn = r#"{"name":"Mesh","type":"string","jsonPath":".status.mesh.state"}"#,
    printcolumn = r#"{"name":"Spares","type":"string","jsonPath":".status.spares.summary"}"#,
    printcolumn = r#"{"name":"Relayed","type":"string","jsonPath":".status.relayed"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Since","type":"date","jsonPath":".status.since"}"#,
    printcolumn = r#"{"name":"Offline-Ready","type":"string","jsonPath":".status.offlineReady"}"#,
    selectable = ".status.state",
    printcolumn = r#"{"name":"Used IPs","type":"integer","jsonPath":".status.ipam.used","priority":1}"#,
    printcolumn = r#"{"name":"Warm IPs","type":"integer","jsonPath":".status.ipam.warm","priority":1}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// Selects the members, in place of the pool label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector_schema")]
    pub node_selector: Option<LabelSelector>,
    /// Whether a new node may join by registering with labels that `nodeSelector` matches. By
    /// default such a registration is refused, and an administrator sets the labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_registration: Option<bool>,
    /// Whether members keep their pods while the whole pool is silent. True by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autonomy: Option<bool>,
    /// The longest that the pool holds a member, such as `7d` or `1h30m`. No limit by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration_schema")]
    pub max_hold: Option<String>,
    /// How long a returning link must hold before the cloud's changes apply. `1m` by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration_schema")]
    pub settle: Option<String>,
    /// The addresses of the members' pods. Without it, Holdfast leaves addresses alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipam: Option<Ipam>,
    /// Whether hubs change the EndpointSlices that they serve, to follow the site's own failures
    /// and the topology annotations of Services. True by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_routing: Option<bool>,
    /// What root on a member may do with `site.kubeconfig`: `none` nothing; `node`, the default,
    /// anything with that node's pods, and list its peers'; `pool` anything with all members' pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "site_access_schema")]
    pub site_access: Option<SiteAccess>,
    /// Whether a member whose uplink is down reaches the API server through a peer. False by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay: Option<bool>,
    /// Whether one member watches Services, EndpointSlices and Namespaces for all, who then believe
    /// what it tells them. False by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_watches: Option<bool>,
    /// Images that each member pulls and keeps, besides those of its own pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 100),
        inner(length(min = 1, max = 512), regex(pattern = r"^[^\s]+$"))
    )]
    pub images: Option<Vec<String>>,
    /// How long after its loss a member is tainted out of service, which frees its StatefulSets'
    /// pods and its volumes. If it still runs, two pods may then write to one volume. Never by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration_schema")]
    pub fence_after: Option<String>,
}

/// How far `site.kubeconfig` reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SiteAccess {
    /// The node's own pods, and the status of its peers'.
    Node,
    /// All members' pods.
    Pool,
    /// Nowhere. A later release's value counts as this.
    #[serde(other)]
    None,
}

fn site_access_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["none", "node", "pool"]})
}

fn duration_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 28,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$') && self.matches('[1-9]')",
            "message": "must be a positive duration in days, hours, minutes and seconds, such as 7d or 1h30m",
        }],
    })
}

fn selector_schema(_: &mut SchemaGenerator) -> Schema {
    let value = json_schema!({
        "type": "string",
        "maxLength": 63,
        "pattern": "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$",
    });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "x-kubernetes-validations": [{
            "rule": "has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",
            "message": "an empty selector would take every node; leave it out to use the pool label",
        }],
        "properties": {
            "matchLabels": {"type": "object", "maxProperties": 32, "additionalProperties": value},
            "matchExpressions": {
                "type": "array",
                "maxItems": 32,
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "x-kubernetes-validations": [{
                        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                        "message": "In and NotIn need values; Exists and DoesNotExist take none",
                    }],
                    "properties": {
                        "key": {"type": "string", "minLength": 1, "maxLength": 317},
                        "operator": {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
                        "values": {"type": "array", "maxItems": 256, "items": value},
                    },
                },
            },
        },
    })
}

/// What the controller and the pool's leader report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// Grows whenever a member, an address or a voter changes.
    pub epoch: i64,
    /// The members, by name.
    pub nodes: Vec<PoolMember>,
    /// How many members there are.
    pub members: i32,
    /// How many renew their own leases.
    pub connected: i32,
    /// How many are held because a peer renews their leases.
    pub delegated: i32,
    /// How many are held although nobody at the site renews their leases.
    pub silent: i32,
    /// How many are lost.
    pub lost: i32,
    /// The hub that last reported that it leads the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,
    /// The members' pod addresses, as they last reported them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipam: Option<AddressCounts>,
    /// The pods evicted from members that are away, signed so that their peers can tell them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evictions: Option<EvictionNotice>,
    /// Whether the members' hubs can reach each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Mesh>,
    /// The members that have the out-of-service taint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_service: Option<Vec<String>>,
    /// The Leases that the pool decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_leases: Option<SiteLeases>,
    /// The cloud's vote in the log that decides them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tie_break: Option<TieBreak>,
    /// The spare pods, if any Deployment asks for some here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spares: Option<SpareCounts>,
    /// The members that reach the cloud through a peer, such as `edge-2 via edge-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relayed: Option<String>,
    /// How the site stands.
    #[serde(flatten)]
    pub summary: Summary,
}

/// A pool's spare pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SpareCounts {
    /// How many its Deployments ask for.
    pub wanted: i32,
    /// How many of those could start now.
    pub waiting: i32,
    /// Both, such as `1/2`.
    pub summary: String,
}

/// Who cannot hear whom. A member is a witness only against those that it could hear.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Mesh {
    /// The format of `unheard`.
    pub version: u32,
    /// How it stands among the members that are not lost.
    pub state: MeshState,
    /// What is broken, if anything.
    pub message: String,
    /// The members that some peer cannot hear.
    pub unheard: Vec<UnheardNode>,
}

/// How a pool's mesh stands.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum MeshState {
    /// Each member hears each other.
    #[default]
    Whole,
    /// Some have not heard each other yet.
    Forming,
    /// A member was alive and went unheard, or has no hub.
    Broken,
}

/// A member that some peer cannot hear.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UnheardNode {
    /// The Node's name.
    pub node: String,
    /// A sign for each of `status.nodes`: `x` cannot hear it, `?` has not yet, and `.` can.
    pub by: String,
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
