//! Reads the headers and bodies of HTTP messages.

use bytes::Bytes;
use holdfast_wire::MAX_OBJECT_SIZE;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::inflate::Inflater;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, StatusCode};

use crate::body::{self, Payload, Reply};

/// A response whose body the hub has read, if it is not too long.
pub(crate) struct Fetched {
    /// As it came.
    pub(crate) reply: Reply,
    /// The body without its gzip, if it is JSON or protobuf.
    pub(crate) content: Option<(Representation, Bytes)>,
}

impl Fetched {
    /// `None` if the link fails under the body.
    pub(crate) async fn read(reply: Reply) -> Option<Self> {
        let inflater = inflater(reply.headers());
        let (head, body) = reply.into_parts();
        let payload = Payload::read(body, MAX_OBJECT_SIZE).await.ok()?;
        let plain = (payload.bytes().zip(inflater))
            .and_then(|(bytes, mut inflater)| inflater.feed(bytes.clone()).ok());
        let representation = (head.headers.get(CONTENT_TYPE))
            .and_then(|value| Representation::parse(value.to_str().ok()?));
        // hyper would add a length that the API server did not send.
        let body = match payload {
            Payload::Whole(bytes)
                if !bytes.is_empty() && !head.headers.contains_key(CONTENT_LENGTH) =>
            {
                body::streamed(futures::stream::iter([Ok(bytes)]))
            }
            payload => payload.into_body(),
        };
        Some(Self {
            reply: Reply::from_parts(head, body),
            content: representation.zip(plain),
        })
    }

    /// The content of a successful response.
    pub(crate) fn success(&self) -> Option<(Encoding, &Bytes)> {
        let (representation, body) = self.content.as_ref()?;
        (self.reply.status().is_success()).then_some((representation.encoding, body))
    }
}

/// A header's first value; empty if it is absent or is not text.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> &'a str {
    (headers.get(name))
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// Whether the body is JSON or protobuf.
pub(crate) fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    Some(Representation::parse(header(headers, &CONTENT_TYPE))?.encoding)
}

pub(crate) fn inflater(headers: &HeaderMap) -> Option<Inflater> {
    Inflater::new(header(headers, &CONTENT_ENCODING))
}

/// Whether the server, or a load balancer before it, is unable rather than unwilling.
pub(crate) fn is_passing_failure(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}
