//! Objects, lists and watch events as bytes, in JSON and protobuf. Pure, and fuzzed.
//!
//! The readers take a stream in any split. They look only at metadata and keep the bytes as they
//! came, so a field that this release does not know is never lost.

pub mod field;
pub mod inflate;
pub mod list;
pub mod object;
pub mod protobuf;
mod scan;
#[cfg(test)]
mod tests;
pub mod watch;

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
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}
