//! Protobuf field by field. Generated types would drop the fields that they do not know.

use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use crate::error::Error;

/// The start of every body and embedded object.
pub const MAGIC: &[u8] = b"k8s\0";

/// One field of a message.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// Its number.
    pub number: u64,
    /// A string's or message's content, or a number's bytes.
    pub value: &'a [u8],
    /// The field as it came, with its tag.
    pub raw: &'a [u8],
}

/// What the first bytes of a field say.
pub(crate) struct Header {
    pub(crate) number: u64,
    pub(crate) length: usize,
    pub(crate) value_length: usize,
}

/// `None` until enough bytes have come.
pub(crate) fn header(bytes: &[u8]) -> Result<Option<Header>, Error> {
    let Some((tag, rest)) = varint(bytes)? else {
        return Ok(None);
    };
    let (value_length, rest) = match (tag & 7, tag >> 3) {
        (_, 0) => return Err(Error::Malformed),
        (1, _) => (8, rest),
        (5, _) => (4, rest),
        (kind @ (0 | 2), _) => match varint(rest)? {
            None => return Ok(None),
            Some((_, after)) if kind == 0 => (rest.len() - after.len(), rest),
            Some((length, after)) => (
                i32::try_from(length).map_err(|_| Error::OverLimit)? as usize,
                after,
            ),
        },
        _ => return Err(Error::Malformed),
    };
    Ok(Some(Header {
        number: tag >> 3,
        length: bytes.len() - rest.len(),
        value_length,
    }))
}

/// `None` if `bytes` end within the number.
fn varint(bytes: &[u8]) -> Result<Option<(u64, &[u8])>, Error> {
    let mut rest = bytes;
    match decode_varint(&mut rest) {
        Ok(value) => Ok(Some((value, rest))),
        Err(_) if bytes.len() < encoded_len_varint(u64::MAX) => Ok(None),
        Err(_) => Err(Error::Malformed),
    }
}

/// The fields of a whole message.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Error>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut message)).filter(|rest| !rest.is_empty())?;
        Some(header(rest).and_then(|header| {
            let header = header.ok_or(Error::Malformed)?;
            let (raw, after) = rest
                .split_at_checked(header.length + header.value_length)
                .ok_or(Error::Malformed)?;
            message = after;
            Ok(Field {
                number: header.number,
                value: &raw[header.length..],
                raw,
            })
        }))
    })
}

/// Each value of a repeated field, as far as the message can be read.
pub fn repeated(message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    let wanted = fields(message)
        .flatten()
        .filter(move |field| field.number == number);
    wanted.map(|field| field.value)
}

/// The value at a path of field numbers; empty if it is absent.
pub fn find<'a>(message: &'a [u8], path: &[u64]) -> Result<&'a [u8], Error> {
    path.iter().try_fold(message, |message, number| {
        fields(message).try_fold(&[][..], |found, field| {
            field.map(|field| {
                if field.number == *number {
                    field.value
                } else {
                    found
                }
            })
        })
    })
}

/// The string at a path.
pub fn text(message: &[u8], path: &[u64]) -> Result<String, Error> {
    String::from_utf8(find(message, path)?.to_vec()).map_err(|_| Error::Malformed)
}

/// The integer at a path; 0 if it is absent.
pub fn integer(message: &[u8], path: &[u64]) -> Result<u64, Error> {
    Ok(varint(find(message, path)?)?.map_or(0, |(value, _)| value))
}

/// `message` without the fields that `unwanted` picks.
pub fn without(message: &[u8], unwanted: impl Fn(&Field<'_>) -> bool) -> Result<Vec<u8>, Error> {
    let mut kept = Vec::with_capacity(message.len());
    for field in fields(message) {
        let field = field?;
        if !unwanted(&field) {
            kept.extend_from_slice(field.raw);
        }
    }
    Ok(kept)
}

/// `message` with `value` as its only field `number`.
pub fn replaced(message: &[u8], number: u64, value: &[u8]) -> Result<Vec<u8>, Error> {
    let mut out = without(message, |field| field.number == number)?;
    put(&mut out, number, value);
    Ok(out)
}

/// Appends a string or message.
pub fn put(out: &mut Vec<u8>, number: u64, value: &[u8]) {
    put_header(out, number, value.len());
    out.extend_from_slice(value);
}

/// Appends an integer.
pub fn put_integer(out: &mut Vec<u8>, number: u64, value: u64) {
    encode_varint(number << 3, out);
    encode_varint(value, out);
}

/// Appends one entry of a map of strings.
pub fn put_entry(out: &mut Vec<u8>, number: u64, key: &str, value: &str) {
    let mut entry = Vec::new();
    put(&mut entry, 1, key.as_bytes());
    put(&mut entry, 2, value.as_bytes());
    put(out, number, &entry);
}

pub(crate) fn put_header(out: &mut Vec<u8>, number: u64, length: usize) {
    encode_varint(number << 3 | 2, out);
    encode_varint(length as u64, out);
}
