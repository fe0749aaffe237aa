//! The hub's parsers, by path, so that a fuzz build needs none of its other dependencies.

#[path = "../../hub/src/api/mod.rs"]
pub mod api;
#[path = "../../hub/src/wire/mod.rs"]
pub mod wire;

use api::accept::Encoding;
use wire::object::Object;

/// Takes an encoding and a chunk size from the input's first byte.
pub fn stream(input: &[u8]) -> Option<(Encoding, usize, &[u8])> {
    let (first, rest) = input.split_first()?;
    let encoding = if first & 1 == 0 {
        Encoding::Json
    } else {
        Encoding::Protobuf
    };
    Some((encoding, usize::from(first >> 1) + 1, rest))
}

/// Reads all that the hub reads of an object.
pub fn inspect(object: Object<'_>) {
    let _ = (object.meta(), object.labels(), object.annotations());
}
