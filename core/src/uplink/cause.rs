//! Why an address of the API server is of no use.

/// What stopped a probe. The further the probe got, the greater the cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Cause {
    /// No TCP connection opens.
    #[default]
    #[error("no answer")]
    Silent,
    /// TCP connects, and the TLS handshake does not end.
    #[error("no answer to a TLS handshake; the server hangs, or the link drops large packets")]
    NoHandshake,
    /// The handshake ends, and a request gets no answer.
    #[error("it takes connections, but answers no request")]
    Stalled,
    /// The connection broke under a request.
    #[error("{0}")]
    Broken(String),
    /// Small answers arrive, and one that fills a packet does not.
    #[error("the link drops large packets; check its MTU, and let ICMP through")]
    LargePacketsLost,
    /// Requests get this HTTP status.
    #[error("it answers {0}")]
    Status(u16),
    /// `/readyz` names these checks as failed.
    #[error("the API server is not ready ({0} failed)")]
    NotReady(String),
    /// The connection or the TLS handshake was turned down.
    #[error("{0}")]
    Refused(String),
}

impl Cause {
    /// Whether the far end said so itself, and so a busy link cannot explain it.
    pub(super) fn is_explicit(&self) -> bool {
        matches!(self, Self::Status(_) | Self::NotReady(_) | Self::Refused(_))
    }
}
