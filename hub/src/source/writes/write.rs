//! A write whose body the hub has read.

use bytes::Bytes;
use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::convert::convert;
use holdfast_wire::object::Object;
use holdfast_wire::request::Target;
use http::Method;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde_json::Value;

use crate::cache::{Identity, Lookup, Question, Right, Views};
use crate::message;
use crate::request::Request;
use crate::store::Digest;

pub(in crate::source) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(in crate::source) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub(in crate::source) const JSON_PATCH: &str = "application/json-patch+json";
pub(in crate::source) const APPLY_PATCH: &str = "application/apply-patch+yaml";

pub(in crate::source) struct Write<'a> {
    pub request: &'a Request,
    /// With a created object's name.
    pub target: Target,
    pub body: Bytes,
}

/// An object as a caller last saw it.
pub(super) struct Sighting {
    pub object: Option<Value>,
    pub exists: bool,
    pub confirmed: Timestamp,
}

impl<'a> Write<'a> {
    pub fn new(request: &'a Request, target: &Target, body: Bytes) -> Self {
        let mut write = Self {
            request,
            target: target.clone(),
            body,
        };
        if write.method() == Method::POST && target.name.is_empty() {
            let name = write.object().and_then(|object| object.meta().ok());
            write.target.name = name.unwrap_or_default().name;
        }
        write
    }

    pub fn method(&self) -> &Method {
        &self.request.head.method
    }

    pub fn media_type(&self) -> &str {
        let header = message::header(&self.request.head.headers, &CONTENT_TYPE);
        header.split(';').next().unwrap_or_default().trim()
    }

    /// kubectl names no type for a body that it sends as it is.
    pub fn encoding(&self) -> Encoding {
        message::encoding(&self.request.head.headers).unwrap_or(Encoding::Json)
    }

    pub fn object(&self) -> Option<Object<'_>> {
        Some(Object::open(self.encoding(), &self.body).ok()?.1)
    }

    /// `None` if a field would be lost.
    pub fn json(&self) -> Option<Value> {
        whole_json(self.encoding(), &self.body)
    }

    pub fn right(&self) -> Right {
        right_of(self.method(), &self.target)
    }

    /// An apply also drops the fields that it no longer names, so only the very same is harmless.
    pub fn question(&self) -> Question {
        let is_apply = self.media_type() == APPLY_PATCH;
        let detail =
            is_apply.then(|| fingerprint(&[self.request.target().as_bytes(), &self.body].concat()));
        Question {
            right: self.right(),
            detail: detail.unwrap_or_default(),
        }
    }

    /// What `identity` would be told offline of the object.
    pub(super) fn in_views(&self, views: &Views, identity: Identity) -> Option<Sighting> {
        let either = [Encoding::Json, Encoding::Protobuf].map(Representation::whole);
        let target = Target {
            subresource: String::new(),
            ..self.target.clone()
        };
        match views.get(identity, &target, &either) {
            Lookup::Found {
                encoding,
                type_meta,
                object,
                confirmed,
            } => Some(Sighting {
                object: object.to_json(&type_meta, encoding),
                exists: true,
                confirmed,
            }),
            Lookup::Absent { confirmed } => Some(Sighting {
                object: None,
                exists: false,
                confirmed,
            }),
            Lookup::Unknown => None,
        }
    }
}

pub(super) fn right_of(method: &Method, target: &Target) -> Right {
    let verb = match *method {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "get",
    };
    Right {
        verb: verb.to_owned(),
        resource: target.resource.clone(),
        subresource: target.subresource.clone(),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
    }
}

pub(super) fn whole_json(encoding: Encoding, body: &[u8]) -> Option<Value> {
    if encoding == Encoding::Json {
        return serde_json::from_slice(body).ok();
    }
    let (type_meta, object) = Object::open(encoding, body).ok()?;
    let json = convert(&type_meta, object, Encoding::Json).ok();
    let bytes = &json.filter(|json| json.lost.is_empty())?.bytes;
    let encoding = Encoding::Json;
    serde_json::from_slice(&Object { encoding, bytes }.enveloped(&type_meta)).ok()
}

pub(super) fn fingerprint(bytes: &[u8]) -> String {
    format!("{:032x}", u128::from_be_bytes(Digest::of(bytes).0))
}
