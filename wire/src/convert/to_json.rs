//! From protobuf to the JSON that Go writes for the same struct.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::decode_varint;
use serde_json::value::RawValue;

use super::losses::Losses;
use super::schema::{Field, Holds, MAX_OUTPUT_SIZE, Message, Shape};
use super::time;
use crate::error::Error;
use crate::protobuf;

#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    losses: Losses,
}

/// The JSON, and the names of what it lacks.
pub(super) fn write(message: &Message, bytes: &[u8]) -> Result<(Vec<u8>, Vec<String>), Error> {
    let mut writer = Writer::default();
    writer.out.push(b'{');
    writer.members(message, bytes)?;
    writer.out.push(b'}');
    Ok((writer.out, writer.losses.names))
}

impl Writer {
    fn members(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Error> {
        // For each known field, the stretch from its first occurrence to its last.
        let (mut stretches, mut at) = (vec![0..0; message.fields.len()], 0);
        for found in protobuf::fields(bytes) {
            let found = found?;
            let end = at + found.raw.len();
            match message
                .fields
                .binary_search_by_key(&found.number, |field| field.number)
            {
                Ok(index) if stretches[index].is_empty() => stretches[index] = at..end,
                Ok(index) => stretches[index].end = end,
                Err(_) => self.losses.note(&format!("#{}", found.number)),
            }
            at = end;
        }
        for (field, stretch) in message.fields.iter().zip(stretches) {
            let bytes = &bytes[stretch];
            if let Some(inline) = field.inline() {
                self.members(inline, &single(bytes, field.number, &field.shape)?)?;
            } else if !(bytes.is_empty() && field.omits_empty) {
                self.losses.path.push(field.name);
                self.member(field, bytes)?;
                self.losses.path.pop();
            }
        }
        Ok(())
    }

    fn member(&mut self, field: &Field, bytes: &[u8]) -> Result<(), Error> {
        let Field { number, shape, .. } = field;
        if bytes.is_empty() && field.holds != Holds::One {
            self.key(field.name)?;
            return self.literal("null");
        }
        match field.holds {
            Holds::One | Holds::Optional => {
                let value = single(bytes, *number, shape)?;
                let can_be_empty = field.holds == Holds::One || matches!(shape, Shape::Bytes);
                let is_empty = value.is_empty() || is_number(shape) && integer(&value)? == 0;
                if !(field.omits_empty && can_be_empty && is_empty) {
                    self.key(field.name)?;
                    self.value(shape, &value)?;
                }
                Ok(())
            }
            Holds::List => {
                self.key(field.name)?;
                self.list(bytes, *number, shape)
            }
            Holds::Map => {
                self.key(field.name)?;
                self.map(bytes, *number, shape)
            }
        }
    }

    fn list(&mut self, bytes: &[u8], number: u64, shape: &Shape) -> Result<(), Error> {
        self.out.push(b'[');
        for item in occurrences(bytes, number, is_number(shape)) {
            self.separate();
            self.value(shape, item?)?;
        }
        self.literal("]")
    }

    fn map(&mut self, bytes: &[u8], number: u64, shape: &Shape) -> Result<(), Error> {
        // The last entry with a key counts.
        let mut entries = BTreeMap::new();
        for entry in occurrences(bytes, number, false) {
            entries.insert(
                single(entry?, 1, &Shape::String)?,
                single(entry?, 2, shape)?,
            );
        }
        self.out.push(b'{');
        for (key, value) in entries {
            self.key(&String::from_utf8_lossy(&key))?;
            self.value(shape, &value)?;
        }
        self.literal("}")
    }

    /// Empty `bytes` are the zero value of any shape.
    fn value(&mut self, shape: &Shape, bytes: &[u8]) -> Result<(), Error> {
        let part = |number| integer(&single(bytes, number, &Shape::Int64)?);
        let text = |number| single(bytes, number, &Shape::String);
        match shape {
            Shape::Bool => self.literal(if integer(bytes)? == 0 {
                "false"
            } else {
                "true"
            }),
            Shape::Int32 => self.literal(&(integer(bytes)? as i32).to_string()),
            Shape::Int64 => self.literal(&integer(bytes)?.to_string()),
            Shape::String => self.string(&String::from_utf8_lossy(bytes)),
            Shape::Bytes => self.string(&BASE64_STANDARD.encode(bytes)),
            Shape::Strings | Shape::Time | Shape::MicroTime if bytes.is_empty() => {
                self.literal("null")
            }
            Shape::Strings => self.list(bytes, 1, &Shape::String),
            Shape::Time => self.string(&time::print(part(1)?, 0, 0)?),
            Shape::MicroTime => self.string(&time::print(part(1)?, part(2)?, 6)?),
            Shape::Quantity if bytes.is_empty() => self.string("0"),
            Shape::Quantity => self.value(&Shape::String, &text(1)?),
            Shape::IntOrString if part(1)? == 0 => self.literal(&(part(2)? as i32).to_string()),
            Shape::IntOrString => self.value(&Shape::String, &text(3)?),
            Shape::Json => match &*text(1)? {
                [] => self.literal("null"),
                json => self.literal(serde_json::from_slice::<&RawValue>(json)?.get()),
            },
            Shape::Message(message) => {
                self.out.push(b'{');
                // The API server names the type of an object within another, in JSON alone.
                if let Some(kind) = message.kind {
                    for (key, value) in [("kind", kind.name), ("apiVersion", kind.api_version)] {
                        self.key(key)?;
                        self.string(value)?;
                    }
                }
                self.members(message, bytes)?;
                self.literal("}")
            }
        }
    }

    fn key(&mut self, name: &str) -> Result<(), Error> {
        self.separate();
        self.string(name)?;
        self.literal(":")
    }

    fn separate(&mut self) {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
    }

    fn string(&mut self, text: &str) -> Result<(), Error> {
        serde_json::to_writer(&mut self.out, text)?;
        self.check_size()
    }

    fn literal(&mut self, json: &str) -> Result<(), Error> {
        self.out.extend_from_slice(json.as_bytes());
        self.check_size()
    }

    fn check_size(&self) -> Result<(), Error> {
        match self.out.len() {
            ..=MAX_OUTPUT_SIZE => Ok(()),
            _ => Err(Error::OverLimit),
        }
    }
}

fn is_number(shape: &Shape) -> bool {
    matches!(shape, Shape::Bool | Shape::Int32 | Shape::Int64)
}

fn integer(mut bytes: &[u8]) -> Result<i64, Error> {
    if bytes.is_empty() {
        return Ok(0);
    }
    Ok(decode_varint(&mut bytes).map_err(|_| Error::Malformed)? as i64)
}

/// Each value of a field. One of the wrong wire type is an error.
fn occurrences(
    bytes: &[u8],
    number: u64,
    is_number: bool,
) -> impl Iterator<Item = Result<&[u8], Error>> {
    let wire_type = if is_number { 0 } else { 2 };
    protobuf::fields(bytes).filter_map(move |found| match found {
        Ok(found) if found.number != number => None,
        Ok(found) if found.raw[0] & 7 == wire_type => Some(Ok(found.value)),
        _ => Some(Err(Error::Malformed)),
    })
}

/// The value of a field that is no list. If it is repeated, messages merge and otherwise the last counts.
fn single<'a>(bytes: &'a [u8], number: u64, shape: &Shape) -> Result<Cow<'a, [u8]>, Error> {
    let mut whole = Cow::Borrowed(&[][..]);
    for value in occurrences(bytes, number, is_number(shape)) {
        match shape {
            Shape::Message(_) if !whole.is_empty() => whole.to_mut().extend_from_slice(value?),
            _ => whole = Cow::Borrowed(value?),
        }
    }
    Ok(whole)
}
