//! What the rest of the hub is told about the uplink.

use serde::{Deserialize, Serialize};

/// Whether the API server can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Uplink {
    /// It serves requests.
    Up,
    /// None of its addresses serves requests, or none has yet.
    Down,
}

/// Why a request got no answer. A later retry may help with each.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no way to the API server.
    #[error("the uplink is down")]
    Down,
    /// The API server no longer accepts the node's certificate.
    #[error("the node's client certificate has expired")]
    Expired,
    /// The connection or the server failed under the request, which may or may not have been carried out.
    #[error("the connection to the API server failed: {0}")]
    Connection(tower::BoxError),
}
