//! Compresses and encrypts all that the cache holds. The tag is also each record's checksum.

use std::cell::RefCell;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::SHA256;
use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sled::IVec;
use zstd::bulk::{Compressor, Decompressor};

/// Half of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(pub(super) [u8; 16]);

/// A nonce, then the encrypted length and zstd frame, then the tag. Clones share the bytes, with
/// each other and with sled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sealed(pub(super) IVec);

#[derive(Clone)]
pub(crate) struct Sealer(Arc<LessSafeKey>);

thread_local! {
    static ZSTD: RefCell<(Compressor<'static>, Decompressor<'static>)> = RefCell::default();
}

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut half = [0; 16];
        half.copy_from_slice(&ring::digest::digest(&SHA256, bytes).as_ref()[..16]);
        Self(half)
    }

    pub(super) fn of_value(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).unwrap_or_default())
    }
}

impl Sealer {
    pub(crate) fn new(secret: &[u8]) -> Option<Self> {
        let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, b"holdfast.dev").extract(secret);
        let key = extracted.expand(&[b"cache 1"], &CHACHA20_POLY1305).ok()?;
        Some(Self(Arc::new(LessSafeKey::new(UnboundKey::from(key)))))
    }

    /// The result opens only under the same `label`, so records cannot change places.
    pub(super) fn seal(&self, label: &[u8], plain: &[u8]) -> Option<Sealed> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).ok()?;
        let frame = ZSTD
            .with_borrow_mut(|(zstd, _)| zstd.compress(plain))
            .ok()?;
        let mut content = [&u32::try_from(plain.len()).ok()?.to_be_bytes()[..], &frame].concat();
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(label),
                &mut content,
            )
            .ok()?;
        Some(Sealed([&nonce[..], &content].concat().into()))
    }

    pub(super) fn open(&self, label: &[u8], sealed: &Sealed) -> Option<Vec<u8>> {
        let (nonce, content) = sealed.0.split_first_chunk()?;
        let mut content = content.to_vec();
        let content = self
            .0
            .open_in_place(
                Nonce::assume_unique_for_key(*nonce),
                Aad::from(label),
                &mut content,
            )
            .ok()?;
        let (length, frame) = content.split_first_chunk()?;
        ZSTD.with_borrow_mut(|(_, zstd)| {
            zstd.decompress(frame, u32::from_be_bytes(*length) as usize)
        })
        .ok()
    }
}

impl Serialize for Sealed {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Sealed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = STANDARD
            .decode(String::deserialize(input)?)
            .map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}
