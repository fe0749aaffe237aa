//! Lists, read and written one item at a time.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::accept::Encoding;
use crate::error::{Error, MAX_OBJECT_SIZE};
use crate::object::{Object, TypeMeta};
use crate::protobuf::{self, MAGIC};
use crate::scan::Scanner;

/// A list without its items.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListHead {
    /// The list's own type, such as `PodList`.
    pub type_meta: TypeMeta,
    /// Its metadata.
    pub meta: ListMeta,
}

/// A list's metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListMeta {
    /// The version of the whole list.
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue", skip_serializing_if = "String::is_empty")]
    pub continue_token: String,
    /// How many items the later pages hold, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remaining_item_count: Option<u64>,
}

/// Splits a list into items. It holds one item at most.
#[derive(Debug)]
pub struct ListReader {
    pending: Vec<u8>,
    state: State,
}

#[derive(Debug)]
enum State {
    Json {
        scanner: Scanner,
        outside_items: Vec<u8>,
        in_items: bool,
        scanned: usize,
    },
    Magic,
    Envelope(TypeMeta),
    Content {
        head: ListHead,
        remaining: usize,
    },
    Done,
}

enum Step {
    NeedMore,
    Took(usize),
    Item { bytes: std::ops::Range<usize> },
    End(ListHead),
}

impl ListReader {
    /// A reader at the start of a body.
    pub fn new(encoding: Encoding) -> Self {
        let state = match encoding {
            Encoding::Json => State::Json {
                scanner: Scanner::default(),
                outside_items: Vec::new(),
                in_items: false,
                scanned: 0,
            },
            Encoding::Protobuf => State::Magic,
        };
        Self {
            pending: Vec::new(),
            state,
        }
    }

    /// Hands each item that `chunk` completes to `each`. Returns the head once, when the list ends.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut each: impl FnMut(Object<'_>) -> Result<(), Error>,
    ) -> Result<Option<ListHead>, Error> {
        self.pending.extend_from_slice(chunk);
        let encoding = if matches!(self.state, State::Json { .. }) {
            Encoding::Json
        } else {
            Encoding::Protobuf
        };
        let mut taken = 0;
        loop {
            let rest = &self.pending[taken..];
            match self.state.step(rest)? {
                Step::NeedMore if rest.len() > MAX_OBJECT_SIZE => return Err(Error::OverLimit),
                Step::NeedMore => break,
                Step::Took(count) => taken += count,
                Step::Item { bytes } if bytes.end > MAX_OBJECT_SIZE => {
                    return Err(Error::OverLimit);
                }
                Step::Item { bytes } => {
                    taken += bytes.end;
                    each(Object {
                        encoding,
                        bytes: &rest[bytes],
                    })?;
                }
                Step::End(head) => {
                    (self.state, self.pending) = (State::Done, Vec::new());
                    return Ok(Some(head));
                }
            }
        }
        self.pending.drain(..taken);
        Ok(None)
    }
}

impl State {
    fn step(&mut self, rest: &[u8]) -> Result<Step, Error> {
        match self {
            Self::Json {
                scanner,
                outside_items,
                in_items,
                scanned,
            } => {
                let Some(more) = scanner.until_depth(&rest[*scanned..], 2)? else {
                    *scanned = rest.len();
                    return Ok(Step::NeedMore);
                };
                let end = std::mem::take(scanned) + more;
                if *in_items && scanner.depth() == 2 {
                    let start = rest[..end]
                        .iter()
                        .position(|b| *b != b',' && !b.is_ascii_whitespace());
                    return Ok(Step::Item {
                        bytes: start.unwrap_or(0)..end,
                    });
                }
                if outside_items.len() > MAX_OBJECT_SIZE {
                    return Err(Error::OverLimit);
                }
                outside_items.extend_from_slice(&rest[..end]);
                *in_items = scanner.depth() == 2 && opens_items(outside_items);
                if scanner.depth() == 0 {
                    json_head(outside_items).map(Step::End)
                } else {
                    Ok(Step::Took(end))
                }
            }
            Self::Magic if rest.len() < MAGIC.len() => Ok(Step::NeedMore),
            Self::Magic if rest.starts_with(MAGIC) => {
                *self = Self::Envelope(TypeMeta::default());
                Ok(Step::Took(MAGIC.len()))
            }
            Self::Magic => Err(Error::Malformed),
            Self::Content { head, remaining: 0 } => Ok(Step::End(std::mem::take(head))),
            Self::Envelope(_) | Self::Content { .. } => self.protobuf_field(rest),
            Self::Done if rest.is_empty() => Ok(Step::NeedMore),
            Self::Done => Ok(Step::Took(rest.len())),
        }
    }

