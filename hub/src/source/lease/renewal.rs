//! Passes the kubelet's renewals on, and answers them when the API server does not.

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

use super::body::{self as lease_body, LeaseFacts};
use crate::answer::{Answer, Refusal};
use crate::body::Payload;
use crate::heartbeat::{Outcome, ProxyEnd, Renewal};
use crate::message::{self, Fetched};
use crate::request::Request;
use crate::state_file;
use crate::uplink::Channel;

const FORMAT: u32 = 1;
const KUBELET_DEFAULT_SECONDS: u64 = 40;

pub(crate) struct OwnLease {
    channel: Channel,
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

pub(in crate::source) enum Action {
    Read,
    Renew(Encoding, Bytes, LeaseFacts),
}

/// Tells the pool of a renewal as it begins, and again however it ends.
struct Attempt<'a> {
    heartbeat: &'a ProxyEnd,
    lease_duration: Duration,
    outcome: Outcome,
}

impl OwnLease {
    /// `channel` carries nothing else.
    pub(crate) fn new(
        node_name: &str,
        state_dir: &Path,
        channel: Channel,
        heartbeat: ProxyEnd,
    ) -> Self {
        let file = state_dir.join("lease");
        let lasting = state_file::load(&file, FORMAT)
            .ok()
            .flatten()
            .unwrap_or_default();
        Self {
            channel,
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
    pub(in crate::source) fn recognize(
        &self,
        request: &Request,
        payload: &Payload,
    ) -> Option<Action> {
        let (ApiRequest::Get(target) | ApiRequest::Write(target)) = &request.asks else {
            return None;
        };
        if !request.caller.is_node()
            || !target.resource.is("coordination.k8s.io/v1", "leases")
            || target.namespace != LEASE_NAMESPACE
        {
            return None;
        }
        match (&request.head.method, target.name.as_str()) {
            (&Method::GET, name) if name == self.node_name => Some(Action::Read),
            (&Method::PUT | &Method::POST, _) => {
                let (encoding, body) =
                    (message::encoding(&request.head.headers)?, payload.bytes()?);
                let facts = lease_body::read(encoding, body)
                    .filter(|facts| facts.name == self.node_name)?;
                Some(Action::Renew(encoding, body.clone(), facts))
            }
            _ => None,
        }
    }

    fn learn(&self, fetched: &Fetched) {
        let facts =
            (fetched.success()).and_then(|(encoding, body)| lease_body::read(encoding, body));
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
    fn local_lease(&self) -> Answer {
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
        Answer::json(renewed.unwrap_or_else(Timestamp::now), &lease)
    }

    pub(in crate::source) async fn answer(
        &self,
        request: &Request,
        action: Action,
    ) -> Result<Answer, Refusal> {
        let Action::Renew(encoding, original, facts) = action else {
            let fetched = self.fetch(request, Bytes::new()).await;
            return Ok(fetched.map_or_else(|| self.local_lease(), |fetched| fetched.reply.into()));
        };
        let seconds = facts.seconds.unwrap_or(KUBELET_DEFAULT_SECONDS);
        let mut attempt = Attempt::begin(&self.heartbeat, seconds);
        let last_stored = {
            let mut known = self.known.lock();
            known.claimed = facts.renewed;
            known.stored
        };
        let testimony = self.heartbeat.testimony();
        let rewritten = lease_body::rewrite(encoding, &original, &testimony, last_stored);
        let rewritten = rewritten.ok_or(Refusal::BadRequest("the body is not a Lease"))?;
        let Some(fetched) = self.fetch(request, rewritten.into()).await else {
            let echo = Answer::document(Timestamp::now(), encoding.media_type(), original);
            return Ok(match request.head.method {
                Method::POST => echo.with_status(StatusCode::CREATED),
                _ => echo,
            });
        };
        if fetched.reply.status().is_success() {
            attempt.outcome = Outcome::Stored;
        }
        Ok(fetched.reply.into())
    }

    async fn fetch(&self, request: &Request, body: Bytes) -> Option<Fetched> {
        let mut head = request.head.clone();
        head.headers.remove(CONTENT_LENGTH);
        let reply = self.channel.send(&head, Payload::Whole(body)).await;
        let fetched = Fetched::read(reply.ok()?).await?;
        self.learn(&fetched);
        Some(fetched)
    }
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
