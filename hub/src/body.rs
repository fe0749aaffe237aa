//! The one body type that the hub sends, in either direction.

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body::{Body as _, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use tower::BoxError;

pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

pub(crate) type Reply = http::Response<Body>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

pub(crate) fn streamed(
    chunks: impl Stream<Item = Result<Bytes, BoxError>> + Send + 'static,
) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

/// `body`, which keeps `guard` until it is dropped.
pub(crate) fn holding<B>(body: B, guard: impl Send + 'static) -> Body
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let convert = move |cause: B::Error| {
        let _held = &guard;
        cause.into()
    };
    body.map_err(convert).boxed_unsync()
}

/// A body that was read as far as a limit allows.
pub(crate) enum Payload {
    /// All of it, which can be examined and sent twice.
    Whole(Bytes),
    /// One that is over the limit, from its first byte.
    Streamed(Body),
}

impl Payload {
    pub(crate) fn empty() -> Self {
        Self::Whole(Bytes::new())
    }

    pub(crate) async fn read(mut body: Body, limit: usize) -> Result<Self, BoxError> {
        use futures::StreamExt;
        let mut start = Vec::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            if start.is_empty() && chunk.len() <= limit && body.is_end_stream() {
                return Ok(Self::Whole(chunk));
            }
            start.extend_from_slice(&chunk);
            if start.len() > limit {
                let start = futures::stream::iter([Ok(start.into())]);
                return Ok(Self::Streamed(streamed(
                    start.chain(body.into_data_stream()),
                )));
            }
        }
        Ok(Self::Whole(start.into()))
    }

    pub(crate) fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Whole(bytes) => Some(bytes),
            Self::Streamed(_) => None,
        }
    }

    pub(crate) fn into_body(self) -> Body {
        match self {
            Self::Whole(bytes) => whole(bytes),
            Self::Streamed(body) => body,
        }
    }
}
