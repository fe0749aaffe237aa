//! What the hub knows of the lease, so that it can answer in the API server's place.

use std::path::{Path, PathBuf};
use std::time::Duration;

use holdfast_proto::names::LEASE_NAMESPACE;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::body::{self as lease_body, LeaseFacts};
use crate::answer::Answer;
use crate::message::Fetched;
use crate::state_file;

const FORMAT: u32 = 1;
const KUBELET_DEFAULT_SECONDS: u64 = 40;

pub(super) struct Memory {
    pub(super) node_name: String,
    file: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    lasting: StoredLease,
    /// The `renewTime` that the API server last showed.
    stored: Option<Timestamp>,
    /// Whether it did so in answer to the latest request. If not, delegates may have moved it on.
    is_current: bool,
    /// The one that the kubelet last sent.
    claimed: Option<Timestamp>,
}

/// What is kept on disk. It does not change with a renewal.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct StoredLease {
    uid: String,
    seconds: Option<u64>,
}

impl Memory {
    pub(super) fn new(node_name: &str, state_dir: &Path) -> Self {
        let file = state_dir.join("lease");
        let lasting = state_file::load(&file, FORMAT).ok().flatten();
        Self {
            node_name: node_name.to_owned(),
            file,
            known: Mutex::new(Known {
                lasting: lasting.unwrap_or_default(),
                ..Known::default()
            }),
        }
    }

    pub(super) fn note_claim(&self, renewal: &LeaseFacts) {
        self.known.lock().claimed = renewal.renewed;
    }

    /// Takes the end of a request to the API server.
    pub(super) fn learn(&self, fetched: Option<&Fetched>) {
        let content = fetched.and_then(Fetched::success);
        let facts = content.and_then(|(encoding, body)| lease_body::read(encoding, body));
        let facts = facts.filter(|facts| facts.seconds.is_some());
        let mut known = self.known.lock();
        known.is_current = facts.is_some();
        let Some(facts) = facts else { return };
        known.stored = facts.renewed;
        let lasting = StoredLease {
            uid: facts.uid,
            seconds: facts.seconds,
        };
        if known.lasting != lasting {
            known.lasting = lasting.clone();
            let file = self.file.clone();
            tokio::task::spawn_blocking(move || state_file::store(&file, FORMAT, &lasting));
        }
    }

    pub(super) fn stored(&self) -> Option<Timestamp> {
        self.known.lock().stored
    }

    pub(super) fn is_current(&self) -> bool {
        self.known.lock().is_current
    }

    /// As `renewal` asks for it, or else as it was last stored.
    pub(super) fn duration(&self, renewal: Option<&LeaseFacts>) -> Duration {
        let seconds = renewal.and_then(|facts| facts.seconds);
        let seconds = seconds.or(self.known.lock().lasting.seconds);
        Duration::from_secs(seconds.unwrap_or(KUBELET_DEFAULT_SECONDS))
    }

    /// A kubelet that cannot get its lease never renews it.
    pub(super) fn local_lease(&self) -> Answer {
        let seconds = self.duration(None).as_secs();
        let known = self.known.lock();
        let renewed = known.claimed.or(known.stored);
        let lease = json!({
            "kind": "Lease",
            "apiVersion": "coordination.k8s.io/v1",
            // A version that is long past, so that this can never overwrite the real one.
            "metadata": {"name": self.node_name, "namespace": LEASE_NAMESPACE, "uid": known.lasting.uid, "resourceVersion": "1"},
            "spec": {
                "holderIdentity": self.node_name,
                "leaseDurationSeconds": seconds,
                "renewTime": renewed.map(lease_body::micro_time),
            },
        });
        Answer::json(renewed.unwrap_or_else(Timestamp::now), &lease)
    }
}
