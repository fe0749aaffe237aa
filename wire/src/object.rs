//! One object: its type, its metadata, and its envelope.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::accept::{Encoding, Form};
use crate::error::Error;
use crate::protobuf::{self, MAGIC};
use crate::version::Version;

/// The annotation on the bookmark that ends a streaming list.
pub(crate) const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
/// `ObjectMeta`'s field for annotations.
pub const ANNOTATIONS_FIELD: u64 = 12;
const LABELS_FIELD: u64 = 11;

/// What an object or a list is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TypeMeta {
    /// Such as `Pod`.
    pub kind: String,
    /// Such as `v1`.
    pub api_version: String,
}

/// An object as a list holds it: JSON that may lack its type, or a bare protobuf message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object<'a> {
    /// How it is written.
    pub encoding: Encoding,
    /// The bytes.
    pub bytes: &'a [u8],
}

/// The metadata that the hub needs of every object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    /// Empty if the object has none.
    pub namespace: String,
    /// The name.
    pub name: String,
    /// The UID.
    pub uid: String,
    resource_version: String,
}

#[derive(Deserialize)]
struct WithMeta<T> {
    #[serde(default)]
    metadata: T,
}

impl Meta {
    /// The resource version, if it is a number.
    pub fn version(&self) -> Option<Version> {
        self.resource_version.parse().ok()
    }

    /// What lists are ordered by.
    pub fn key(&self) -> String {
        key(&self.namespace, &self.name)
    }
}

/// What lists are ordered by.
pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl TypeMeta {
    /// The form of an object or list of this type; `None` if it is none that a view holds.
    pub fn form(&self) -> Option<Form> {
        match (self.api_version.as_str(), self.kind.as_str()) {
            ("meta.k8s.io/v1", "PartialObjectMetadata" | "PartialObjectMetadataList") => {
                Some(Form::Metadata)
            }
            ("meta.k8s.io/v1" | "meta.k8s.io/v1beta1", _) | ("v1", "Status") | (_, "") => None,
            _ => Some(Form::Whole),
        }
    }

    pub(crate) fn from_protobuf(message: &[u8]) -> Result<Self, Error> {
        Ok(Self {
            api_version: protobuf::text(message, &[1])?,
            kind: protobuf::text(message, &[2])?,
        })
    }

    /// A protobuf body's bytes up to its content of `length` bytes.
    pub(crate) fn envelope(&self, length: usize) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        protobuf::put_entry(&mut out, 1, &self.api_version, &self.kind);
        protobuf::put_header(&mut out, 2, length);
        out
    }

    /// A JSON object's bytes up to its next member.
    pub(crate) fn json_opening(&self) -> String {
        let text = |value: &str| serde_json::Value::from(value);
        format!(
            r#"{{"kind":{},"apiVersion":{},"#,
            text(&self.kind),
            text(&self.api_version)
        )
    }
}

/// serde would also read a struct from an array.
fn json_object(body: &[u8]) -> Result<&[u8], Error> {
    Some(body.trim_ascii())
        .filter(|bytes| bytes.starts_with(b"{"))
        .ok_or(Error::Malformed)
}

impl<'a> Object<'a> {
    /// Takes the object out of a body or a watch event.
    pub fn open(encoding: Encoding, body: &'a [u8]) -> Result<(TypeMeta, Self), Error> {
        let (type_meta, bytes) = match encoding {
            Encoding::Json => (serde_json::from_slice(body)?, json_object(body)?),
            Encoding::Protobuf => {
                let unknown = body.strip_prefix(MAGIC).ok_or(Error::Malformed)?;
                (
                    TypeMeta::from_protobuf(protobuf::find(unknown, &[1])?)?,
                    protobuf::find(unknown, &[2])?,
                )
            }
        };
        Ok((type_meta, Self { encoding, bytes }))
    }

    /// What [`Self::open`] and [`Self::meta`] give, in one pass over JSON.
    pub fn read(encoding: Encoding, body: &'a [u8]) -> Result<(TypeMeta, Self, Meta), Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Head {
            kind: String,
            api_version: String,
            metadata: Meta,
        }
        if encoding == Encoding::Protobuf {
            let (type_meta, object) = Self::open(encoding, body)?;
            return Ok((type_meta, object, object.meta()?));
        }
        let Head {
            kind,
            api_version,
            metadata,
        } = serde_json::from_slice(body)?;
        let bytes = json_object(body)?;
        Ok((
            TypeMeta { kind, api_version },
            Self { encoding, bytes },
            metadata,
        ))
    }

    /// The object as a body or a watch event holds it.
    pub fn enveloped(self, type_meta: &TypeMeta) -> Vec<u8> {
        #[derive(Deserialize)]
        struct Typed {
            kind: Option<IgnoredAny>,
        }
        if self.encoding == Encoding::Protobuf {
            return [&type_meta.envelope(self.bytes.len()), self.bytes].concat();
        }
        match (serde_json::from_slice(self.bytes), self.bytes) {
            (Ok(Typed { kind: None }), [b'{', members @ ..]) if members.trim_ascii() != b"}" => {
                [type_meta.json_opening().as_bytes(), members].concat()
            }
            _ => self.bytes.to_vec(),
        }
    }

    /// Its name and version.
    pub fn meta(self) -> Result<Meta, Error> {
        if self.encoding == Encoding::Json {
            return Ok(serde_json::from_slice::<WithMeta<Meta>>(self.bytes)?.metadata);
        }
        let meta = protobuf::find(self.bytes, &[1])?;
        Ok(Meta {
            name: protobuf::text(meta, &[1])?,
            namespace: protobuf::text(meta, &[3])?,
            uid: protobuf::text(meta, &[5])?,
            resource_version: protobuf::text(meta, &[6])?,
        })
    }

    /// Its labels.
    pub fn labels(self) -> Result<BTreeMap<String, String>, Error> {
        self.string_map("labels", LABELS_FIELD)
    }

    /// Its annotations.
    pub fn annotations(self) -> Result<BTreeMap<String, String>, Error> {
        self.string_map("annotations", ANNOTATIONS_FIELD)
    }

    fn string_map(self, member: &str, number: u64) -> Result<BTreeMap<String, String>, Error> {
        if self.encoding == Encoding::Json {
            let meta: WithMeta<BTreeMap<String, &serde_json::value::RawValue>> =
                serde_json::from_slice(self.bytes)?;
            let map = meta.metadata.get(member).map_or("null", |map| map.get());
            return Ok(serde_json::from_str::<Option<_>>(map)?.unwrap_or_default());
        }
        protobuf::fields(protobuf::find(self.bytes, &[1])?)
            .filter(|field| field.is_err() || field.is_ok_and(|field| field.number == number))
            .map(|entry| {
                Ok((
                    protobuf::text(entry?.value, &[1])?,
                    protobuf::text(entry?.value, &[2])?,
                ))
            })
            .collect()
    }
}