    fn protobuf_field(&mut self, rest: &[u8]) -> Result<Step, Error> {
        let Some(header) = protobuf::header(rest)? else {
            return Ok(Step::NeedMore);
        };
        let end = header.length + header.value_length;
        match (&mut *self, header.number, rest.get(header.length..end)) {
            (Self::Envelope(type_meta), 2, _) => {
                let head = ListHead {
                    type_meta: std::mem::take(type_meta),
                    meta: ListMeta::default(),
                };
                *self = Self::Content {
                    head,
                    remaining: header.value_length,
                };
                return Ok(Step::Took(header.length));
            }
            (_, _, None) => return Ok(Step::NeedMore),
            (Self::Envelope(type_meta), 1, Some(value)) => {
                *type_meta = TypeMeta::from_protobuf(value)?
            }
            (Self::Content { head, remaining }, number, Some(value)) => {
                *remaining = remaining.checked_sub(end).ok_or(Error::Malformed)?;
                match number {
                    1 => head.meta = ListMeta::from_protobuf(value)?,
                    2 => {
                        return Ok(Step::Item {
                            bytes: header.length..end,
                        });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(Step::Took(end))
    }
}

fn opens_items(text: &[u8]) -> bool {
    let key = text
        .strip_suffix(b"[")
        .and_then(|text| text.trim_ascii_end().strip_suffix(b":"));
    key.is_some_and(|key| key.trim_ascii_end().ends_with(b"\"items\""))
}

fn json_head(outside_items: &[u8]) -> Result<ListHead, Error> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
        // Required, so that no other document passes for an empty list.
        #[serde(rename = "items", deserialize_with = "Option::deserialize")]
        _items: Option<[IgnoredAny; 0]>,
    }
    let list: List = serde_json::from_slice(outside_items)?;
    Ok(ListHead {
        type_meta: serde_json::from_slice(outside_items)?,
        meta: list.metadata,
    })
}

impl ListMeta {
    fn from_protobuf(message: &[u8]) -> Result<Self, Error> {
        Ok(Self {
            resource_version: protobuf::text(message, &[2])?,
            continue_token: protobuf::text(message, &[3])?,
            remaining_item_count: Some(protobuf::integer(message, &[4])?)
                .filter(|count| *count > 0),
        })
    }
}

impl ListHead {
    /// The bytes before and after the items. `items_length` is the sum of their [`item`] lengths.
    pub fn frame(&self, encoding: Encoding, items_length: usize) -> (Vec<u8>, &'static [u8]) {
        if encoding == Encoding::Json {
            let meta = serde_json::json!(self.meta);
            let opening = format!(
                r#"{}"metadata":{meta},"items":["#,
                self.type_meta.json_opening()
            );
            return (opening.into_bytes(), b"]}\n");
        }
        let (mut meta, mut field) = (Vec::new(), Vec::new());
        protobuf::put(&mut meta, 2, self.meta.resource_version.as_bytes());
        protobuf::put(&mut meta, 3, self.meta.continue_token.as_bytes());
        if let Some(count) = self.meta.remaining_item_count {
            protobuf::put_integer(&mut meta, 4, count);
        }
        protobuf::put(&mut field, 1, &meta);
        (
            [self.type_meta.envelope(field.len() + items_length), field].concat(),
            b"",
        )
    }
}

/// The bytes of the item at `index`.
pub fn item(object: Object<'_>, index: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(object.bytes.len() + 6);
    put_item_prefix(&mut out, object.encoding, object.bytes.len(), index);
    out.extend_from_slice(object.bytes);
    out
}

/// Writes what comes before the object, of `length` bytes, in the [`item`] at `index`.
pub fn put_item_prefix(out: &mut Vec<u8>, encoding: Encoding, length: usize, index: usize) {
    match encoding {
        Encoding::Json if index == 0 => {}
        Encoding::Json => out.push(b','),
        Encoding::Protobuf => protobuf::put_header(out, 2, length),
    }
}
