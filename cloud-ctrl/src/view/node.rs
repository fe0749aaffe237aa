//! A Node.

use std::collections::BTreeMap;

use holdfast_core::Moment;
use holdfast_core::policy::{Autonomy, NodeReady, NodeState, Reason};
use holdfast_proto::fleet::HubFacts;
use holdfast_proto::names;
use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};

use super::{annotation, autonomy, is_name, record, version};

pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
pub const EXCLUDE_DISRUPTION: &str = "node.kubernetes.io/exclude-disruption";
const LONGEST_VERDICT: usize = 300;

pub struct NodeView {
    pub uid: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub pool_annotation: Option<String>,
    pub addresses: Vec<String>,
    pub autonomy: Autonomy,
    pub autonomy_warning: Option<String>,
    pub out_of_service: bool,
    /// The peer that relays for it, by its own word.
    pub relay: Option<String>,
    pub readiness: Option<Box<Readiness>>,
    /// When its `Ready` condition last changed, in Unix seconds.
    pub ready_changed: i64,
    pub taints: Vec<Taint>,
    /// Its `steady_since` is the model's to set.
    pub state: NodeState,
}

/// What a node's hub says in its `OfflineReady` condition.
pub struct Readiness {
    pub is_ready: bool,
    pub verdict: String,
    pub facts: HubFacts,
}

impl NodeView {
    /// Whether the controller has closed it to new pods.
    pub fn is_closed(&self) -> bool {
        self.taints
            .iter()
            .any(|taint| taint.key == names::HELD_TAINT)
    }
}

impl From<Node> for NodeView {
    fn from(node: Node) -> Self {
        let metadata = node.metadata;
        let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let labels = metadata.labels.clone().unwrap_or_default();
        let (autonomy, autonomy_warning) = autonomy::read(&metadata);
        let addresses = status.addresses.into_iter().flatten();
        let internal = addresses.filter(|address| address.type_ == "InternalIP");
        let mut conditions = status.conditions.iter().flatten();
        let relayed = conditions
            .clone()
            .find(|it| it.type_ == names::UPLINK_RELAYED);
        let relay = relayed.and_then(|it| it.message.as_deref()?.split(' ').next());
        let readiness = conditions
            .clone()
            .find(|it| it.type_ == names::OFFLINE_READY);
        let changed = conditions
            .clone()
            .find(|it| it.type_ == "Ready")
            .and_then(|it| it.last_transition_time.as_ref());
        Self {
            readiness: readiness.and_then(Readiness::of).map(Box::new),
            ready_changed: changed.map_or(0, |it| it.0.as_second()),
            relay: relay.filter(|name| is_name(name)).map(str::to_owned),
            version: version(&metadata),
            pool_annotation: annotation(&metadata, names::POOL_ANNOTATION).map(str::to_owned),
            // A node reports these itself, and must not be able to bloat its pool's status.
            addresses: internal
                .map(|address| address.address)
                .filter(|address| address.parse::<std::net::IpAddr>().is_ok())
                .take(8)
                .collect(),
            autonomy,
            autonomy_warning,
            out_of_service: taints.iter().any(|taint| taint.key == OUT_OF_SERVICE_TAINT),
            state: NodeState {
                ready: conditions
                    .find(|c| c.type_ == "Ready")
                    .map_or(NodeReady::Unknown(None), ready),
                tainted: taints.iter().any(|taint| {
                    taint.effect == "NoExecute"
                        && [NOT_READY_TAINT, UNREACHABLE_TAINT].contains(&taint.key.as_str())
                }),
                steady_since: Moment::default(),
                excluded: labels.contains_key(EXCLUDE_DISRUPTION),
                record: annotation(&metadata, names::NODE_RECORD).map(record::decode_node),
            },
            labels,
            taints,
            uid: metadata.uid.unwrap_or_default(),
        }
    }
}

impl Readiness {
    fn of(condition: &NodeCondition) -> Option<Self> {
        let (verdict, facts) = HubFacts::read(condition.message.as_deref()?)?;
        Some(Self {
            is_ready: condition.status == "True",
            verdict: verdict.chars().take(LONGEST_VERDICT).collect(),
            facts,
        })
    }
}

fn ready(condition: &NodeCondition) -> NodeReady {
    let reasons = [
        Reason::HeartbeatDelegated,
        Reason::PoolDisconnected,
        Reason::NodeAutonomy,
        Reason::NodeLost,
    ];
    let given = |reason: &Reason| condition.reason.as_deref() == Some(reason_name(*reason));
    match condition.status.as_str() {
        "True" => NodeReady::True,
        "False" => NodeReady::False,
        _ => NodeReady::Unknown(reasons.into_iter().find(given)),
    }
}

pub fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::HeartbeatDelegated => names::REASON_HEARTBEAT_DELEGATED,
        Reason::PoolDisconnected => names::REASON_POOL_DISCONNECTED,
        Reason::NodeAutonomy => names::REASON_NODE_AUTONOMY,
        Reason::NodeLost => names::REASON_NODE_LOST,
    }
}
