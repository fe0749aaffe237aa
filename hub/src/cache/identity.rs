//! Who has read something.

use serde::{Deserialize, Serialize};

use crate::store::Digest;

/// Whose credential the API server has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Identity {
    Node,
    /// A service account, whatever its token; or else one opaque token.
    Account(Digest),
}
