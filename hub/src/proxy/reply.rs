//! The answers that the hub makes itself.

use holdfast_proto::names::CACHE_HEADER;
use holdfast_wire::accept::Encoding;
use holdfast_wire::request::Target;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::body::{self, Body};
use crate::cache;

pub(crate) type Reply = Response<Body>;

/// Why the hub does not answer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// Only the API server can answer this.
    Offline,
    /// The cache could answer this, had it seen it.
    NotCached,
    Unauthorized,
    Busy,
    /// The list that a continue token belongs to is no longer to be had.
    PageExpired,
    BadRequest(&'static str),
    BadUpstream,
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let (code, reason, message) = match refusal {
            // No Retry-After: client-go would then block its caller through ten retries.
            Refusal::Offline => (
                503,
                "ServiceUnavailable",
                "the API server cannot be reached; try again later",
            ),
            Refusal::NotCached => (
                503,
                "ServiceUnavailable",
                "the API server cannot be reached, and this is not in the cache; try again later",
            ),
            Refusal::Unauthorized => (
                401,
                "Unauthorized",
                "the API server cannot be reached, and has not accepted this credential before",
            ),
            Refusal::Busy => (
                429,
                "TooManyRequests",
                "too many requests are open on this node; try again later",
            ),
            Refusal::PageExpired => (
                410,
                "Expired",
                "the continue token has expired; start the list again",
            ),
            Refusal::BadRequest(message) => (400, "BadRequest", message),
            Refusal::BadUpstream => (
                502,
                "InternalError",
                "the API server's answer broke off or cannot be read; try again",
            ),
        };
        let mut reply = failure(code, reason, &format!("holdfast: {message}"), json!({}));
        if matches!(refusal, Refusal::Busy) {
            reply
                .headers_mut()
                .insert(RETRY_AFTER, HeaderValue::from(1));
        }
        reply
    }
}

/// A 200 whose data the API server last confirmed at `confirmed`.
pub(super) fn cached(content_type: &str, body: Body, confirmed: Timestamp) -> Reply {
    with_age(typed(content_type, body), confirmed)
}

/// An answer in JSON, which every client reads, whatever it prefers.
pub(super) fn local(status: StatusCode, object: &Value, confirmed: Timestamp) -> Reply {
    let mut reply = cached(
        Encoding::Json.media_type(),
        body::whole(format!("{object}\n")),
        confirmed,
    );
    *reply.status_mut() = status;
    reply
}

pub(super) fn not_found(target: &Target, confirmed: Timestamp) -> Reply {
    let (plural, name) = (&target.resource.plural, &target.name);
    let (qualified, details) = match target.resource.api_version.split_once('/') {
        Some((group, _)) => (
            format!("{plural}.{group}"),
            json!({"name": name, "group": group, "kind": plural}),
        ),
        None => (plural.clone(), json!({"name": name, "kind": plural})),
    };
    with_age(
        failure(
            404,
            "NotFound",
            &format!("{qualified} {name:?} not found"),
            details,
        ),
        confirmed,
    )
}

/// The API server's `reply`, with another body that is not compressed.
pub(super) fn with_body(mut head: http::response::Parts, body: Body) -> Reply {
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    Reply::from_parts(head, body)
}

fn failure(code: u16, reason: &str, message: &str, details: Value) -> Reply {
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "details": details, "code": code,
    });
    let mut reply = typed(
        Encoding::Json.media_type(),
        body::whole(format!("{status}\n")),
    );
    *reply.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    reply
}

fn typed(content_type: &str, body: Body) -> Reply {
    let mut reply = Reply::new(body);
    reply
        .headers_mut()
        .extend(content_type.parse().map(|value| (CONTENT_TYPE, value)));
    reply
}

fn with_age(mut reply: Reply, confirmed: Timestamp) -> Reply {
    if let Ok(age) = format!("age={}", cache::age(confirmed).as_secs()).parse() {
        reply.headers_mut().insert(CACHE_HEADER, age);
    }
    reply
}
