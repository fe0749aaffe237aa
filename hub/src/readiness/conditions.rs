//! Says on the Node, in conditions and Events, what it waits for.

use std::time::Duration;

use holdfast_core::ipam::Supply;
use holdfast_proto::fleet::HubFacts;
use holdfast_proto::ipam::AddressCounts;
use holdfast_proto::names::{CSI_DRIVERS_READY, OFFLINE_READY, UPLINK_RELAYED, WARM_IP_READY};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::EventSource;
use k8s_openapi::api::core::v1::{Event, Node, NodeCondition, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cloud::{NodeClients, answer};
use crate::ipam::Summary;

/// A write brings the whole Node back over the uplink, so news of numbers alone waits this long.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    ready: bool,
    reason: &'static str,
    /// A change of this is worth an Event.
    headline: String,
    numbers: String,
}

impl Finding {
    pub fn new(ready: bool, reason: &'static str, headline: impl Into<String>) -> Self {
        Self {
            ready,
            reason,
            headline: headline.into(),
            numbers: String::new(),
        }
    }

    fn status(&self) -> &'static str {
        if self.ready { "True" } else { "False" }
    }

    fn message(&self) -> String {
        format!("{}{}", self.headline, self.numbers)
    }
}

/// What should become of a condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ConditionUpdate {
    #[default]
    Leave,
    Set(Finding),
    Remove,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub drivers: ConditionUpdate,
    pub addresses: ConditionUpdate,
}

pub fn of_addresses(summary: Summary, has_settings: Option<bool>, node: &Node) -> ConditionUpdate {
    let filling = || {
        Finding::new(
            false,
            "WaitingForAddresses",
            "The warm pool is not full yet.",
        )
    };
    let mut finding = match (summary.supply, has_settings) {
        (Some(Supply::Unmanaged), _) | (None, Some(false)) => return ConditionUpdate::Remove,
        (None, Some(true)) if condition_of(node, WARM_IP_READY).is_none() => filling(),
        (None, _) => return ConditionUpdate::Leave,
        (Some(Supply::Filling), _) => filling(),
        (Some(Supply::Ready | Supply::Refilling), _) => Finding::new(
            true,
            "AddressesReady",
            "The node has addresses for new pods.",
        ),
        (Some(Supply::Exhausted(family)), _) => {
            let headline = format!(
                "The node has no {family} address for a new pod; widen spec.ipam.ranges or raise maxPerNode."
            );
            Finding::new(false, "AddressesExhausted", headline)
        }
    };
    let total = AddressCounts::from(summary.counts.v4) + summary.counts.v6.into();
    finding.numbers = format!(
        " {} used, {} warm, {} cooling, {} requested.",
        total.used, total.warm, total.cooling, total.requested
    );
    ConditionUpdate::Set(finding)
}

/// `lack` is a reason, and what the node lacks.
pub fn of_offline_readiness(
    lack: Option<(&'static str, String)>,
    facts: &HubFacts,
) -> ConditionUpdate {
    let mut finding = match lack {
        Some((reason, words)) => Finding::new(false, reason, words),
        None => Finding::new(
            true,
            "ReadyForOutage",
            "The node would survive a reboot without the cloud.",
        ),
    };
    finding.numbers = facts.after("");
    ConditionUpdate::Set(finding)
}

pub fn condition_of<'a>(node: &'a Node, kind: &str) -> Option<&'a NodeCondition> {
    let conditions = node.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == kind)
}

