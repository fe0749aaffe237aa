//! From JSON to the bytes that Go writes for the same struct: fields in the order of their numbers,
//! maps in the order of their keys, and a zero for all that is neither pointer, list nor map.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::losses::Losses;
use super::schema::{Field, Holds, MAX_OUTPUT_SIZE, Message, Shape};
use super::time;
use crate::error::Error;
use crate::protobuf::{put, put_header, put_integer};

type Members<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    losses: Losses,
}

/// The message, and the names of what it lacks.
pub(super) fn write(message: &Message, json: &[u8]) -> Result<(Vec<u8>, Vec<String>), Error> {
    let mut writer = Writer::default();
    writer.message(message, serde_json::from_slice(json)?)?;
    Ok((writer.out, writer.losses.names))
}

impl Writer {
    fn message(&mut self, message: &Message, mut members: Members<'_>) -> Result<(), Error> {
        self.take_fields(message, &mut members)?;
        for (name, value) in members {
            let is_type = message.kind.is_some() && matches!(&*name, "kind" | "apiVersion");
            if !is_type && !is_null(value) {
                self.losses.note(&name);
            }
        }
        Ok(())
    }

    fn take_fields(&mut self, message: &Message, members: &mut Members<'_>) -> Result<(), Error> {
        for field in &message.fields {
            if let Some(inline) = field.inline() {
                self.nested(field.number, |writer| writer.take_fields(inline, members))?;
            } else {
                self.losses.path.push(field.name);
                self.field(field, members.remove(field.name).unwrap_or(RawValue::NULL))?;
                self.losses.path.pop();
            }
        }
        Ok(())
    }

    fn field(&mut self, field: &Field, json: &RawValue) -> Result<(), Error> {
        let Field { number, shape, .. } = field;
        match field.holds {
            Holds::Optional if is_null(json) => Ok(()),
            Holds::One | Holds::Optional => self.value(*number, shape, json),
            Holds::List => self.list(*number, shape, json),
            Holds::Map => read::<Members<'_>>(json)?
                .into_iter()
                .try_for_each(|(key, value)| {
                    self.nested(*number, |writer| {
                        put(&mut writer.out, 1, key.as_bytes());
                        writer.value(2, shape, value)
                    })
                }),
        }
    }

    fn list(&mut self, number: u64, shape: &Shape, json: &RawValue) -> Result<(), Error> {
        read::<Vec<&RawValue>>(json)?
            .into_iter()
            .try_for_each(|item| self.value(number, shape, item))
    }

    /// `null` is the zero value of any shape.
    fn value(&mut self, number: u64, shape: &Shape, json: &RawValue) -> Result<(), Error> {
        let out = &mut self.out;
        match shape {
            Shape::Bool => put_integer(out, number, read::<bool>(json)?.into()),
            Shape::Int32 => put_integer(out, number, read::<i32>(json)? as u64),
            Shape::Int64 => put_integer(out, number, read::<i64>(json)? as u64),
            Shape::String => put(out, number, read::<String>(json)?.as_bytes()),
            Shape::Bytes => {
                let bytes = BASE64_STANDARD.decode(read::<String>(json)?);
                put(out, number, &bytes.map_err(|_| Error::Malformed)?);
            }
            Shape::Strings => self.nested(number, |writer| writer.list(1, &Shape::String, json))?,
            Shape::Time | Shape::MicroTime | Shape::Json if is_null(json) => put(out, number, b""),
            Shape::Time => put(out, number, &timestamp(json, 1_000_000_000)?),
            Shape::MicroTime => put(out, number, &timestamp(json, 1_000)?),
            Shape::Quantity => put(out, number, &wrapped(&quantity(json)?)),
            Shape::IntOrString => put(out, number, &int_or_string(json)?),
            Shape::Json => put(out, number, &wrapped(json.get())),
            Shape::Message(message) => {
                self.nested(number, |writer| writer.message(message, read(json)?))?
            }
        }
        if self.out.len() > MAX_OUTPUT_SIZE {
            return Err(Error::OverLimit);
        }
        Ok(())
    }

    /// Makes a field of what `content` writes, whose length is known only afterwards.
    fn nested(
        &mut self,
        number: u64,
        content: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.out.len();
        content(self)?;
        let mut header = Vec::new();
        put_header(&mut header, number, self.out.len() - start);
        self.out.splice(start..start, header);
        Ok(())
    }
}

fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

fn read<'a, T: Deserialize<'a> + Default>(json: &'a RawValue) -> Result<T, Error> {
    if is_null(json) {
        return Ok(T::default());
    }
    Ok(serde_json::from_str(json.get())?)
}

fn wrapped(text: &str) -> Vec<u8> {
    let mut message = Vec::new();
    put(&mut message, 1, text.as_bytes());
    message
}

/// Rounded down to a multiple of `unit` nanoseconds.
fn timestamp(json: &RawValue, unit: i64) -> Result<Vec<u8>, Error> {
    let (seconds, nanoseconds) = time::parse(&read::<String>(json)?)?;
    let mut message = Vec::new();
    put_integer(&mut message, 1, seconds as u64);
    put_integer(&mut message, 2, (nanoseconds / unit * unit) as u64);
    Ok(message)
}

fn quantity(json: &RawValue) -> Result<String, Error> {
    match json.get().as_bytes() {
        b"null" => Ok("0".to_owned()),
        [b'-' | b'0'..=b'9', ..] => Ok(json.get().to_owned()),
        _ => read(json),
    }
}

fn int_or_string(json: &RawValue) -> Result<Vec<u8>, Error> {
    let is_string = json.get().starts_with('"');
    let (integer, text) = match is_string {
        true => (0, read(json)?),
        false => (read::<i32>(json)?, String::new()),
    };
    let mut message = Vec::new();
    put_integer(&mut message, 1, is_string.into());
    put_integer(&mut message, 2, integer as u64);
    put(&mut message, 3, text.as_bytes());
    Ok(message)
}
