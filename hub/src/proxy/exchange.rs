//! One request, with all that is needed to send it upstream, or to answer it in its stead.

use std::sync::Arc;

use bytes::Bytes;
use holdfast_wire::MAX_OBJECT_SIZE;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::inflate::Inflater;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST,
    UPGRADE, USER_AGENT,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use jiff::Timestamp;

use super::Proxy;
use super::caller::{Caller, Peer};
use super::reply::{Refusal, Reply};
use crate::body::Payload;
use crate::cache::Identity;
use crate::uplink::Channel;

const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) proxy: Arc<Proxy>,
    pub(super) caller: Caller,
    pub(super) head: Parts,
    pub(super) accepted: Vec<Representation>,
    /// The protocol that the client asks to switch to.
    pub(super) upgrade: Option<HeaderValue>,
}

/// A response whose body the hub has read, if it is not too long.
pub(super) struct Fetched {
    pub(super) reply: Reply,
    /// The body without its gzip, if it is JSON or protobuf.
    pub(super) content: Option<(Representation, Bytes)>,
}

impl Exchange {
    pub(super) fn new(proxy: Arc<Proxy>, peer: Peer, mut head: Parts) -> Self {
        // Before the caller is told from the headers, so that it is the one that the API server sees.
        let upgrade = remove_hop_by_hop(&mut head.headers);
        Self {
            proxy,
            caller: Caller::of(peer, &head.headers),
            accepted: Representation::accepted(header(&head.headers, &ACCEPT)),
            head,
            upgrade,
        }
    }

    /// A request that the hub makes of its own accord, as the node.
    pub(super) fn of_hub(proxy: Arc<Proxy>) -> Self {
        let (mut head, ()) = Request::new(()).into_parts();
        head.headers.insert(
            USER_AGENT,
            HeaderValue::from_static(crate::uplink::USER_AGENT),
        );
        Self::new(proxy, Peer::Node, head)
    }

    /// Learns whose the caller's token is. An answer's status cannot tell: the API server answers
    /// some requests before it authenticates.
    pub(super) async fn identify(&mut self) {
        let Caller::Bearer(bearer, _) = self.caller else {
            return;
        };
        let holder = self.proxy.cache.credentials.holder(bearer);
        let identity = match holder {
            Some(holder) if holder.is_proven => Some(holder.identity),
            _ => Box::pin(self.review()).await,
        };
        self.caller = Caller::Bearer(bearer, identity);
    }

    async fn review(&self) -> Option<Identity> {
        let json = Encoding::Json.media_type();
        let mut review = self.derive("/apis/authentication.k8s.io/v1/selfsubjectreviews", json)?;
        review.head.method = Method::POST;
        review.head.headers.remove(CONTENT_LENGTH);
        (review.head.headers).insert(CONTENT_TYPE, HeaderValue::from_static(json));
        let fetched = review.fetch(Payload::Whole("{}".into())).await?;
        let user = match fetched.reply.status().as_u16() {
            201 => {
                let mut review: serde_json::Value =
                    serde_json::from_slice(&fetched.content?.1).ok()?;
                serde_json::from_value(review.pointer_mut("/status/userInfo")?.take()).ok()?
            }
            403 | 404 => crate::cache::User::default(),
            _ => return None,
        };
        let token =
            super::caller::bearer_token(header(&self.head.headers, &http::header::AUTHORIZATION))?;
        Some(
            self.proxy
                .cache
                .credentials
                .trust(token, &user, Timestamp::now()),
        )
    }

    /// Another GET by the same caller.
    pub(super) fn derive(&self, target: &str, accept: &str) -> Option<Self> {
        let mut derived = self.clone();
        derived.head.method = Method::GET;
        derived.head.uri = target.parse().ok()?;
        derived.head.headers.insert(ACCEPT, accept.parse().ok()?);
        derived
            .head
            .headers
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        derived.accepted = Representation::accepted(accept);
        Some(derived)
    }

    /// For one that lasts: its head is otherwise a slice of the connection's whole read buffer.
    pub(super) fn detached(mut self) -> Self {
        let copy = |value: &HeaderValue| {
            let mut copy = HeaderValue::from_bytes(value.as_bytes()).unwrap_or(value.clone());
            copy.set_sensitive(value.is_sensitive());
            copy
        };
        (self.head.headers.values_mut()).for_each(|value| *value = copy(value));
        self.head.uri = self.target().parse().unwrap_or(self.head.uri);
        self
    }

