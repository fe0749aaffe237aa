//! What the fuzz targets share.

use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;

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
