//! The kubelet's own lease: the node's proof of life. Nothing here waits for the cache or a disk.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use holdfast_proto::names::LEASE_NAMESPACE;
use holdfast_wire::accept::Encoding;
use holdfast_wire::request::ApiRequest;
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::exchange::{self, Exchange, Fetched};
use super::lease_body::{self, LeaseFacts};
use super::reply::{self, Refusal, Reply};
use crate::body::{self, Payload};
use crate::heartbeat::{Outcome, ProxyEnd, Renewal};
use crate::state_file;

const FORMAT: u32 = 1;
const KUBELET_DEFAULT_SECONDS: u64 = 40;

pub(super) struct LeaseKeeper {
    node_name: String,
    file: PathBuf,
    heartbeat: ProxyEnd,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    lasting: Lasting,
    /// The `renewTime` that the API server last showed.
    stored: Option<Timestamp>,
    /// The one that the kubelet last sent.
    claimed: Option<Timestamp>,
}

/// What is kept on disk. It does not change with a renewal.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Lasting {
    uid: String,
    seconds: Option<u64>,
}

pub(super) enum Action {
    Read,
    Renew(Encoding, Bytes, LeaseFacts),
}

/// Tells the pool of a renewal as it begins, and again however it ends.
struct Attempt<'a> {
    heartbeat: &'a ProxyEnd,
    lease_duration: Duration,
    outcome: Outcome,
}

impl LeaseKeeper {
    pub(super) fn new(node_name: &str, state_dir: &Path, heartbeat: ProxyEnd) -> Self {
        let file = state_dir.join("lease");
        let lasting = state_file::load(&file, FORMAT)
            .ok()
            .flatten()
            .unwrap_or_default();
        Self {
            node_name: node_name.to_owned(),
            file,
            heartbeat,
            known: Mutex::new(Known {
                lasting,
                ..Known::default()
            }),
        }
    }

    /// What a request by the node does to its own lease, if anything.
    pub(super) fn recognize(
        &self,
        exchange: &Exchange,
        request: &ApiRequest,
        payload: &Payload,
    ) -> Option<Action> {
        let (ApiRequest::Get(target) | ApiRequest::Write(target)) = request else {
            return None;
        };
        if !target.resource.is("coordination.k8s.io/v1", "leases")
            || target.namespace != LEASE_NAMESPACE
        {
            return None;
        }
        match (&exchange.head.method, target.name.as_str()) {
            (&Method::GET, name) if name == self.node_name => Some(Action::Read),
            (&Method::PUT | &Method::POST, _) => {
                let (encoding, body) = (
                    exchange::content_encoding(&exchange.head.headers)?,
                    payload.bytes()?,
                );
                let facts = lease_body::read(encoding, body)
                    .filter(|facts| facts.name == self.node_name)?;
                Some(Action::Renew(encoding, body.clone(), facts))
            }
            _ => None,
        }
    }

    fn learn(&self, fetched: &Fetched) {
        let content = fetched
            .content
            .as_ref()
            .filter(|_| fetched.reply.status().is_success());
        let facts = content
            .and_then(|(representation, body)| lease_body::read(representation.encoding, body));
        let Some(facts) = facts.filter(|facts| facts.seconds.is_some()) else {
            return;
        };
        let lasting = Lasting {
            uid: facts.uid,
            seconds: facts.seconds,
        };
        let mut known = self.known.lock();
        known.stored = facts.renewed;
        if known.lasting != lasting {
            known.lasting = lasting.clone();
            let file = self.file.clone();
            tokio::task::spawn_blocking(move || state_file::store(&file, FORMAT, &lasting));
        }
    }

    /// A kubelet that cannot get its lease never renews it, and so would look dead to its pool.
    fn local_lease(&self) -> Reply {
        let known = self.known.lock();
        let renewed = known.claimed.or(known.stored);
        let lease = json!({
            "kind": "Lease",
            "apiVersion": "coordination.k8s.io/v1",
            // A version that is long past, so that this can never overwrite the real one.
            "metadata": {"name": self.node_name, "namespace": LEASE_NAMESPACE, "uid": known.lasting.uid, "resourceVersion": "1"},
            "spec": {
                "holderIdentity": self.node_name,
                "leaseDurationSeconds": known.lasting.seconds.unwrap_or(KUBELET_DEFAULT_SECONDS),
                "renewTime": renewed.map(lease_body::micro_time),
            },
        });
        reply::local(
            StatusCode::OK,
            &lease,
            renewed.unwrap_or_else(Timestamp::now),
        )
    }
}

pub(super) async fn answer(mut exchange: Exchange, action: Action) -> Result<Reply, Refusal> {
    exchange.head.headers.remove(CONTENT_LENGTH);
    let keeper = &exchange.proxy.lease;
    let Action::Renew(encoding, original, facts) = action else {
        let fetched = exchange
            .fetch(Payload::empty())
            .await
            .inspect(|fetched| keeper.learn(fetched));
        return Ok(fetched.map_or_else(|| keeper.local_lease(), |fetched| fetched.reply));
    };
    let mut attempt = Attempt::begin(
        &keeper.heartbeat,
        facts.seconds.unwrap_or(KUBELET_DEFAULT_SECONDS),
    );
    let last_stored = {
        let mut known = keeper.known.lock();
        known.claimed = facts.renewed;
        known.stored
    };
    let rewritten = lease_body::rewrite(
        encoding,
        &original,
        &keeper.heartbeat.testimony(),
        last_stored,
    );
    let rewritten = rewritten.ok_or(Refusal::BadRequest("the body is not a Lease"))?;
    let Some(fetched) = exchange.fetch(Payload::Whole(rewritten.into())).await else {
        let mut reply = reply::cached(
            encoding.media_type(),
            body::whole(original),
            Timestamp::now(),
        );
        if exchange.head.method == Method::POST {
            *reply.status_mut() = StatusCode::CREATED;
        }
        return Ok(reply);
    };
    keeper.learn(&fetched);
    if fetched.reply.status().is_success() {
        attempt.outcome = Outcome::Stored;
    }
    Ok(fetched.reply)
}

impl<'a> Attempt<'a> {
    fn begin(heartbeat: &'a ProxyEnd, seconds: u64) -> Self {
        let attempt = Self {
            heartbeat,
            lease_duration: Duration::from_secs(seconds),
            outcome: Outcome::NotStored,
        };
        attempt.report(Outcome::Pending);
        attempt
    }

    fn report(&self, outcome: Outcome) {
        let renewal = Renewal {
            at: Instant::now(),
            lease_duration: self.lease_duration,
            outcome,
        };
        self.heartbeat.renewals.send_replace(Some(renewal));
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.report(self.outcome);
    }
}
