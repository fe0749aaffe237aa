//! The Kubernetes API as bytes: what a request asks for, and objects, lists and watch events in
//! JSON and protobuf. Pure, and fuzzed.
//!
//! The readers take a stream in any split. They look only at metadata and keep the bytes as they
//! came, so a field that this release does not know is never lost.

pub mod accept;
pub mod convert;
mod error;
pub mod field;
pub mod inflate;
pub mod json;
pub mod list;
pub mod object;
pub mod protobuf;
pub mod request;
mod scan;
pub mod selector;
pub mod table;
#[cfg(test)]
mod tests;
mod version;
pub mod watch;

pub use error::{Error, MAX_OBJECT_SIZE};
pub use version::Version;
