//! One object, as a get, a list or a watch carries it.

use bytes::Bytes;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::{Meta, Object, TypeMeta};
use holdfast_wire::watch::{Change, Event};

use crate::cache::Stored;

/// An object's bytes, with the metadata that was read from them.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    /// Its namespace and name, by which lists are ordered.
    pub(crate) key: String,
    pub(crate) version: Version,
    pub(crate) encoding: Encoding,
    pub(crate) bytes: Bytes,
}

/// An object of a list. One from the cache is opened only as the client takes it.
#[derive(Clone)]
pub(crate) enum Member {
    Stored(String, Stored),
    Rewritten(Box<Item>),
}

/// A piece of a watch.
pub(crate) enum Frame {
    Event(Notice),
    /// An error, or bytes that the hub cannot read.
    Opaque(Bytes),
}

/// One event of a watch.
pub(crate) struct Notice {
    pub(crate) change: Change,
    pub(crate) type_meta: TypeMeta,
    pub(crate) item: Item,
    /// The frame that it came as, unless it is from the cache or has been rewritten.
    pub(crate) verbatim: Option<Bytes>,
}

impl Item {
    /// `object` lies within `whole`. `None` if its version is no number.
    pub(crate) fn within(whole: &Bytes, object: Object<'_>, meta: &Meta) -> Option<Self> {
        Some(Self {
            key: meta.key(),
            version: meta.version()?,
            encoding: object.encoding,
            bytes: whole.slice_ref(object.bytes),
        })
    }

    /// `None` if the object is damaged.
    pub(crate) fn open(key: String, encoding: Encoding, stored: &Stored) -> Option<Self> {
        Some(Self {
            key,
            version: stored.version(),
            encoding,
            bytes: stored.open()?.into(),
        })
    }

    pub(crate) fn object(&self) -> Object<'_> {
        Object {
            encoding: self.encoding,
            bytes: &self.bytes,
        }
    }
}

impl Member {
    pub(crate) fn key(&self) -> &str {
        match self {
            Self::Stored(key, _) => key,
            Self::Rewritten(item) => &item.key,
        }
    }

    pub(crate) fn length(&self) -> usize {
        match self {
            Self::Stored(_, stored) => stored.length(),
            Self::Rewritten(item) => item.bytes.len(),
        }
    }

    /// `encoding` is that of its list.
    pub(crate) fn open(&self, encoding: Encoding) -> Option<Item> {
        match self {
            Self::Stored(key, stored) => Item::open(key.clone(), encoding, stored),
            Self::Rewritten(item) => Some((**item).clone()),
        }
    }

    /// Appends its bytes to `out`.
    pub(crate) fn open_onto(&self, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Stored(_, stored) => stored.open_onto(out)?,
            Self::Rewritten(item) => out.extend_from_slice(&item.bytes),
        }
        Some(())
    }
}

impl Notice {
    /// An event that the hub makes itself.
    pub(crate) fn new(change: Change, type_meta: TypeMeta, item: Item) -> Self {
        Self {
            change,
            type_meta,
            item,
            verbatim: None,
        }
    }

    /// Reads a whole frame. `None` unless it is about an object, or is a bookmark.
    pub(crate) fn read(encoding: Encoding, frame: &Bytes) -> Option<Self> {
        let (event, meta) = Event::read(encoding, frame).ok()?;
        let item = Item::within(frame, event.object, &meta)?;
        (event.change != Change::Error).then(|| Self {
            verbatim: Some(frame.clone()),
            ..Self::new(event.change, event.type_meta, item)
        })
    }

    pub(crate) fn rewrite(&mut self, bytes: Vec<u8>) {
        (self.item.bytes, self.verbatim) = (bytes.into(), None);
    }

    /// Whether this is the bookmark that ends a streaming list.
    pub(crate) fn ends_initial_events(&self) -> bool {
        self.change == Change::Bookmark && self.event().ends_initial_events()
    }

    pub(crate) fn event(&self) -> Event<'_> {
        Event {
            change: self.change,
            type_meta: self.type_meta.clone(),
            object: self.item.object(),
        }
    }
}
