//! Names for things, made from their content.

use ring::digest::SHA256;
use serde::{Deserialize, Serialize};

/// Half of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(pub(crate) [u8; 16]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut half = [0; 16];
        half.copy_from_slice(&ring::digest::digest(&SHA256, bytes).as_ref()[..16]);
        Self(half)
    }

    pub(crate) fn of_value(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).unwrap_or_default())
    }
}
