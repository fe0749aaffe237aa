//! The objects' bytes, each held once however many views it is in.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::object::{Object, TypeMeta};
use parking_lot::Mutex;

use crate::store::{Digest, Label, Packed, Store};

/// One version of one object, in one encoding.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(super) version: Version,
    pub(super) digest: Digest,
    pub(super) packed: Packed,
}

pub(crate) struct Objects {
    store: Arc<Store>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Each with the number of views that it is in.
    objects: HashMap<Digest, (Packed, usize)>,
    bytes: usize,
}

impl Stored {
    /// The object with its type, as far as this release knows its fields.
    pub(crate) fn to_json(
        &self,
        type_meta: &TypeMeta,
        encoding: Encoding,
    ) -> Option<serde_json::Value> {
        let bytes = &self.open()?;
        let bytes = &convert(type_meta, Object { encoding, bytes }, Encoding::Json)
            .ok()?
            .bytes;
        let encoding = Encoding::Json;
        serde_json::from_slice(&Object { encoding, bytes }.enveloped(type_meta)).ok()
    }

    pub(crate) fn version(&self) -> Version {
        self.version
    }

    /// Of the bytes as they came.
    pub(crate) fn length(&self) -> usize {
        self.packed.length()
    }

    /// The bytes as they came; `None` rather than damaged ones.
    pub(crate) fn open(&self) -> Option<Vec<u8>> {
        self.packed.open()
    }

    /// Like [`Self::open`], at the end of `out`.
    pub(crate) fn open_onto(&self, out: &mut Vec<u8>) -> Option<()> {
        self.packed.open_onto(out)
    }

    pub(super) fn size(&self) -> usize {
        self.packed.size()
    }
}

impl Objects {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            held: Mutex::default(),
        }
    }

    /// Packs an object, unless the cache holds these very bytes already. It counts as cached only
    /// once a view has it.
    pub(crate) fn intern(&self, version: Version, bytes: &[u8]) -> Option<Stored> {
        let digest = Digest::of(bytes);
        let held = (self.held.lock().objects.get(&digest)).map(|(packed, _)| packed.clone());
        Some(Stored {
            version,
            digest,
            packed: held.or_else(|| self.store.pack(Label::Id(digest), bytes))?,
        })
    }

    /// Counts one more user of `object`, makes it share the copy that is held already, and returns
    /// whether it is the first.
    pub(super) fn hold(&self, object: &mut Stored) -> bool {
        let Held { objects, bytes } = &mut *self.held.lock();
        let (packed, users) = objects.entry(object.digest).or_insert_with(|| {
            *bytes += object.size();
            (object.packed.clone(), 0)
        });
        *users += 1;
        object.packed = packed.clone();
        *users == 1
    }

    /// Returns whether that was its last user.
    pub(super) fn release(&self, object: &Stored) -> bool {
        let Held { objects, bytes } = &mut *self.held.lock();
        let Entry::Occupied(mut entry) = objects.entry(object.digest) else {
            return false;
        };
        entry.get_mut().1 -= 1;
        let is_last = entry.get().1 == 0;
        if is_last {
            *bytes -= entry.remove().0.size();
        }
        is_last
    }

    /// The size of `members`, with each object's split evenly between its users.
    pub(super) fn fair_size<'a>(&self, members: impl Iterator<Item = &'a Stored>) -> usize {
        let objects = &self.held.lock().objects;
        let held = members.filter_map(|member| objects.get(&member.digest));
        held.map(|(packed, users)| packed.size() / users).sum()
    }

    pub(super) fn len(&self) -> usize {
        self.held.lock().objects.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.held.lock().bytes
    }
}
