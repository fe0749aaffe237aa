//! Compresses and encrypts all that the cache holds. The tag is also each record's checksum.

use std::cell::RefCell;
use std::io::Cursor;
use std::sync::Arc;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};
use sled::IVec;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{compress_bound, min_c_level};

use super::digest::Digest;

/// The nonce, the length and the tag.
const OVERHEAD: usize = NONCE_LEN + 4 + 16;
/// Below this size compression saves a few hundred bytes, and would slow a list by a quarter.
const TINY: usize = 2 << 10;
/// Below this size a Huffman table saves little, and takes longer to build than all else.
const SMALL: usize = 4 << 10;

/// What it seals is a nonce, then the encrypted length and zstd frame, then the tag.
#[derive(Clone)]
pub(super) struct Sealer(Arc<(LessSafeKey, Digest)>);

thread_local! {
    static ZSTD: RefCell<(Compressor<'static>, Decompressor<'static>)> = RefCell::default();
}

impl Sealer {
    pub(super) fn new(secret: &[u8]) -> Option<Self> {
        let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, b"holdfast.dev").extract(secret);
        let key = extracted.expand(&[b"cache 1"], &CHACHA20_POLY1305).ok()?;
        let key = LessSafeKey::new(UnboundKey::from(key));
        Some(Self(Arc::new((key, Digest::of(secret)))))
    }

    /// The same for the same secret. It is never saved or shown.
    pub(super) fn id(&self) -> Digest {
        self.0.1
    }

    /// The result opens only under the same `label`, so records cannot change places.
    pub(super) fn seal(&self, label: &[u8], plain: &[u8]) -> Option<IVec> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).ok()?;
        let mut sealed = Vec::with_capacity(compress_bound(plain.len()) + OVERHEAD);
        sealed.extend_from_slice(&nonce);
        sealed.extend_from_slice(&u32::try_from(plain.len()).ok()?.to_be_bytes());
        let level = match plain.len() {
            ..TINY => min_c_level(),
            TINY..SMALL => -1,
            _ => 1,
        };
        ZSTD.with_borrow_mut(|(zstd, _)| {
            zstd.set_compression_level(level)?;
            zstd.compress_to_buffer(plain, &mut at_end(&mut sealed))
        })
        .ok()?;
        let (nonce, label) = (Nonce::assume_unique_for_key(nonce), Aad::from(label));
        let tag = (self.0.0).seal_in_place_separate_tag(nonce, label, &mut sealed[NONCE_LEN..]);
        sealed.extend_from_slice(tag.ok()?.as_ref());
        Some(sealed[..].into())
    }

    pub(super) fn open(&self, label: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::new();
        self.open_onto(label, sealed, &mut plain)?;
        Some(plain)
    }

    /// Appends the plain bytes to `out`.
    pub(super) fn open_onto(&self, label: &[u8], sealed: &[u8], out: &mut Vec<u8>) -> Option<()> {
        self.with_frame(label, sealed, |length, frame| {
            out.reserve(length);
            let written = ZSTD
                .with_borrow_mut(|(_, zstd)| zstd.decompress_to_buffer(frame, &mut at_end(out)));
            (written.ok()? == length).then_some(())
        })
    }

    /// Checks a record, and says how long it is when it is opened.
    pub(super) fn length(&self, label: &[u8], sealed: &[u8]) -> Option<usize> {
        self.with_frame(label, sealed, |length, _| Some(length))
    }

    fn with_frame<T>(
        &self,
        label: &[u8],
        sealed: &[u8],
        take: impl FnOnce(usize, &[u8]) -> Option<T>,
    ) -> Option<T> {
        let (nonce, content) = sealed.split_first_chunk()?;
        let (nonce, mut content) = (Nonce::assume_unique_for_key(*nonce), content.to_vec());
        let content = (self.0.0).open_in_place(nonce, Aad::from(label), &mut content);
        let (length, frame) = content.ok()?.split_first_chunk()?;
        take(u32::from_be_bytes(*length) as usize, frame)
    }
}

fn at_end(bytes: &mut Vec<u8>) -> Cursor<&mut Vec<u8>> {
    let end = bytes.len() as u64;
    let mut cursor = Cursor::new(bytes);
    cursor.set_position(end);
    cursor
}
