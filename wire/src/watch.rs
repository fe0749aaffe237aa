//! The frames of a watch.

use bytes::{Bytes, BytesMut};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::accept::Encoding;
use crate::error::{Error, MAX_OBJECT_SIZE};
use crate::object::{ANNOTATIONS_FIELD, INITIAL_EVENTS_END, Meta, Object, TypeMeta};
use crate::protobuf;
use crate::scan::Scanner;
use crate::version::Version;

/// What an event reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The object has entered the scope.
    Added,
    /// It has changed.
    Modified,
    /// It has left the scope.
    Deleted,
    /// Nothing else has happened up to this version.
    Bookmark,
    /// The watch cannot go on.
    Error,
}

/// One event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// What it reports.
    pub change: Change,
    /// The object's type.
    pub type_meta: TypeMeta,
    /// The object.
    pub object: Object<'a>,
}

/// Splits a stream into whole frames, which joined are the stream again.
#[derive(Debug)]
pub struct FrameReader {
    encoding: Encoding,
    pending: BytesMut,
    scanner: Scanner,
    scanned: usize,
    has_closed: bool,
}

impl Change {
    const ALL: [Self; 5] = [
        Self::Added,
        Self::Modified,
        Self::Deleted,
        Self::Bookmark,
        Self::Error,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
            Self::Bookmark => "BOOKMARK",
            Self::Error => "ERROR",
        }
    }
}

impl FrameReader {
    /// A reader at the start of a stream.
    pub fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            pending: BytesMut::new(),
            scanner: Scanner::default(),
            scanned: 0,
            has_closed: false,
        }
    }

    /// Takes more of the stream.
    pub fn feed(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
    }

    /// The next whole frame. After an error only [`Self::take_rest`] is of use.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, Error> {
        let length = match self.encoding {
            Encoding::Json => self.json_length()?,
            Encoding::Protobuf => self
                .pending
                .first_chunk()
                .map(|prefix| (u32::from_be_bytes(*prefix) as usize).saturating_add(4)),
        };
        if length.unwrap_or(self.pending.len()) > MAX_OBJECT_SIZE {
            return Err(Error::OverLimit);
        }
        Ok(length
            .filter(|length| *length <= self.pending.len())
            .map(|length| {
                // A quiet watch does not keep the room that its largest frame needed.
                match length == self.pending.len() {
                    true => self.take_rest(),
                    false => self.pending.split_to(length).freeze(),
                }
            }))
    }

    /// What has been fed and not returned.
    pub fn take_rest(&mut self) -> Bytes {
        std::mem::take(&mut self.pending).freeze()
    }

    /// A frame ends with the newline after its object: some clients read by lines.
    fn json_length(&mut self) -> Result<Option<usize>, Error> {
        if !self.has_closed {
            let taken = self.scanner.until_depth(&self.pending[self.scanned..], 0)?;
            self.scanned = taken.map_or(self.pending.len(), |taken| self.scanned + taken);
            self.has_closed = taken.is_some();
        }
        let Some(next) = self.pending.get(self.scanned) else {
            return Ok(None);
        };
        self.has_closed = false;
        Ok(Some(
            std::mem::take(&mut self.scanned) + usize::from(*next == b'\n'),
        ))
    }
}

impl<'a> Event<'a> {
    /// Reads a whole frame.
    pub fn parse(encoding: Encoding, frame: &'a [u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct JsonEvent<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let (name, body) = match encoding {
            Encoding::Json => {
                let event: JsonEvent<'a> = serde_json::from_slice(frame)?;
                (event.r#type.as_bytes(), event.object.get().as_bytes())
            }
            Encoding::Protobuf => {
                let message = frame.get(4..).ok_or(Error::Malformed)?;
                (
                    protobuf::find(message, &[1])?,
                    protobuf::find(message, &[2, 1])?,
                )
            }
        };
        let change = Change::ALL
            .into_iter()
            .find(|change| change.name().as_bytes() == name);
        let (type_meta, object) = Object::open(encoding, body)?;
        Ok(Self {
            change: change.ok_or(Error::Malformed)?,
            type_meta,
            object,
        })
    }