    pub(super) fn channel(&self) -> &Channel {
        let upstream = &self.proxy.upstream;
        if self.caller.uses_node_certificate() {
            upstream.as_node()
        } else {
            upstream.as_caller()
        }
    }

    /// The API server's response; `None` if it cannot be reached.
    pub(super) async fn send(&self, payload: Payload) -> Option<Reply> {
        let sent = self.channel().send(&self.head, payload).await;
        let reply = sent.inspect_err(|cause| tracing::debug!(%cause, path = self.head.uri.path(), "no answer from upstream")).ok()?;
        if let Caller::Bearer(bearer, _) = self.caller
            && reply.status() == StatusCode::UNAUTHORIZED
        {
            self.proxy.cache.credentials.distrust(bearer);
        }
        Some(reply)
    }

    /// Like [`Self::send`], and also `None` if the link fails under the body.
    pub(super) async fn fetch(&self, payload: Payload) -> Option<Fetched> {
        Fetched::read(self.send(payload).await?).await
    }

    pub(super) async fn pass_through(&self, payload: Payload) -> Result<Reply, Refusal> {
        self.send(payload).await.ok_or_else(|| self.unavailable())
    }

    /// The identity that may read the cache.
    pub(super) fn offline_identity(&self) -> Result<Identity, Refusal> {
        match &self.caller {
            Caller::Node => Ok(Identity::Node),
            Caller::Bearer(bearer, _) => {
                let holder = self.proxy.cache.credentials.holder(*bearer);
                Ok(holder.ok_or(Refusal::Unauthorized)?.identity)
            }
            Caller::Anonymous => Err(Refusal::Unauthorized),
            Caller::Opaque { .. } => Err(Refusal::Offline),
        }
    }

    /// The refusal for a request that only the API server can answer.
    pub(super) fn unavailable(&self) -> Refusal {
        self.offline_identity().err().unwrap_or(Refusal::Offline)
    }

    /// What a successful `reply` holds, if the server took the client's first choice in that
    /// encoding. Its `Content-Type` does not name the form, so the body must confirm this.
    pub(super) fn expected(&self, reply: &Reply) -> Option<Representation> {
        let encoding = content_encoding(reply.headers())?;
        let wanted = |accepted: &Representation| {
            accepted.encoding == encoding && accepted.form != Form::Discovery
        };
        self.accepted
            .iter()
            .copied()
            .find(wanted)
            .filter(|_| reply.status() == StatusCode::OK)
    }

    pub(super) fn target(&self) -> &str {
        self.head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str())
    }
}

impl Fetched {
    pub(super) async fn read(reply: Reply) -> Option<Self> {
        let inflater = inflater(&reply);
        let (head, body) = reply.into_parts();
        let payload = Payload::read(body, MAX_OBJECT_SIZE).await.ok()?;
        let plain = payload
            .bytes()
            .zip(inflater)
            .and_then(|(bytes, mut inflater)| inflater.feed(bytes.clone()).ok());
        let representation = head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|value| Representation::parse(value.to_str().ok()?));
        // hyper would add a length that the API server did not send.
        let body = match payload {
            Payload::Whole(bytes)
                if !bytes.is_empty() && !head.headers.contains_key(CONTENT_LENGTH) =>
            {
                crate::body::streamed(futures::stream::iter([Ok(bytes)]))
            }
            payload => payload.into_body(),
        };
        Some(Self {
            reply: Reply::from_parts(head, body),
            content: representation.zip(plain),
        })
    }
}

/// A header's first value; empty if it is absent or is not text.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub(super) fn content_encoding(headers: &HeaderMap) -> Option<Encoding> {
    Some(Representation::parse(header(headers, &CONTENT_TYPE))?.encoding)
}

pub(super) fn inflater(reply: &Reply) -> Option<Inflater> {
    Inflater::new(header(reply.headers(), &CONTENT_ENCODING))
}

/// Returns the protocol that the client asks to switch to.
fn remove_hop_by_hop(headers: &mut HeaderMap) -> Option<HeaderValue> {
    headers.remove(HOST);
    if !(headers.keys()).any(|name| HOP_BY_HOP.contains(&name.as_str())) {
        return None;
    }
    let lists = headers
        .get_all(CONNECTION)
        .iter()
        .flat_map(HeaderValue::to_str);
    let named: Vec<String> = (lists.flat_map(|list| list.split(',')))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let upgrade = headers
        .get(UPGRADE)
        .filter(|protocol| *protocol != "h2c" && named.iter().any(|name| name == "upgrade"))
        .cloned();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    upgrade
}
