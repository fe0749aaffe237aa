//! A NodePool, and the Role and RoleBinding that go with it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::{DEFAULT_SETTLE, PoolRules};
use holdfast_proto::evictions::{EvictedPods, Statement};
use holdfast_proto::ipam::Ipam;
use holdfast_proto::names::POOL_LABEL;
use holdfast_proto::node_pool::{NodePool, NodePoolStatus};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::{annotation, autonomy, version};

/// Label on the Role and RoleBinding of a pool: the pool's name.
pub const GRANT_LABEL: &str = "holdfast.dev/pool";
/// Annotation on the Role that the policy `holdfast-node-relabelling` reads.
pub const SELECTORS_ANNOTATION: &str = "holdfast.dev/selectors";

pub struct PoolView {
    pub uid: String,
    pub version: String,
    pub created: Option<Timestamp>,
    pub deleting: bool,
    /// `None` selects nothing.
    selector: Option<Selector>,
    /// Its `nodeSelector` as that policy reads it.
    pub selector_line: Option<String>,
    /// When its status was last seen to change. It is the model's to set.
    pub status_since: Moment,
    pub rules: PoolRules,
    pub settle: Duration,
    pub fence_after: Option<Duration>,
    pub ipam: Option<Ipam>,
    pub status: Option<Arc<NodePoolStatus>>,
    /// What the notice in its status says.
    pub evicted: EvictedPods,
}

impl From<NodePool> for PoolView {
    fn from(pool: NodePool) -> Self {
        let (metadata, spec) = (pool.metadata, pool.spec);
        let name = metadata.name.as_deref().unwrap_or_default();
        let selector_line = spec
            .node_selector
            .as_ref()
            .map(|it| selector_line(name, it));
        let selector = match spec.node_selector {
            Some(selector) => Selector::try_from(selector).ok(),
            None => Some(Selector::from_iter([(
                POOL_LABEL.to_owned(),
                name.to_owned(),
            )])),
        };
        let duration =
            |text: Option<String>| autonomy::positive(holdfast_proto::duration::parse(&text?)?);
        let notice = pool.status.as_ref().and_then(|it| it.evictions.as_ref());
        let statement = notice.and_then(|notice| Statement::read(&notice.statement));
        Self {
            evicted: statement.map(|it| it.pods).unwrap_or_default(),
            version: version(&metadata),
            created: metadata.creation_timestamp.map(|time| time.0),
            deleting: metadata.deletion_timestamp.is_some(),
            selector: selector.filter(|selector| !selector.selects_all()),
            selector_line,
            status_since: Moment::default(),
            rules: PoolRules {
                autonomy: spec.autonomy.unwrap_or(true),
                max_hold: duration(spec.max_hold),
            },
            settle: duration(spec.settle).unwrap_or(DEFAULT_SETTLE),
            fence_after: duration(spec.fence_after),
            ipam: spec.ipam,
            status: pool.status.map(Arc::new),
            uid: metadata.uid.unwrap_or_default(),
        }
    }
}

/// The pool's name and then each term, with spaces between them. A term is `+` if the label must
/// match or `-` if it must not, the key, and each value after a comma.
fn selector_line(pool: &str, selector: &LabelSelector) -> String {
    let labels =
        (selector.match_labels.iter().flatten()).map(|(key, value)| format!("+{key},{value}"));
    let expressions = selector.match_expressions.iter().flatten().map(|term| {
        let sign = match term.operator.as_str() {
            "In" | "Exists" => '+',
            _ => '-',
        };
        let values = term.values.iter().flatten();
        values.fold(format!("{sign}{}", term.key), |text, value| {
            text + "," + value
        })
    });
    (labels.chain(expressions)).fold(pool.to_owned(), |line, term| line + " " + &term)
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
    pub selectors: Option<String>,
}

impl From<Role> for GrantView {
    fn from(role: Role) -> Self {
        Self {
            version: version(&role.metadata),
            content: json!(role.rules.unwrap_or_default()),
            selectors: annotation(&role.metadata, SELECTORS_ANNOTATION).map(str::to_owned),
        }
    }
}

impl From<RoleBinding> for GrantView {
    fn from(binding: RoleBinding) -> Self {
        Self {
            version: version(&binding.metadata),
            content: json!(binding.subjects.unwrap_or_default()),
            selectors: None,
        }
    }
}
