//! An answer: where it is from, and what it holds.

use bytes::Bytes;
use futures::stream::BoxStream;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::list::ListHead;
use holdfast_wire::object::TypeMeta;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use jiff::Timestamp;
use serde_json::Value;
use tower::BoxError;

use super::item::{Frame, Item, Member};
use crate::body::{self, Body, Reply};

pub(crate) struct Answer {
    /// The status and the headers.
    pub(crate) head: Parts,
    pub(crate) origin: Origin,
    pub(crate) content: Content,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Server,
    /// The hub answers in its stead, with what the server last confirmed at this time.
    Cache(Timestamp),
}

pub(crate) enum Content {
    /// Bytes that no later stage needs to read.
    Opaque(Body),
    Object(Single),
    /// A page of a list that is still on its way from the API server.
    Arriving(Encoding, BoxStream<'static, Result<Chunk, BoxError>>),
    Page(Page),
    Events(Events),
}

/// The answer to a get.
pub(crate) struct Single {
    pub(crate) type_meta: TypeMeta,
    pub(crate) item: Item,
    /// The body that it came as, unless it is from the cache or has been rewritten.
    pub(crate) verbatim: Option<Body>,
}

/// Bytes of a list as they came, and what they have completed.
#[derive(Default)]
pub(crate) struct Chunk {
    pub(crate) bytes: Bytes,
    pub(crate) members: Vec<Member>,
    /// With the last member, and only if every one could be read.
    pub(crate) head: Option<Box<ListHead>>,
}

/// A whole page of a list.
#[derive(Clone)]
pub(crate) struct Page {
    pub(crate) head: ListHead,
    pub(crate) encoding: Encoding,
    pub(crate) members: Vec<Member>,
}

pub(crate) type Frames = BoxStream<'static, Result<Frame, BoxError>>;

/// The answer to a watch.
pub(crate) struct Events {
    /// What the client is sent, whatever the encoding of each event's object.
    pub(crate) representation: Representation,
    pub(crate) frames: Frames,
    /// The objects that the frames begin with, if they are in the other encoding.
    pub(crate) to_convert: Option<Box<Page>>,
}

impl Answer {
    pub(crate) fn from_server(head: Parts, content: Content) -> Self {
        Self {
            head,
            origin: Origin::Server,
            content,
        }
    }

    /// A 200. The encoder names its media type, unless it is opaque.
    pub(crate) fn from_cache(confirmed: Timestamp, content: Content) -> Self {
        Self {
            head: http::Response::new(()).into_parts().0,
            origin: Origin::Cache(confirmed),
            content,
        }
    }

    /// Bytes that the hub has kept or made.
    pub(crate) fn document(confirmed: Timestamp, media_type: &str, body: impl Into<Bytes>) -> Self {
        let mut answer = Self::from_cache(confirmed, Content::Opaque(body::whole(body)));
        let content_type = media_type.parse().map(|value| (CONTENT_TYPE, value));
        answer.head.headers.extend(content_type);
        answer
    }

    /// In JSON, which every client reads, whatever it prefers.
    pub(crate) fn json(confirmed: Timestamp, object: &Value) -> Self {
        Self::document(
            confirmed,
            Encoding::Json.media_type(),
            format!("{object}\n"),
        )
    }

    pub(crate) fn with_status(mut self, status: StatusCode) -> Self {
        self.head.status = status;
        self
    }
}

impl From<Reply> for Answer {
    /// The API server's response, to be passed on unread.
    fn from(reply: Reply) -> Self {
        let (head, body) = reply.into_parts();
        Self::from_server(head, Content::Opaque(body))
    }
}

impl Page {
    /// The type of each member.
    pub(crate) fn member_type(&self) -> TypeMeta {
        let TypeMeta { kind, api_version } = &self.head.type_meta;
        TypeMeta {
            kind: kind.strip_suffix("List").unwrap_or(kind).to_owned(),
            api_version: api_version.clone(),
        }
    }
}
