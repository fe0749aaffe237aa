//! Bytes in the form in which they are both held and saved.

use std::fmt;
use std::sync::Arc;

use sled::IVec;

use super::digest::Digest;
use super::seal::Sealer;

/// Bytes that are compressed and sealed. Clones share them, with each other and with sled.
#[derive(Clone)]
pub(crate) struct Packed(Arc<Inner>);

struct Inner {
    /// The store may come by its lasting key after this was packed.
    sealer: Sealer,
    sealed: IVec,
    length: u32,
    label: Label,
}

/// What packed bytes belong to. They are read back from the disk only for the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Label {
    /// The object or document with this id.
    Id(Digest),
    Event,
}

impl Packed {
    pub(super) fn new(sealer: Sealer, label: Label, bytes: &[u8]) -> Option<Self> {
        Some(Self(Arc::new(Inner {
            sealed: sealer.seal(label.as_bytes(), bytes)?,
            length: bytes.len().try_into().ok()?,
            sealer,
            label,
        })))
    }

    /// `None` unless it is as it was sealed.
    pub(super) fn from_disk(sealer: &Sealer, label: Label, sealed: IVec) -> Option<Self> {
        Some(Self(Arc::new(Inner {
            length: sealer.length(label.as_bytes(), &sealed)?.try_into().ok()?,
            sealer: sealer.clone(),
            sealed,
            label,
        })))
    }

    pub(super) fn for_disk(&self, sealer: &Sealer) -> Option<IVec> {
        match sealer.id() == self.0.sealer.id() {
            true => Some(self.0.sealed.clone()),
            false => sealer.seal(self.0.label.as_bytes(), &self.open()?),
        }
    }

    /// The bytes as they came; `None` rather than damaged ones.
    pub(crate) fn open(&self) -> Option<Vec<u8>> {
        (self.0.sealer).open(self.0.label.as_bytes(), &self.0.sealed)
    }

    /// Like [`Self::open`], at the end of `out`.
    pub(crate) fn open_onto(&self, out: &mut Vec<u8>) -> Option<()> {
        (self.0.sealer).open_onto(self.0.label.as_bytes(), &self.0.sealed, out)
    }

    /// Of the bytes as they came.
    pub(crate) fn length(&self) -> usize {
        self.0.length as usize
    }

    /// As they are held.
    pub(crate) fn size(&self) -> usize {
        self.0.sealed.len()
    }
}

impl Label {
    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Id(id) => &id.0,
            Self::Event => b"event",
        }
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} packed bytes", self.length())
    }
}
