//! A mirror's objects and events, in the bytes that the API server would have sent one reader.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::list::{self, ListHead, ListMeta};
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::watch::{self, Change, Event};
use tokio::sync::watch::Receiver;

use super::mirror::{Content, Entry, Mirror, Supply};
use super::registry::Feed;
use crate::answer::Item;
use crate::cache::Narrowing;

const EVENTS_AT_ONCE: usize = 32;
const CHUNK_SIZE: usize = 32 << 10;

/// What one reader wants of a feed.
pub(super) struct ReaderFilter {
    pub feed: Arc<Feed>,
    pub narrowing: Narrowing,
    pub type_meta: TypeMeta,
    pub encoding: Encoding,
    pub bookmarks: bool,
}

/// A feed's objects at one version.
pub(super) struct Snapshot {
    pub version: Version,
    items: Vec<Item>,
}

/// A reader's place among a feed's events.
pub(super) struct Cursor {
    pub mirror: Receiver<Mirror>,
    /// It has had every event up to this version.
    pub version: Version,
    begins_after: Version,
    next: u64,
    outages: u64,
    lists: u64,
}

/// Why a reader gets no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// Events are missing, so it must list again.
    Gap,
    /// It may go on from where it is, here or elsewhere.
    Break,
}

impl Snapshot {
    pub fn of(content: &Content) -> Self {
        Self {
            version: content.version,
            items: content.objects.values().cloned().collect(),
        }
    }
}

impl Cursor {
    /// `None` if the events after `version` are not all there.
    pub fn after(feed: &Feed, version: Version) -> Option<Self> {
        let mirror = feed.mirror.subscribe();
        let seen = mirror.borrow();
        let (next, outages, lists) = (
            seen.content.as_ref()?.first_after(version)?,
            seen.outages,
            seen.lists,
        );
        drop(seen);
        Some(Self {
            mirror,
            version,
            begins_after: version,
            next,
            outages,
            lists,
        })
    }

    /// Waits for events. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Vec<Arc<Entry>>, End> {
        loop {
            {
                let mirror = self.mirror.borrow_and_update();
                if mirror.outages != self.outages || mirror.supply == Supply::Closed {
                    return Err(End::Break);
                }
                let content = mirror
                    .content
                    .as_ref()
                    .filter(|_| mirror.lists == self.lists);
                let mut entries = content
                    .ok_or(End::Gap)?
                    .events(self.next, EVENTS_AT_ONCE)
                    .ok_or(End::Break)?;
                self.next += entries.len() as u64;
                if !entries.is_empty() {
                    // The reader may have come from a fresher source than the feed's.
                    entries.retain(|it| it.notice.item.version > self.begins_after);
                    return Ok(entries);
                }
            }
            self.mirror.changed().await.map_err(|_| End::Break)?;
        }
    }
}

impl ReaderFilter {
    /// `None` here and below: an object cannot be read, or not be converted without loss.
    pub fn list(&self, snapshot: Snapshot) -> Option<Vec<Bytes>> {
        let head = ListHead {
            type_meta: TypeMeta {
                kind: format!("{}List", self.type_meta.kind),
                ..self.type_meta.clone()
            },
            meta: ListMeta {
                resource_version: snapshot.version.to_string(),
                ..ListMeta::default()
            },
        };
        let mut pieces =
            self.pieces(&snapshot, |object, index| list::item(object, index).into())?;
        let (opening, closing) = head.frame(self.encoding, pieces.iter().map(Bytes::len).sum());
        pieces.insert(0, opening.into());
        pieces.push(closing.into());
        Some(pieces)
    }

    /// The beginning of a streaming list.
    pub fn initial_events(&self, snapshot: Snapshot) -> Option<Vec<Bytes>> {
        let mut pieces = self.pieces(&snapshot, |object, _| self.frame(Change::Added, object))?;
        pieces.push(watch::initial_events_end(
            self.encoding,
            self.type_meta.clone(),
            snapshot.version,
        ));
        Some(pieces)
    }

    pub fn events(&self, entries: &[Arc<Entry>]) -> Option<Bytes> {
        let frames = entries.iter().map(|entry| self.event(entry));
        let mut frames = frames.collect::<Option<Vec<Bytes>>>()?;
        Some(if frames.len() == 1 {
            frames.pop()?
        } else {
            frames.concat().into()
        })
    }

    /// Empty unless the reader takes bookmarks.
    pub fn bookmark(&self, version: Version) -> Bytes {
        let bookmark =
            || watch::bookmark(self.encoding, self.type_meta.clone(), &version.to_string());
        self.bookmarks.then(bookmark).unwrap_or_default()
    }

    /// Empty if it is none of the reader's business.
    fn event(&self, Entry { notice, previous }: &Entry) -> Option<Bytes> {
        let item = &notice.item;
        if notice.change == Change::Bookmark {
            return Some(self.bookmark(item.version));
        }
        let admits = |item: &Item| self.narrowing.admits(&item.key, item.object());
        let had = previous.as_ref().map_or(Some(false), admits)?;
        let change = match (had, notice.change != Change::Deleted && admits(item)?) {
            (false, false) => return Some(Bytes::new()),
            (false, true) => Change::Added,
            (true, true) => Change::Modified,
            (true, false) => Change::Deleted,
        };
        let is_same = change == notice.change && item.encoding == self.encoding;
        if let Some(frame) = notice.verbatim.as_ref().filter(|_| is_same) {
            return Some(frame.clone());
        }
        let (encoding, bytes) = (self.encoding, &self.converted(item)?);
        Some(self.frame(change, Object { encoding, bytes }))
    }

    fn pieces(
        &self,
        snapshot: &Snapshot,
        write: impl Fn(Object<'_>, usize) -> Bytes,
    ) -> Option<Vec<Bytes>> {
        let (mut pieces, mut piece, mut count) = (Vec::new(), Vec::new(), 0);
        for item in &snapshot.items {
            if self.narrowing.admits(&item.key, item.object())? {
                let (encoding, bytes) = (self.encoding, &self.converted(item)?);
                piece.extend_from_slice(&write(Object { encoding, bytes }, count));
                count += 1;
            }
            if piece.len() >= CHUNK_SIZE {
                pieces.push(std::mem::take(&mut piece).into());
            }
        }
        pieces.push(piece.into());
        Some(pieces)
    }

    fn frame(&self, change: Change, object: Object<'_>) -> Bytes {
        let type_meta = self.type_meta.clone();
        Event {
            change,
            type_meta,
            object,
        }
        .frame()
    }

    fn converted<'a>(&self, item: &'a Item) -> Option<Cow<'a, [u8]>> {
        if item.encoding == self.encoding {
            return Some(Cow::Borrowed(&item.bytes));
        }
        let converted = convert(&self.type_meta, item.object(), self.encoding).ok();
        let converted = converted.filter(|it| it.lost.is_empty());
        self.feed
            .is_lossy
            .fetch_or(converted.is_none(), Ordering::Relaxed);
        Some(Cow::Owned(converted?.bytes))
    }
}
