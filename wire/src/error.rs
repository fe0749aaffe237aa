//! Why bytes are refused.

/// The largest object or watch frame that the hub reads. etcd stores at most 1.5 MiB by default.
pub const MAX_OBJECT_SIZE: usize = 8 << 20;

/// Why bytes could not be read. The same bytes will fail again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// They are not what their media type says.
    #[error("malformed")]
    Malformed,
    /// They are over a limit on size or nesting.
    #[error("too large or too deeply nested")]
    OverLimit,
    /// They are of a kind that cannot be converted.
    #[error("of a kind that cannot be converted")]
    UnknownKind,
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}
