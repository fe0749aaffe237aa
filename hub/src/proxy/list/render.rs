//! Writes a list from sealed objects.

use bytes::Bytes;
use futures::stream;
use holdfast_wire::accept::Encoding;
use holdfast_wire::list::{self, ListHead};

use crate::body::{self, Body};
use crate::cache::Stored;

/// Large enough to spare system calls, and small enough for the client to work side by side.
const CHUNK_SIZE: usize = 48 << 10;

/// Objects are opened as the client takes them, so a slow one costs no more than references.
pub(super) fn body(encoding: Encoding, head: &ListHead, items: Vec<Stored>) -> Body {
    let (mut prefixes, mut length) = (Vec::new(), 0);
    for (index, stored) in items.iter().enumerate() {
        list::put_item_prefix(&mut prefixes, encoding, stored.length(), index);
        length += prefixes.len() + stored.length();
        prefixes.clear();
    }
    let (opening, closing) = head.frame(encoding, length);
    let mut items = items.into_iter().enumerate();
    let capacity = (opening.len() + length + closing.len()).min(CHUNK_SIZE + CHUNK_SIZE / 4);
    let mut start = Some(opening);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = start.take()?;
        chunk.reserve(capacity);
        for (index, stored) in items.by_ref() {
            list::put_item_prefix(&mut chunk, encoding, stored.length(), index);
            if stored.open_onto(&mut chunk).is_none() {
                return Some(Err("a cached object is damaged".into()));
            }
            if chunk.len() >= CHUNK_SIZE {
                start = Some(Vec::new());
                return Some(Ok(Bytes::from(chunk)));
            }
        }
        chunk.extend_from_slice(closing);
        Some(Ok(Bytes::from(chunk)))
    });
    body::streamed(stream::iter(chunks))
}
