//! A Pod that is bound to a node.

use holdfast_core::policy::{Covers, PodReady, PodState, Toleration, Tolerations};
use holdfast_proto::names::LIFTED_TOLERATIONS;
use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;

use super::node::{NOT_READY_TAINT, UNREACHABLE_TAINT};
use super::{annotation, controller, record, version};

pub const REVISION_HASH: &str = "controller-revision-hash";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Nearly the lowest, and odd enough to be known again.
pub const HELD_COST: &str = "-2147483642";

pub struct PodView {
    pub uid: String,
    pub node: String,
    pub version: String,
    pub state: PodState,
    pub departure: Departure,
    pub owner: Option<Owner>,
    /// When it turned ready, in Unix seconds.
    pub ready_since: i64,
    /// When the scheduler bound it, if its kubelet has yet to say anything of it.
    pub unstarted_since: Option<i64>,
    pub deletion_cost: DeletionCost,
    /// In Unix seconds.
    pub created: i64,
    /// Where each of the state's tolerations is in the pod's whole list.
    pub positions: Vec<usize>,
    pub has_tolerations: bool,
    pub has_annotations: bool,
}

/// The workload that manages a pod.
#[derive(PartialEq, Eq)]
pub struct Owner {
    pub kind: Workload,
    pub name: Box<str>,
    /// Of a DaemonSet's pod: its template's hash and generation.
    pub revision: Option<Box<(String, String)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeletionCost {
    Unset,
    /// [`HELD_COST`], which the controller has set.
    Lowered,
    Custom,
}

impl Owner {
    fn of(metadata: &ObjectMeta) -> Option<Self> {
        let kinds = [
            Workload::ReplicaSet,
            Workload::StatefulSet,
            Workload::DaemonSet,
            Workload::Job,
        ];
        let names = ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"];
        let (kind, owner) = kinds
            .into_iter()
            .zip(names)
            .find_map(|(kind, name)| Some((kind, controller(metadata, name)?)))?;
        let label = |key| {
            metadata
                .labels
                .as_ref()
                .and_then(|it| it.get(key))
                .cloned()
                .unwrap_or_default()
        };
        let revision = || Box::new((label(REVISION_HASH), label("pod-template-generation")));
        Some(Self {
            kind,
            name: owner.name.as_str().into(),
            revision: (kind == Workload::DaemonSet).then(revision),
        })
    }
}

impl PodView {
    /// The name of its owner, if that is of this kind.
    pub fn owned_by(&self, kind: Workload) -> Option<&str> {
        Some(&self.owner.as_ref().filter(|it| it.kind == kind)?.name)
    }
}

pub struct Departure {
    /// Whether the pod is being deleted.
    pub has_begun: bool,
    /// Whether Kubernetes evicts it for a taint on its node.
    pub is_for_a_taint: bool,
    pub replaced: Replaced,
}

/// When a pod on another node takes a pod's place.
pub enum Replaced {
    WhenDeleted,
    /// Its replacement has its name.
    WhenGone,
    Never,
}

impl Departure {
    fn of(pod: &core::Pod) -> Self {
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true));
        let mut conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
        Self {
            has_begun: pod.metadata.deletion_timestamp.is_some(),
            is_for_a_taint: conditions.any(|it| {
                (it.type_ == "DisruptionTarget" && it.status == "True")
                    && it.reason.as_deref() == Some("DeletionByTaintManager")
            }),
            replaced: match owner.map(|owner| owner.kind.as_str()) {
                Some("DaemonSet" | "Node") => Replaced::Never,
                Some("StatefulSet") | None => Replaced::WhenGone,
                Some(_) => Replaced::WhenDeleted,
            },
        }
    }
}

impl From<core::Pod> for PodView {
    fn from(pod: core::Pod) -> Self {
        let departure = Departure::of(&pod);
        let metadata = pod.metadata;
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let all = spec.tolerations.as_deref().unwrap_or_default();
        let (positions, entries) = all
            .iter()
            .enumerate()
            .filter_map(|(position, toleration)| Some((position, matching(toleration)?)))
            .unzip();
        let lifted = annotation(&metadata, LIFTED_TOLERATIONS).map(record::decode_pod);
        let finished = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        Self {
            version: version(&metadata),
            state: PodState {
                active: !finished && metadata.deletion_timestamp.is_none(),
                ready: readiness(&spec, &status),
                tolerations: Tolerations {
                    entries,
                    lifted: lifted.unwrap_or_default(),
                },
            },
            departure,
            owner: Owner::of(&metadata),
            ready_since: true_since(&status, "Ready").unwrap_or_default(),
            unstarted_since: true_since(&status, "PodScheduled")
                .filter(|_| status.start_time.is_none()),
            deletion_cost: match annotation(&metadata, DELETION_COST) {
                None => DeletionCost::Unset,
                Some(HELD_COST) => DeletionCost::Lowered,
                Some(_) => DeletionCost::Custom,
            },
            created: (metadata.creation_timestamp.as_ref()).map_or(0, |it| it.0.as_second()),
            uid: metadata.uid.unwrap_or_default(),
            positions,
            has_tolerations: !all.is_empty(),
            has_annotations: metadata.annotations.is_some_and(|all| !all.is_empty()),
            node: spec.node_name.unwrap_or_default(),
        }
    }
}

fn true_since(status: &core::PodStatus, kind: &str) -> Option<i64> {
    let condition = status
        .conditions
        .iter()
        .flatten()
        .find(|it| it.type_ == kind && it.status == "True");
    Some(condition?.last_transition_time.as_ref()?.0.as_second())
}

fn matching(toleration: &core::Toleration) -> Option<Toleration> {
    let covers = match toleration.key.as_deref().unwrap_or_default() {
        "" => Covers::Both,
        NOT_READY_TAINT => Covers::NotReady,
        UNREACHABLE_TAINT => Covers::Unreachable,
        _ => return None,
    };
    let effect = matches!(toleration.effect.as_deref(), None | Some("" | "NoExecute"));
    // The taints have no value, and `Exists` comes with none.
    let value = toleration.value.as_deref().is_none_or(str::is_empty);
    let seconds = toleration.toleration_seconds;
    (effect && value).then_some(Toleration { covers, seconds })
}

/// A kubelet calls a pod ready exactly when its containers and gates are, and gives a reason when
/// it does not. A controller that overrides it changes the status alone.
fn readiness(spec: &core::PodSpec, status: &core::PodStatus) -> PodReady {
    let condition = |name: &str| status.conditions.iter().flatten().find(|c| c.type_ == name);
    let holds = |name: &str| condition(name).is_some_and(|c| c.status == "True");
    let unexplained =
        condition("Ready").is_some_and(|c| c.reason.as_deref().is_none_or(str::is_empty));
    let mut gates = spec.readiness_gates.iter().flatten();
    if holds("Ready") {
        PodReady::True
    } else if unexplained
        && status.phase.as_deref() == Some("Running")
        && holds("ContainersReady")
        && gates.all(|gate| holds(&gate.condition_type))
    {
        PodReady::Overridden
    } else {
        PodReady::False
    }
}
