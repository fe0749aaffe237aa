//! Writes a list from sealed objects.

use bytes::Bytes;
use futures::stream;

use crate::api::accept::Encoding;
use crate::body::{self, Body};
use crate::cache::{Sealer, Stored};
use crate::proxy::overlay::{self, Overlay};
use crate::wire::list::{self, ListHead};
use crate::wire::object::Object;

/// Each object is opened twice, once to measure and check it and once as the client takes it, so a
/// slow client costs no more than references. `None` if an object cannot be opened.
pub(super) fn body(
    sealer: Sealer,
    encoding: Encoding,
    head: &ListHead,
    items: Vec<Stored>,
    overlay: Option<Overlay>,
) -> Option<Body> {
    let item = move |(index, stored): (usize, &Stored)| {
        let bytes = &stored.open(&sealer)?;
        let bytes = &overlay::served(overlay, Object { encoding, bytes });
        Some(list::item(Object { encoding, bytes }, index))
    };
    let length = items
        .iter()
        .enumerate()
        .map(|entry| Some(item(entry)?.len()))
        .sum::<Option<usize>>()?;
    let (opening, closing) = head.frame(encoding, length);
    let items = items
        .into_iter()
        .enumerate()
        .map(move |(index, stored)| item((index, &stored)));
    let chunks = std::iter::once(Some(opening))
        .chain(items)
        .chain([Some(closing.to_vec())]);
    Some(body::streamed(stream::iter(chunks.map(|chunk| {
        chunk
            .map(Bytes::from)
            .ok_or_else(|| "a cached object is damaged".into())
    }))))
}
