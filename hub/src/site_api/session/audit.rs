//! Records each exec, port-forward and restart: in the log, and as an Event for the cloud.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use holdfast_core::pool::NodeName;
use holdfast_wire::json::text;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cache::{AuditRecord, Outbox};
use crate::site_api::own::runtime_uid;
use crate::site_api::policy::Asker;

const COMPONENT: &str = "holdfast-hub";
/// Leaves room in a name for what makes it unique.
const MAX_SUBJECT: usize = 200;

pub(in crate::site_api) struct Audit {
    node: NodeName,
    outbox: Arc<Outbox>,
    /// How many sessions have found the queue full.
    unqueued: AtomicU64,
}

impl Audit {
    pub fn new(node: NodeName, outbox: Arc<Outbox>) -> Self {
        let unqueued = AtomicU64::new(0);
        Self {
            node,
            outbox,
            unqueued,
        }
    }

    /// `deed` ends the sentence "root on edge-1 ...".
    pub(super) fn record(&self, pod: &Value, asker: &Asker, reason: &str, deed: &str) {
        let from = match asker {
            Asker::ThisNode => &self.node,
            Asker::Peer(peer) => peer,
        };
        let (namespace, name) = (
            text(&pod["metadata"]["namespace"]),
            text(&pod["metadata"]["name"]),
        );
        tracing::info!(namespace, pod = name, %from, reason, deed, "site access");
        let subject = json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": runtime_uid(pod)});
        if !self.queue(
            AuditRecord::Session,
            &subject,
            reason,
            &format!("root on {from} {deed}"),
        ) {
            let count = self.unqueued.fetch_add(1, Relaxed) + 1;
            let subject = json!({"kind": "Node", "name": self.node, "uid": self.node});
            let message = format!("At least {count} further sessions are only in the hub's log.");
            self.queue(
                AuditRecord::Overflow,
                &subject,
                "SiteAccessOverflow",
                &message,
            );
        }
    }

    fn queue(&self, record: AuditRecord, subject: &Value, reason: &str, message: &str) -> bool {
        let (now, namespace) = (
            Timestamp::now(),
            subject["namespace"].as_str().unwrap_or("default"),
        );
        let name = String::from_iter(text(&subject["name"]).chars().take(MAX_SUBJECT));
        let name = format!(
            "{}.{:x}",
            name.trim_end_matches(['.', '-']),
            now.as_nanosecond()
        );
        let time = format!("{now:.0}");
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": subject,
            "type": "Normal", "reason": reason, "message": message,
            "source": {"component": COMPONENT, "host": self.node},
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        let path = format!("/api/v1/namespaces/{namespace}/events");
        (self.outbox).queue_audit(record, &path, event.to_string().as_bytes())
    }
}
