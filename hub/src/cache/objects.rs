//! The objects' bytes, each held once however many views it is in.

use std::collections::HashMap;

use holdfast_wire::Version;

use super::records::{Journal, key, kind};
use super::seal::{Digest, Sealed, Sealer};

/// One version of one object, in one encoding.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub(super) version: Version,
    pub(super) digest: Digest,
    pub(super) sealed: Sealed,
    /// Of the bytes as they came.
    length: usize,
}

#[derive(Default)]
pub(super) struct Objects {
    users: HashMap<Digest, (Sealed, usize)>,
    bytes: usize,
}

impl Stored {
    pub(crate) fn new(sealer: &Sealer, version: Version, bytes: &[u8]) -> Option<Self> {
        Self::with(version, bytes, |digest| sealer.seal(&digest.0, bytes))
    }

    pub(super) fn with(
        version: Version,
        bytes: &[u8],
        seal: impl FnOnce(&Digest) -> Option<Sealed>,
    ) -> Option<Self> {
        let digest = Digest::of(bytes);
        Some(Self {
            version,
            digest,
            sealed: seal(&digest)?,
            length: bytes.len(),
        })
    }

    /// A record from the store, at no version yet; `None` unless it is as it was sealed.
    pub(super) fn restore(sealer: &Sealer, digest: Digest, sealed: Sealed) -> Option<Self> {
        Some(Self {
            version: 0,
            digest,
            length: sealer.length(&digest.0, &sealed)?,
            sealed,
        })
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    /// Like [`Self::open`], at the end of `out`.
    pub(crate) fn open_onto(&self, sealer: &Sealer, out: &mut Vec<u8>) -> Option<()> {
        sealer.open_onto(&self.digest.0, &self.sealed, out)
    }

    /// The bytes as they came; `None` rather than damaged ones.
    pub(crate) fn open(&self, sealer: &Sealer) -> Option<Vec<u8>> {
        sealer.open(&self.digest.0, &self.sealed)
    }

    pub(super) fn size(&self) -> usize {
        self.sealed.0.len()
    }
}

impl Objects {
    /// Counts one more user of `object`, and makes it share the copy that is held already.
    pub(super) fn hold(&mut self, journal: &mut Journal, object: &mut Stored) {
        let (sealed, users) = self.users.entry(object.digest).or_insert_with(|| {
            journal.put(key(kind::OBJECT, &object.digest.0), object.sealed.0.clone());
            self.bytes += object.size();
            (object.sealed.clone(), 0)
        });
        *users += 1;
        object.sealed = sealed.clone();
    }

    pub(super) fn release(&mut self, journal: &mut Journal, object: &Stored) {
        match self.users.get_mut(&object.digest) {
            Some((_, users)) if *users > 1 => *users -= 1,
            Some(_) => {
                self.users.remove(&object.digest);
                self.bytes -= object.size();
                journal.remove(key(kind::OBJECT, &object.digest.0));
            }
            None => {}
        }
    }

    pub(super) fn find(&self, digest: &Digest) -> Option<Sealed> {
        Some(self.users.get(digest)?.0.clone())
    }

    pub(super) fn len(&self) -> usize {
        self.users.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn export(&self, journal: &mut Journal) {
        for (digest, (sealed, _)) in &self.users {
            journal.put(key(kind::OBJECT, &digest.0), sealed.0.clone());
        }
    }
}
