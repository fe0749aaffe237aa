//! A NodePool, and the Role and RoleBinding that go with it.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_core::policy::{DEFAULT_SETTLE, PoolRules};
use holdfast_proto::evictions::{EvictedPods, Statement};
use holdfast_proto::ipam::Ipam;
use holdfast_proto::names::POOL_LABEL;
use holdfast_proto::node_pool::{NodePool, NodePoolStatus};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{autonomy, version};

/// Label on the Role and RoleBinding of a pool: the pool's name.
pub const GRANT_LABEL: &str = "holdfast.dev/pool";

pub struct PoolView {
    pub uid: String,
    pub version: String,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    /// `None` selects nothing.
    selector: Option<Selector>,
    pub rules: PoolRules,
    pub settle: Duration,
    pub ipam: Option<Ipam>,
    pub status: Option<Box<NodePoolStatus>>,
    /// What the notice in its status says.
    pub evicted: EvictedPods,
}

impl From<NodePool> for PoolView {
    fn from(pool: NodePool) -> Self {
        let (metadata, spec) = (pool.metadata, pool.spec);
        let name = metadata.name.as_deref().unwrap_or_default();
        let selector = match spec.node_selector {
            Some(selector) => Selector::try_from(selector).ok(),
            None => Some(Selector::from_iter([(
                POOL_LABEL.to_owned(),
                name.to_owned(),
            )])),
        };
        let duration = |text: Option<String>| autonomy::positive(text?.parse().ok()?);
        let notice = pool.status.as_ref().and_then(|it| it.evictions.as_ref());
        let statement = notice.and_then(|notice| Statement::read(&notice.statement));
        Self {
            evicted: statement.map(|it| it.pods).unwrap_or_default(),
            version: version(&metadata),
            created: metadata.creation_timestamp.map(|time| time.0),
            deleting: metadata.deletion_timestamp.is_some(),
            selector: selector.filter(|selector| !selector.selects_all()),
            rules: PoolRules {
                autonomy: spec.autonomy.unwrap_or(true),
                max_hold: duration(spec.max_hold),
            },
            settle: duration(spec.settle).unwrap_or(DEFAULT_SETTLE),
            ipam: spec.ipam,
            status: pool.status.map(Box::new),
            uid: metadata.uid.unwrap_or_default(),
        }
    }
}

impl PoolView {
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        !self.deleting
            && self
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(labels))
    }

    pub fn selects_as(&self, other: &Self) -> bool {
        (&self.selector, self.deleting, self.created)
            == (&other.selector, other.deleting, other.created)
    }
}

/// A Role's rules, or a RoleBinding's subjects.
pub struct GrantView {
    pub version: String,
    pub content: Value,
}

impl From<Role> for GrantView {
    fn from(role: Role) -> Self {
        Self {
            version: version(&role.metadata),
            content: json!(role.rules.unwrap_or_default()),
        }
    }
}

impl From<RoleBinding> for GrantView {
    fn from(binding: RoleBinding) -> Self {
        Self {
            version: version(&binding.metadata),
            content: json!(binding.subjects.unwrap_or_default()),
        }
    }
}
