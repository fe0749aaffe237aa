//! Undoes a body's `Content-Encoding`.

use std::io::Write;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;

use crate::error::{Error, MAX_OBJECT_SIZE};

/// Turns a body's chunks into plain ones. gzip may come in several members.
#[derive(Debug)]
pub struct Inflater(Option<Box<MultiGzDecoder<Vec<u8>>>>);

impl Inflater {
    /// `None` for an encoding that it does not know.
    pub fn new(content_encoding: &str) -> Option<Self> {
        match content_encoding {
            "" | "identity" => Some(Self(None)),
            "gzip" => Some(Self(Some(Box::new(MultiGzDecoder::new(Vec::new()))))),
            _ => None,
        }
    }

    /// All the plain bytes that `chunk` completes.
    pub fn feed(&mut self, chunk: Bytes) -> Result<Bytes, Error> {
        let Some(decoder) = &mut self.0 else {
            return Ok(chunk);
        };
        for piece in chunk.chunks(1 << 10) {
            decoder.write_all(piece).map_err(|_| Error::Malformed)?;
            if decoder.get_ref().len() > 4 * MAX_OBJECT_SIZE {
                return Err(Error::OverLimit);
            }
        }
        decoder.flush().map_err(|_| Error::Malformed)?;
        Ok(std::mem::take(decoder.get_mut()).into())
    }
}
