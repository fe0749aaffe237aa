//! Turns built-in objects from protobuf into JSON and back, as the API server would write them.
//!
//! One table, `schema.txt`, drives both directions. It is not parsed until an object is converted.

mod losses;
mod schema;
#[cfg(test)]
mod tests;
mod time;
mod to_json;
mod to_protobuf;

use crate::accept::Encoding;
use crate::error::Error;
use crate::object::{Object, TypeMeta};

/// An object in another encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Converted {
    /// The object as a list holds it: a bare protobuf message, or JSON without its type.
    pub bytes: Vec<u8>,
    /// The fields that this release does not know and so had to drop, such as `spec.future` or
    /// `spec.#99`. At most 16 are named, each in at most 128 characters that are safe within a
    /// header's quoted string.
    pub lost: Vec<String>,
}

/// Whether objects of this type can be converted. A list is converted item by item.
pub fn supports(type_meta: &TypeMeta) -> bool {
    schema::kinds().any(|kind| kind.is(type_meta))
}

/// Writes `object` in the encoding `to`. If that is its own, its bytes come back as they are.
pub fn convert(type_meta: &TypeMeta, object: Object<'_>, to: Encoding) -> Result<Converted, Error> {
    let (bytes, lost) = match (object.encoding, to) {
        (Encoding::Protobuf, Encoding::Json) => {
            to_json::write(schema::of(type_meta)?, object.bytes)?
        }
        (Encoding::Json, Encoding::Protobuf) => {
            to_protobuf::write(schema::of(type_meta)?, object.bytes)?
        }
        _ => (object.bytes.to_vec(), Vec::new()),
    };
    Ok(Converted { bytes, lost })
}
