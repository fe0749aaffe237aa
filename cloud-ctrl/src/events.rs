//! Events on nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use serde_json::json;
use tokio::sync::mpsc;

use crate::clock::time_of_day;
use crate::model::Model;
use crate::reconcile::{Request, Verb};

const QUEUE: usize = 2048;
const CONCURRENCY: usize = 4;
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_secs(2);

/// Something to say about a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub node: String,
    pub uid: String,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

/// Logs each note and, as far as it can, records it as an Event. No decision rests on one.
pub struct Recorder {
    queue: mpsc::Sender<Note>,
    standing: BTreeSet<Note>,
}

impl Recorder {
    pub fn start(client: Client) -> Self {
        let (queue, mut notes) = mpsc::channel(QUEUE);
        tokio::spawn(async move {
            let notes = futures::stream::poll_fn(|context| notes.poll_recv(context));
            notes
                .for_each_concurrent(CONCURRENCY, |note| post(&client, note))
                .await;
        });
        let standing = BTreeSet::new();
        Self { queue, standing }
    }

    pub fn record(&self, note: Note) {
        tracing::info!(node = note.node, reason = note.reason, "{}", note.message);
        // When the queue is full, the log line has to do.
        let _ = self.queue.try_send(note);
    }

    /// Warns once of each mistake in the nodes' configuration.
    pub fn warn_of_mistakes(&mut self, model: &Model) {
        let mut standing = BTreeSet::new();
        for (name, node) in &model.nodes {
            let conflict = node
                .pools
                .split_first()
                .filter(|(_, others)| !others.is_empty());
            let conflict = conflict.map(|(own, others)| {
                format!("The node belongs to pool {own}, but is also selected by {}; narrow the selectors.", others.join(", "))
            });
            let autonomy = node.view.autonomy_warning.clone();
            for (reason, message) in [("PoolConflict", conflict), ("InvalidAutonomy", autonomy)] {
                standing.extend(message.map(|message| Note {
                    node: name.clone(),
                    uid: node.view.uid.clone(),
                    warning: true,
                    reason,
                    message,
                }));
            }
        }
        for note in standing.difference(&self.standing) {
            self.record(note.clone());
        }
        self.standing = standing;
    }
}

async fn post(client: &Client, note: Note) {
    let time = time_of_day();
    let name = format!("holdfast.{:016x}", fastrand::u64(..));
    let event = json!({
        "metadata": {"name": name},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": note.node, "uid": note.uid},
        "type": if note.warning { "Warning" } else { "Normal" },
        "reason": note.reason,
        "message": note.message,
        "source": {"component": "holdfast-ctrl"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    });
    let request = Request::new(
        Verb::Create,
        format!("/api/v1/namespaces/default/events/{name}"),
        "",
        event,
    );
    for _ in 0..TRIES {
        let Ok(http) = request.to_http() else { return };
        if let Ok(Ok(_)) = tokio::time::timeout(PAUSE, client.request_text(http)).await {
            return;
        }
        tokio::time::sleep(PAUSE).await;
    }
}
