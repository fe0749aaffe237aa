//! Writes a list from its members.

use bytes::Bytes;
use futures::stream;
use holdfast_wire::accept::Encoding;
use holdfast_wire::list;

use super::conversion::Losses;
use crate::answer::{Member, Page};
use crate::body::{self, Body};

/// Large enough to spare system calls, and small enough for the client to work side by side.
const CHUNK_SIZE: usize = 48 << 10;

/// Members are opened as the client takes them, so a slow one costs no more than references.
/// `lengths` are theirs in `encoding`.
pub(super) fn body(page: Page, encoding: Encoding, lengths: Vec<usize>) -> Body {
    let (mut prefix, mut total) = (Vec::new(), 0);
    for (index, length) in lengths.iter().enumerate() {
        list::put_item_prefix(&mut prefix, encoding, *length, index);
        total += prefix.len() + length;
        prefix.clear();
    }
    let (opening, closing) = page.head.frame(encoding, total);
    let capacity = (opening.len() + total + closing.len()).min(CHUNK_SIZE + CHUNK_SIZE / 4);
    let (held, type_meta) = (page.encoding, page.member_type());
    let append = move |member: Member, out: &mut Vec<u8>| {
        if held == encoding {
            return member.open_onto(out);
        }
        let item = Losses::default().convert(&type_meta, member.open(held)?, encoding)?;
        out.extend_from_slice(&item.bytes);
        Some(())
    };
    let mut members = page.members.into_iter().zip(lengths).enumerate();
    let mut start = Some(opening);
    let chunks = std::iter::from_fn(move || {
        let mut chunk = start.take()?;
        chunk.reserve(capacity);
        for (index, (member, length)) in members.by_ref() {
            list::put_item_prefix(&mut chunk, encoding, length, index);
            if append(member, &mut chunk).is_none() {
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
