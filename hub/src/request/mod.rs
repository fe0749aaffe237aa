//! What is asked, parsed once.

pub(crate) mod mark;

use std::time::Duration;

use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::request::ApiRequest;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tower::BoxError;

use self::mark::Mark;
use crate::access::Caller;
use crate::answer::Refusal;
use crate::body::{Payload, Reply};
use crate::message::{self, header};

/// A request body up to this size is read before it is sent; a longer one is streamed.
const MAX_BUFFERED_BODY: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) caller: Caller,
    /// As it goes upstream.
    pub(crate) head: Parts,
    pub(crate) asks: ApiRequest,
    /// Best first.
    pub(crate) accepted: Vec<Representation>,
    /// The mark on the version that a reader of EndpointSlices or pods goes on from.
    pub(crate) mark: Option<Mark>,
    /// The protocol that the client asks to switch to.
    pub(crate) upgrade: Option<HeaderValue>,
}

impl Request {
    pub(crate) fn new(caller: Caller, mut head: Parts) -> Self {
        let path = head.uri.path();
        let may_be_marked = path.contains("/endpointslices") || path.ends_with("/pods");
        let mark = may_be_marked.then(|| mark::take_from(&mut head.uri));
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        Self {
            asks: ApiRequest::parse(head.method.as_str(), path, query),
            accepted: Representation::accepted(header(&head.headers, &ACCEPT)),
            mark: mark.flatten(),
            upgrade: None,
            caller,
            head,
        }
    }

    /// The root of the requests that the hub makes of its own accord, as the node.
    pub(crate) fn of_hub() -> Self {
        let (mut head, ()) = http::Request::new(()).into_parts();
        let user_agent = HeaderValue::from_static(crate::uplink::USER_AGENT);
        head.headers.insert(USER_AGENT, user_agent);
        Self::new(Caller::hub(), head)
    }

    /// The same, with a pod's token.
    pub(crate) fn of_hub_with(token: &str) -> Option<Self> {
        let mut head = Self::of_hub().head;
        let header = crate::node_credential::bearer(&token.into()).ok()?;
        head.headers.insert(AUTHORIZATION, header);
        Some(Self::new(Caller::hub_with(token), head))
    }

    /// A GET by the same caller.
    pub(crate) fn then_get(&self, target: &str, accept: &str) -> Option<Self> {
        self.then(http::Request::get(target).header(ACCEPT, accept))
    }

    /// A write by the same caller.
    pub(crate) fn then_send(&self, method: Method, path: &str, content_type: &str) -> Option<Self> {
        let request = http::Request::builder().method(method).uri(path);
        self.then(request.header(CONTENT_TYPE, content_type))
    }

    /// Only the headers that say who asks carry over.
    fn then(&self, request: http::request::Builder) -> Option<Self> {
        let request = request.header(ACCEPT_ENCODING, "gzip").body(());
        let (mut head, ()) = request.ok()?.into_parts();
        for (name, value) in &self.head.headers {
            if [AUTHORIZATION, USER_AGENT].contains(name)
                || name.as_str().starts_with("impersonate-")
            {
                // A copy: the original is a slice of its connection's whole read buffer.
                let mut copy = HeaderValue::from_bytes(value.as_bytes()).ok()?;
                copy.set_sensitive(value.is_sensitive());
                head.headers.append(name, copy);
            }
        }
        Some(Self::new(self.caller.clone(), head))
    }

    /// The path and the query.
    pub(crate) fn target(&self) -> &str {
        let target = self.head.uri.path_and_query();
        target.map_or("/", |target| target.as_str())
    }

    /// What a successful `reply` holds, if the server took the client's first choice in that
    /// encoding. Its `Content-Type` does not name the form, so the body must confirm this.
    pub(crate) fn expected(&self, reply: &Reply) -> Option<Representation> {
        let encoding = message::encoding(reply.headers())?;
        let mut accepted = self.accepted.iter().copied();
        accepted
            .find(|accepted| accepted.encoding == encoding && accepted.form != Form::Discovery)
            .filter(|_| reply.status() == StatusCode::OK)
    }
}

pub(crate) async fn read_body(body: Incoming) -> Result<Payload, Refusal> {
    if body.is_end_stream() {
        return Ok(Payload::empty());
    }
    let body = body.map_err(BoxError::from).boxed_unsync();
    if body.size_hint().lower() > MAX_BUFFERED_BODY as u64 {
        return Ok(Payload::Streamed(body));
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, Payload::read(body, MAX_BUFFERED_BODY)).await;
    (read.ok().and_then(Result::ok)).ok_or(Refusal::BadRequest("the request's body did not arrive"))
}
