//! Deployments, their spares, and what stands in a spare's way.

use std::collections::BTreeMap;

use holdfast_core::standby::{Condition, Spare};
use holdfast_proto::names::{
    SPARE_GATE, SPARE_INFIX, SPARE_LABEL, SPARE_RECORD, STANDBY, STOPPED_SPARE_IMAGE,
};
use holdfast_proto::spares::SpareRecord;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus, Service};

use crate::view::{annotation, controller, version};

const MOST_SPARES: usize = 10;

pub type Labels = BTreeMap<String, String>;

pub struct DeploymentView {
    pub uid: String,
    pub replicas: usize,
    /// How many spares it asks for, or why that cannot be read.
    pub count: Result<usize, String>,
    /// What its selector asks of every pod.
    pub selected: Labels,
    /// Those of its pods. Empty unless it asks for spares.
    pub labels: Labels,
}

pub struct SpareView {
    pub version: String,
    /// Its Deployment's name and UID.
    pub owner: (String, String),
    pub pool: String,
    pub is_deleted: bool,
    /// The scheduler's words, if it finds no node.
    pub refusal: Option<String>,
    pub spare: Spare,
}

/// A pod that the scheduler finds no node for.
pub struct Unplaced {
    pub replica_set: String,
    /// In Unix seconds.
    pub created: i64,
}

/// A Deployment names each of its ReplicaSets after itself.
pub fn deployment_of(replica_set: &str) -> &str {
    replica_set.rsplit_once('-').map_or("", |it| it.0)
}

pub fn deployment(deployment: Deployment) -> Option<DeploymentView> {
    let (metadata, spec) = (deployment.metadata, deployment.spec?);
    let asked = annotation(&metadata, STANDBY).filter(|_| metadata.deletion_timestamp.is_none());
    let labels = spec.template.metadata.and_then(|it| it.labels);
    Some(DeploymentView {
        replicas: spec.replicas.unwrap_or(1).try_into().ok()?,
        count: asked.map_or(Ok(0), count),
        selected: spec
            .selector
            .match_labels
            .filter(|_| asked.is_some())
            .unwrap_or_default(),
        labels: labels.filter(|_| asked.is_some()).unwrap_or_default(),
        uid: metadata.uid?,
    })
}

fn count(text: &str) -> Result<usize, String> {
    let count = text
        .trim()
        .parse()
        .ok()
        .filter(|count| *count <= MOST_SPARES);
    let shown = String::from_iter(text.chars().take(40));
    count.ok_or(format!(
        "{STANDBY} is {shown:?}, and must be a whole number from 0 to {MOST_SPARES}"
    ))
}

/// The selector of a Service that would send calls to a waiting spare.
pub fn eager_service(service: Service) -> Option<Labels> {
    let spec = service
        .spec
        .filter(|it| it.publish_not_ready_addresses == Some(true))?;
    spec.selector.filter(|selector| !selector.is_empty())
}

pub fn unplaced(pod: Pod) -> Option<Unplaced> {
    refusal(pod.status.as_ref()?)?;
    Some(Unplaced {
        replica_set: controller(&pod.metadata, "ReplicaSet")?.name.clone(),
        created: pod.metadata.creation_timestamp?.0.as_second(),
    })
}

pub fn spare(pod: Pod) -> Option<SpareView> {
    let (metadata, status) = (&pod.metadata, pod.status.unwrap_or_default());
    let record = SpareRecord::read(annotation(metadata, SPARE_RECORD)?)?;
    let owner = controller(metadata, "Deployment")?;
    Some(SpareView {
        version: version(metadata),
        owner: (owner.name.clone(), owner.uid.clone()),
        pool: metadata.labels.as_ref()?.get(SPARE_LABEL)?.clone(),
        is_deleted: metadata.deletion_timestamp.is_some(),
        refusal: refusal(&status),
        spare: Spare {
            name: metadata
                .name
                .clone()
                .filter(|name| name.contains(SPARE_INFIX))?,
            node: pod.spec?.node_name.map(|node| node.as_str().into()),
            among: record.among,
            revision: record.revision,
            condition: condition(&status),
            duty: record.duty,
        },
    })
}

fn refusal(status: &PodStatus) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    let refusal = conditions
        .find(|it| it.type_ == "PodScheduled" && it.reason.as_deref() == Some("Unschedulable"));
    refusal.map(|it| it.message.clone().unwrap_or_default())
}

fn condition(status: &PodStatus) -> Condition {
    let own = [&status.init_container_statuses, &status.container_statuses];
    let own = own.into_iter().flatten().flatten();
    let mut all = own
        .clone()
        .chain(status.ephemeral_container_statuses.iter().flatten());
    let waiting = |it: &ContainerStatus| it.state.clone()?.waiting;
    let waits_for = |it: &ContainerStatus, what: &str| {
        waiting(it)
            .and_then(|it| it.message)
            .is_some_and(|message| message.contains(what))
    };
    let is_queued = |it: &ContainerStatus| {
        waiting(it).and_then(|it| it.reason).as_deref() == Some("PodInitializing")
    };
    let runs = own.clone().any(|it| {
        it.state
            .as_ref()
            .is_some_and(|state| state.running.is_some())
    });
    let is_gated = own.clone().any(|it| waits_for(it, SPARE_GATE));
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"))
        || (!runs && own.clone().any(|it| waits_for(it, STOPPED_SPARE_IMAGE)))
    {
        Condition::Stopped
    } else if runs || (!is_gated && own.clone().any(|it| it.container_id.is_some())) {
        Condition::Running
    } else if refusal(status).is_some() {
        Condition::Unschedulable
    } else if is_gated
        && status.pod_ip.is_some()
        && all.all(|it| waits_for(it, SPARE_GATE) || is_queued(it))
    {
        Condition::Waiting
    } else {
        Condition::Preparing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_as_people_type_it() {
        for (text, expected) in [("1", 1), (" 2\n", 2), ("0", 0), ("+3", 3), ("01", 1)] {
            assert_eq!(count(text), Ok(expected));
        }
        for text in ["", "one", "true", "-1", "1.5", "11", "50%", "\u{ff11}"] {
            assert!(
                count(text)
                    .unwrap_err()
                    .contains("whole number from 0 to 10"),
                "{text}"
            );
        }
    }
}
