//! The `NodeAddresses` resource: what one node is granted, and what its hub does with it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use holdfast_core::ipam::{Counts, Grant, PerFamily, Record, Report};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ipam::{AddressCounts, Ipam};

/// What holdfast-ctrl grants the node of the same name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "holdfast.dev",
    version = "v1alpha1",
    kind = "NodeAddresses",
    plural = "nodeaddresses",
    status = "NodeAddressesStatus",
    doc = "The pod addresses of the node of the same name. Only Holdfast writes it.",
    printcolumn = r#"{"name":"Pool","type":"string","jsonPath":".spec.pool"}"#,
    printcolumn = r#"{"name":"Used","type":"integer","jsonPath":".status.total.used"}"#,
    printcolumn = r#"{"name":"Warm","type":"integer","jsonPath":".status.total.warm"}"#,
    printcolumn = r#"{"name":"Cooling","type":"integer","jsonPath":".status.total.cooling"}"#,
    printcolumn = r#"{"name":"Requested","type":"integer","jsonPath":".status.total.requested"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waiting"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodeAddressesSpec {
    /// The pool whose settings apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// A copy of that pool's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipam: Option<Ipam>,
    /// The node's addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub granted: Vec<String>,
    /// Set aside for the node, and granted once no other node is seen to have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offered: Vec<String>,
    /// The most warm IPv4 addresses that the node may keep while the range is short.
    #[serde(
        rename = "warmIPv4Limit",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub warm_ipv4_limit: Option<i32>,
    /// The same for IPv6.
    #[serde(
        rename = "warmIPv6Limit",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub warm_ipv6_limit: Option<i32>,
}

/// What the node's hub reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeAddressesStatus {
    /// Changes when the hub starts, and tells it that a copy of this object is not stale.
    #[schemars(length(max = 64))]
    pub session: String,
    /// The granted addresses of both families.
    pub total: AddressCounts,
    /// The granted IPv4 addresses.
    pub ipv4: AddressCounts,
    /// The granted IPv6 addresses.
    pub ipv6: AddressCounts,
    /// How many pods were refused an address and will ask again.
    #[schemars(range(min = 0, max = 1024))]
    pub waiting: i32,
    /// Granted addresses that the hub has given up for good.
    #[schemars(length(max = 8192), inner(length(max = 45)))]
    pub released: Vec<String>,
    /// Addresses that pods have although they are not granted, as after the Node's deletion.
    #[schemars(length(max = 8192), inner(length(max = 45)))]
    pub ungranted: Vec<String>,
}

impl NodeAddressesSpec {
    /// `grant` as it is stored. `ipam` is what its settings were parsed from.
    pub fn new(grant: &Grant, ipam: Option<Ipam>) -> Self {
        Self {
            pool: grant.settings.as_ref().map(|it| it.pool.clone()),
            ipam,
            granted: texts(&grant.granted),
            offered: texts(&grant.offered),
            warm_ipv4_limit: grant.warm_limit.v4.map(u32::cast_signed),
            warm_ipv6_limit: grant.warm_limit.v6.map(u32::cast_signed),
        }
    }
}

impl From<&NodeAddresses> for Record {
    fn from(object: &NodeAddresses) -> Self {
        let spec = &object.spec;
        let settings = spec.pool.as_ref().zip(spec.ipam.as_ref());
        Self {
            uid: object.metadata.uid.clone().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            grant: Grant {
                settings: settings.and_then(|(pool, ipam)| ipam.parse(pool).ok()),
                granted: addresses(&spec.granted),
                offered: addresses(&spec.offered),
                warm_limit: PerFamily {
                    v4: spec.warm_ipv4_limit.map(i32::unsigned_abs),
                    v6: spec.warm_ipv6_limit.map(i32::unsigned_abs),
                },
            },
            report: object.status.as_ref().map(|status| Report {
                session: status.session.clone(),
                counts: PerFamily {
                    v4: status.ipv4.into(),
                    v6: status.ipv6.into(),
                },
                waiting: status.waiting.unsigned_abs(),
                released: addresses(&status.released),
                ungranted: addresses(&status.ungranted),
            }),
        }
    }
}

impl From<&Report> for NodeAddressesStatus {
    fn from(report: &Report) -> Self {
        let [ipv4, ipv6] = [report.counts.v4, report.counts.v6].map(AddressCounts::from);
        Self {
            session: report.session.clone(),
            ipv4,
            ipv6,
            total: ipv4 + ipv6,
            waiting: report.waiting.cast_signed(),
            released: texts(&report.released),
            ungranted: texts(&report.ungranted),
        }
    }
}

impl From<AddressCounts> for Counts {
    fn from(counts: AddressCounts) -> Self {
        Self {
            used: counts.used.unsigned_abs(),
            warm: counts.warm.unsigned_abs(),
            cooling: counts.cooling.unsigned_abs(),
            requested: counts.requested.unsigned_abs(),
        }
    }
}

impl From<Counts> for AddressCounts {
    fn from(counts: Counts) -> Self {
        Self {
            used: counts.used.cast_signed(),
            warm: counts.warm.cast_signed(),
            cooling: counts.cooling.cast_signed(),
            requested: counts.requested.cast_signed(),
        }
    }
}

fn texts(addresses: &BTreeSet<IpAddr>) -> Vec<String> {
    addresses.iter().map(IpAddr::to_string).collect()
}

/// One hub's nonsense must not stop the controller from reading the others' records.
fn addresses(texts: &[String]) -> BTreeSet<IpAddr> {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}
