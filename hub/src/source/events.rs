//! The kubelet's events. It gives one up after a dozen tries, so offline the hub takes them over.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use holdfast_wire::request::Target;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::server::Server;
use crate::answer::{Answer, Refusal};
use crate::body::Payload;
use crate::cache::{Credentials, Identity, Outbox, QueuedEvent};
use crate::message::{self, Fetched};
use crate::request::Request;
use crate::uplink::Uplink;

/// Leaves the link, and the node's share of the API server, to more urgent things.
const SPACING: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A store that could not be read at the start may bring events later.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(60);
/// One event that the API server keeps failing on must not hold up the rest.
const MAX_SERVER_ERRORS: u32 = 12;

pub(super) struct EventQueue {
    server: Arc<Server>,
    outbox: Arc<Outbox>,
    credentials: Arc<Credentials>,
}

pub(super) fn is_event(request: &Request, target: &Target) -> bool {
    let resource = &target.resource;
    (resource.is("v1", "events") || resource.is("events.k8s.io/v1", "events"))
        && [Method::POST, Method::PATCH].contains(&request.head.method)
}

impl EventQueue {
    pub(super) fn new(
        server: Arc<Server>,
        outbox: Arc<Outbox>,
        credentials: Arc<Credentials>,
    ) -> Self {
        Self {
            server,
            outbox,
            credentials,
        }
    }

    pub(super) async fn submit(
        &self,
        request: &Request,
        target: &Target,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        let body = payload.bytes().cloned();
        let failed = match self.server.send(request, payload).await {
            Some(reply) if !message::is_passing_failure(reply.status()) => return Ok(reply.into()),
            failed => failed,
        };
        let receipt = body.and_then(|body| self.queue(request, target, &body));
        receipt.or(failed.map(Answer::from)).ok_or(Refusal::Offline)
    }

    fn queue(&self, request: &Request, target: &Target, body: &Bytes) -> Option<Answer> {
        let is_patch = request.head.method == Method::PATCH;
        let receipt = match is_patch {
            true => patched(target, body)?,
            false => created(request, body)?,
        };
        let content_type = message::header(&request.head.headers, &CONTENT_TYPE);
        let path = request.head.uri.path();
        let is_kept = self.outbox.queue_event(is_patch, path, content_type, body);
        is_kept.then_some(receipt)
    }

    /// Takes over a patch of another object, in place of any that [`Self::owed`] gives.
    /// It is sent with `method`, which the sender has the right to use.
    pub(super) fn owe(
        &self,
        sender: Identity,
        (method, path): (&Method, &str),
        content_type: &str,
        patch: &Value,
    ) -> Option<()> {
        let owed = QueuedEvent {
            is_patch: true,
            path: path.to_owned(),
            content_type: content_type.to_owned(),
            sender: Some(sender),
            by_update: method == Method::PUT,
            audit: None,
        };
        let is_kept = self.outbox.queue(owed, patch.to_string().as_bytes());
        is_kept.then_some(())
    }

    pub(super) fn owed(&self, path: &str) -> Option<Value> {
        serde_json::from_slice(&self.outbox.owed(path)?).ok()
    }

    /// `None` if the pod that left the patch has gone.
    fn sender_of(&self, event: &QueuedEvent) -> Option<Request> {
        match event.sender {
            None | Some(Identity::Node) => Some(Request::of_hub()),
            Some(account) => Request::of_hub_with(&self.credentials.latest_token_of(account)?),
        }
    }

    /// The API server's status code. Not through `Server::send`: a pod's token is not to be
    /// forgotten for this.
    async fn deliver(&self, sender: &Request, event: &QueuedEvent, body: Vec<u8>) -> Option<u16> {
        let (channel, path) = (self.server.channel(sender), &event.path);
        let send = async |method, content_type, body: Vec<u8>| {
            let request = sender.then_send(method, path, content_type)?;
            let sent = channel.send(&request.head, Payload::Whole(body.into()));
            sent.await.ok()
        };
        if !event.by_update {
            let method = if event.is_patch {
                Method::PATCH
            } else {
                Method::POST
            };
            let reply = send(method, &event.content_type, body).await?;
            return Some(reply.status().as_u16());
        }
        let json = Encoding::Json.media_type();
        let read = Fetched::read(send(Method::GET, json, Vec::new()).await?).await?;
        let Some((_, object)) = read.success() else {
            return Some(read.reply.status().as_u16());
        };
        let [Ok(mut object), Ok(patch)] = [object, &body[..]].map(serde_json::from_slice::<Value>)
        else {
            return Some(StatusCode::BAD_GATEWAY.as_u16());
        };
        if object["metadata"]["uid"] != patch["metadata"]["uid"] {
            return Some(StatusCode::GONE.as_u16());
        }
        json_patch::merge(&mut object, &patch);
        let status = send(Method::PUT, json, object.to_string().into())
            .await?
            .status();
        // Another write came between.
        (status != StatusCode::CONFLICT).then_some(status.as_u16())
    }

    /// Sends the queued events on, oldest first, whenever there is an uplink.
    pub(super) async fn send_on(self: Arc<Self>, mut uplink: watch::Receiver<Uplink>) {
        let mut server_errors = 0;
        while uplink.wait_for(|state| *state == Uplink::Up).await.is_ok() {
            let Some((ticket, event, body)) = self.outbox.next_event() else {
                let _ = timeout(LOOK_AGAIN_AFTER, self.outbox.queued.notified()).await;
                continue;
            };
            if let Some(request) = self.sender_of(&event) {
                let code = self.deliver(&request, &event, body.clone()).await;
                // The kubelet gets the pod a new token within a minute or two. The rest need not wait.
                if code == Some(401) && !request.caller.is_node() {
                    self.outbox.queue(event, &body);
                    sleep(RETRY_AFTER).await;
                    continue;
                }
                server_errors += u32::from(matches!(code, Some(500..)));
                // Any other refusal is final: the event is there already, or its namespace is gone.
                if matches!(code, None | Some(401 | 429 | 500..))
                    && server_errors < MAX_SERVER_ERRORS
                {
                    sleep(RETRY_AFTER).await;
                    continue;
                }
            }
            server_errors = 0;
            self.outbox.event_sent(ticket);
            sleep(SPACING).await;
        }
    }
}

fn created(request: &Request, event: &Bytes) -> Option<Answer> {
    let encoding = message::encoding(&request.head.headers)?;
    Object::open(encoding, event).ok()?;
    let receipt = Answer::document(Timestamp::now(), encoding.media_type(), event.clone());
    Some(receipt.with_status(StatusCode::CREATED))
}

fn patched(target: &Target, patch: &[u8]) -> Option<Answer> {
    let mut event: Map<String, Value> = serde_json::from_slice(patch).ok()?;
    event.insert("kind".into(), json!("Event"));
    event.insert("apiVersion".into(), json!(target.resource.api_version));
    let metadata = json!({"name": target.name, "namespace": target.namespace});
    event.insert("metadata".into(), metadata);
    Some(Answer::json(Timestamp::now(), &event.into()))
}