pub async fn keep(
    mut clients: NodeClients,
    mut findings: watch::Receiver<Findings>,
    mut offline: watch::Receiver<ConditionUpdate>,
) {
    let (mut last_writes, mut relay) = ([None, None, None, None], clients.upstream.relay());
    loop {
        let Findings { drivers, addresses } = findings.borrow_and_update().clone();
        let node = {
            let seen = clients.cloud.node.borrow_and_update();
            seen.object.clone().filter(|_| seen.is_current())
        };
        let mut unfinished = false;
        let relayed = relay
            .borrow_and_update()
            .as_ref()
            .map_or(ConditionUpdate::Remove, |peer| {
                let headline = format!(
                    "{peer} carries this node's API traffic, since its own link has failed."
                );
                ConditionUpdate::Set(Finding::new(true, "RelayedByPeer", headline))
            });
        let updates = [
            (CSI_DRIVERS_READY, drivers),
            (WARM_IP_READY, addresses),
            (UPLINK_RELAYED, relayed),
            (OFFLINE_READY, offline.borrow_and_update().clone()),
        ];
        for ((kind, update), last_write) in updates.into_iter().zip(&mut last_writes) {
            if let Some(node) = &node {
                unfinished |= correct(&clients, node, kind, update, last_write).await;
            }
        }
        tokio::select! {
            Ok(()) = clients.cloud.node.changed() => {}
            Ok(()) = findings.changed() => {}
            Ok(()) = relay.changed() => {}
            Ok(()) = offline.changed() => {}
            () = tokio::time::sleep(PAUSE / 5), if unfinished => {}
            else => return,
        }
    }
}

/// Returns whether `node` still needs the update. `last_write` is a headline and when it was sent.
async fn correct(
    clients: &NodeClients,
    node: &Node,
    kind: &str,
    update: ConditionUpdate,
    last_write: &mut Option<(String, Instant)>,
) -> bool {
    let old = condition_of(node, kind);
    let old_message = old.and_then(|it| it.message.as_deref()).unwrap_or_default();
    let now = Time(Timestamp::now());
    let (condition, finding) = match update {
        ConditionUpdate::Remove if old.is_some() => {
            (json!({"type": kind, "$patch": "delete"}), None)
        }
        ConditionUpdate::Set(finding) if old_message != finding.message() => {
            let steady = old.filter(|old| old.status == finding.status());
            let since = steady.and_then(|old| old.last_transition_time.as_ref());
            let condition = json!({
                "type": kind,
                "status": finding.status(),
                "reason": finding.reason,
                "message": finding.message(),
                "lastHeartbeatTime": now,
                "lastTransitionTime": since.unwrap_or(&now),
            });
            (condition, Some(finding))
        }
        _ => return false,
    };
    let headline = finding.as_ref().map(|it| it.headline.clone());
    let headline = headline.unwrap_or_default();
    if last_write
        .as_ref()
        .is_some_and(|(last, at)| *last == headline && at.elapsed() < PAUSE)
    {
        return true;
    }
    let patch = json!({"metadata": {"uid": node.uid()}, "status": {"conditions": [condition]}});
    let (nodes, patch) = (
        Api::<Node>::all(clients.upstream.node_client()),
        Patch::Strategic(patch),
    );
    let written = answer(nodes.patch_status(&clients.name, &PatchParams::default(), &patch)).await;
    if let Some(finding) =
        finding.filter(|_| written.is_ok() && !old_message.starts_with(&headline))
    {
        let severity = if finding.ready { "Normal" } else { "Warning" };
        record_event(clients, node, severity, finding.reason, &finding.message());
    }
    *last_write = Some((headline, Instant::now()));
    true
}

/// Logs the news and, as far as it can, records it as an Event. No decision rests on one.
pub fn record_event(
    clients: &NodeClients,
    node: &Node,
    severity: &str,
    reason: &str,
    message: &str,
) {
    tracing::info!(reason, "{message}");
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some("holdfast-hub-".into()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(clients.name.clone()),
            uid: node.uid(),
            ..ObjectReference::default()
        },
        type_: Some(severity.into()),
        reason: Some(reason.into()),
        message: Some(message.into()),
        source: Some(EventSource {
            component: Some("holdfast-hub".into()),
            host: Some(clients.name.clone()),
        }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    let events = Api::<Event>::namespaced(clients.upstream.node_client(), "default");
    crate::supervisor::short_lived(async move {
        answer(events.create(&PostParams::default(), &event))
            .await
            .ok()
    });
}