    /// What [`Self::parse`] and [`Object::meta`] give. JSON that is laid out as the API server
    /// writes it is parsed once.
    pub fn read(encoding: Encoding, frame: &'a [u8]) -> Result<(Self, Meta), Error> {
        if encoding == Encoding::Json
            && let Some((change, body)) = split_compact_json(frame)
            && let Ok((type_meta, object, meta)) = Object::read(encoding, body)
        {
            return Ok((
                Self {
                    change,
                    type_meta,
                    object,
                },
                meta,
            ));
        }
        let event = Self::parse(encoding, frame)?;
        let meta = event.object.meta()?;
        Ok((event, meta))
    }

    /// Whether this is the bookmark that ends a streaming list.
    pub fn ends_initial_events(&self) -> bool {
        self.change == Change::Bookmark
            && self
                .object
                .annotations()
                .is_ok_and(|all| all.contains_key(INITIAL_EVENTS_END))
    }

    /// The event as a frame.
    pub fn frame(&self) -> Bytes {
        let body = self.object.enveloped(&self.type_meta);
        let name = self.change.name();
        if self.object.encoding == Encoding::Json {
            return [
                format!(r#"{{"type":"{name}","object":"#).as_bytes(),
                &on_one_line(body),
                b"}\n",
            ]
            .concat()
            .into();
        }
        let (mut extension, mut message) = (Vec::new(), Vec::new());
        protobuf::put(&mut extension, 1, &body);
        protobuf::put(&mut message, 1, name.as_bytes());
        protobuf::put(&mut message, 2, &extension);
        [&(message.len() as u32).to_be_bytes()[..], &message]
            .concat()
            .into()
    }
}

/// The change and what follows it, which is the object if it parses as one value.
fn split_compact_json(frame: &[u8]) -> Option<(Change, &[u8])> {
    let frame = str::from_utf8(frame).ok()?.trim_end_matches('\n');
    let rest = frame.strip_prefix(r#"{"type":""#)?.strip_suffix('}')?;
    Change::ALL.into_iter().find_map(|change| {
        let body = rest
            .strip_prefix(change.name())?
            .strip_prefix(r#"","object":"#)?;
        Some((change, body.as_bytes()))
    })
}

/// The API server indents lists for curl and browsers. No JSON string holds a raw newline.
fn on_one_line(mut json: Vec<u8>) -> Vec<u8> {
    json.retain(|byte| *byte != b'\n');
    json
}

/// The event that says that nothing else has happened up to `version`.
pub fn bookmark(encoding: Encoding, type_meta: TypeMeta, version: &str) -> Bytes {
    annotated_bookmark(encoding, type_meta, version, None)
}

/// The bookmark that ends a streaming list at `version`.
pub fn initial_events_end(encoding: Encoding, type_meta: TypeMeta, version: Version) -> Bytes {
    annotated_bookmark(
        encoding,
        type_meta,
        &version.to_string(),
        Some(INITIAL_EVENTS_END),
    )
}

fn annotated_bookmark(
    encoding: Encoding,
    type_meta: TypeMeta,
    version: &str,
    flag: Option<&str>,
) -> Bytes {
    let mut bytes = Vec::new();
    if encoding == Encoding::Json {
        let mut meta = json!({"resourceVersion": version});
        if let Some(flag) = flag {
            meta["annotations"] = json!({flag: "true"});
        }
        bytes = json!({"metadata": meta}).to_string().into_bytes();
    } else {
        let mut meta = Vec::new();
        protobuf::put(&mut meta, 6, version.as_bytes());
        if let Some(flag) = flag {
            protobuf::put_entry(&mut meta, ANNOTATIONS_FIELD, flag, "true");
        }
        protobuf::put(&mut bytes, 1, &meta);
    }
    Event {
        change: Change::Bookmark,
        type_meta,
        object: Object {
            encoding,
            bytes: &bytes,
        },
    }
    .frame()
}

/// The event that tells a client to list again.
pub fn gone(encoding: Encoding, message: &str) -> Bytes {
    let mut bytes = Vec::new();
    if encoding == Encoding::Json {
        let status = json!({"metadata": {}, "status": "Failure", "message": message, "reason": "Expired", "code": 410});
        bytes = status.to_string().into_bytes();
    } else {
        for (number, text) in [(1, ""), (2, "Failure"), (3, message), (4, "Expired")] {
            protobuf::put(&mut bytes, number, text.as_bytes());
        }
        protobuf::put_integer(&mut bytes, 6, 410);
    }
    let type_meta = TypeMeta {
        kind: "Status".into(),
        api_version: "v1".into(),
    };
    Event {
        change: Change::Error,
        type_meta,
        object: Object {
            encoding,
            bytes: &bytes,
        },
    }
    .frame()
}
