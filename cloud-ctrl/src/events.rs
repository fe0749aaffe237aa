//! Events on nodes, and on the objects that ask something of Holdfast.

use std::collections::BTreeSet;
use std::sync::Once;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::Client;
use kube::runtime::events::{self, Event, EventType};
use tokio::sync::mpsc;

const QUEUE: usize = 2048;
const CONCURRENCY: usize = 4;
/// In bytes. The API server refuses an Event with more.
const LONGEST_MESSAGE: usize = 1024;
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

/// Something to say about any object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    /// Its API version and its kind.
    of_type: (&'static str, &'static str),
    /// Its name, or its `namespace/name`.
    key: String,
    uid: String,
    warning: bool,
    reason: &'static str,
    message: String,
}

impl Remark {
    pub fn warning<K: k8s_openapi::Resource>(
        key: &str,
        uid: &str,
        reason: &'static str,
        message: String,
    ) -> Self {
        Self {
            of_type: (K::API_VERSION, K::KIND),
            key: key.to_owned(),
            uid: uid.to_owned(),
            warning: true,
            reason,
            message,
        }
    }
}

impl Remark {
    pub fn on_pool(
        name: &str,
        uid: &str,
        warning: bool,
        reason: &'static str,
        message: String,
    ) -> Self {
        Self {
            of_type: ("holdfast.dev/v1alpha1", "NodePool"),
            warning,
            ..Self::warning::<Node>(name, uid, reason, message)
        }
    }
}

impl From<Note> for Remark {
    fn from(note: Note) -> Self {
        Self {
            warning: note.warning,
            ..Self::warning::<Node>(&note.node, &note.uid, note.reason, note.message)
        }
    }
}

/// Logs each note and, as far as it can, records it as an Event. No decision rests on one.
pub struct Recorder {
    queue: mpsc::Sender<Remark>,
    standing: BTreeSet<Remark>,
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

    pub fn record(&self, note: impl Into<Remark>) {
        let note = note.into();
        match note.of_type.1 {
            "Node" => tracing::info!(node = note.key, reason = note.reason, "{}", note.message),
            kind => tracing::info!(
                kind,
                name = note.key,
                reason = note.reason,
                "{}",
                note.message
            ),
        }
        // When the queue is full, the log line has to do.
        let _ = self.queue.try_send(note);
    }

    /// Records those of the notes that did not stand at the last call.
    pub fn warn_once(&mut self, standing: impl IntoIterator<Item: Into<Remark>>) {
        let standing = BTreeSet::from_iter(standing.into_iter().map(Into::into));
        for note in standing.difference(&self.standing) {
            self.record(note.clone());
        }
        self.standing = standing;
    }
}

async fn post(client: &Client, mut note: Remark) {
    static REFUSED: Once = Once::new();
    note.message
        .truncate(note.message.floor_char_boundary(LONGEST_MESSAGE));
    let event = Event {
        type_: if note.warning {
            EventType::Warning
        } else {
            EventType::Normal
        },
        reason: note.reason.to_owned(),
        note: Some(note.message),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    let (namespace, name) = note.key.split_once('/').unzip();
    let object = ObjectReference {
        api_version: Some(note.of_type.0.to_owned()),
        kind: Some(note.of_type.1.to_owned()),
        namespace: namespace.map(str::to_owned),
        name: Some(name.unwrap_or(&note.key).to_owned()),
        uid: Some(note.uid),
        ..ObjectReference::default()
    };
    // One that is kept would count a second Event of the same reason, and drop its message.
    let recorder = events::Recorder::new(client.clone(), "holdfast-ctrl".into());
    for _ in 0..TRIES {
        match tokio::time::timeout(PAUSE, recorder.publish(&event, &object)).await {
            Ok(Ok(())) => return,
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => {
                return REFUSED.call_once(|| {
                    tracing::warn!(
                        "cannot record Events: {}; apply this release's manifests",
                        status.message
                    );
                });
            }
            _ => tokio::time::sleep(PAUSE).await,
        }
    }
}
