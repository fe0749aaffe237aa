//! The kubelet's events. It gives one up after a dozen tries, so offline the hub takes them over.

use std::sync::Arc;
use std::time::Duration;

use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use holdfast_wire::request::Target;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::Proxy;
use super::exchange::{self, Exchange};
use super::reply::{self, Refusal, Reply};
use crate::body::{self, Payload};
use crate::uplink::Uplink;

/// Leaves the link, and the node's share of the API server, to more urgent things.
const SPACING: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// One event that the API server keeps failing on must not hold up the rest.
const MAX_SERVER_ERRORS: u32 = 12;

pub(super) fn is_event(exchange: &Exchange, target: &Target) -> bool {
    let resource = &target.resource;
    (resource.is("v1", "events") || resource.is("events.k8s.io/v1", "events"))
        && [Method::POST, Method::PATCH].contains(&exchange.head.method)
}

pub(super) async fn submit(
    exchange: &Exchange,
    target: &Target,
    payload: Payload,
) -> Result<Reply, Refusal> {
    let body = payload.bytes().cloned();
    if let Some(reply) = exchange.send(payload).await {
        return Ok(reply);
    }
    let (body, is_patch) = (
        body.ok_or(Refusal::Offline)?,
        exchange.head.method == Method::PATCH,
    );
    let receipt = if is_patch {
        patched(target, &body)
    } else {
        created(exchange, &body)
    };
    let receipt = receipt.ok_or(Refusal::Offline)?;
    let content_type = exchange::header(&exchange.head.headers, &CONTENT_TYPE);
    if !exchange.proxy.cache.outbox.queue_event(
        is_patch,
        exchange.head.uri.path(),
        content_type,
        &body,
    ) {
        return Err(Refusal::Offline);
    }
    exchange.proxy.event_queued.notify_one();
    Ok(receipt)
}

fn created(exchange: &Exchange, event: &bytes::Bytes) -> Option<Reply> {
    let encoding = exchange::content_encoding(&exchange.head.headers)?;
    Object::open(encoding, event).ok()?;
    let mut reply = reply::cached(
        encoding.media_type(),
        body::whole(event.clone()),
        Timestamp::now(),
    );
    *reply.status_mut() = StatusCode::CREATED;
    Some(reply)
}

fn patched(target: &Target, patch: &[u8]) -> Option<Reply> {
    let mut event: Map<String, Value> = serde_json::from_slice(patch).ok()?;
    event.insert("kind".into(), json!("Event"));
    event.insert("apiVersion".into(), json!(target.resource.api_version));
    event.insert(
        "metadata".into(),
        json!({"name": target.name, "namespace": target.namespace}),
    );
    Some(reply::local(
        StatusCode::OK,
        &event.into(),
        Timestamp::now(),
    ))
}

/// Sends the queued events on, oldest first, whenever there is an uplink.
pub(super) async fn send_queued(proxy: Arc<Proxy>) {
    proxy.cache.loaded().await;
    let (hub, mut uplink) = (Exchange::of_hub(proxy.clone()), proxy.upstream.state());
    let mut server_errors = 0;
    while uplink.wait_for(|state| *state == Uplink::Up).await.is_ok() {
        let next = proxy.cache.outbox.next_event();
        let Some((ticket, event, body)) = next else {
            proxy.event_queued.notified().await;
            continue;
        };
        if let Some(mut request) = hub.derive(&event.path, Encoding::Protobuf.media_type()) {
            request.head.method = if event.is_patch {
                Method::PATCH
            } else {
                Method::POST
            };
            request.head.headers.extend(
                event
                    .content_type
                    .parse()
                    .map(|value| (CONTENT_TYPE, value)),
            );
            let sent = request.fetch(Payload::Whole(body.into())).await;
            let code = sent.map(|sent| sent.reply.status().as_u16());
            server_errors += u32::from(matches!(code, Some(500..)));
            // Any other refusal is final: the event is there already, or its namespace is gone.
            if matches!(code, None | Some(401 | 429 | 500..)) && server_errors < MAX_SERVER_ERRORS {
                sleep(RETRY_AFTER).await;
                continue;
            }
        }
        server_errors = 0;
        proxy.cache.outbox.event_sent(ticket);
        sleep(SPACING).await;
    }
}
