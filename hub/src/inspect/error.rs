//! How the commands fail.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// Why a question got no answer. A retry helps once the hub runs.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration is wrong.
    #[error(transparent)]
    Config(#[from] crate::config::Error),
    /// Nothing answers on the admin port.
    #[error(
        "no hub answers at {0} ({1}); see `systemctl status holdfast-hub`, or name its --config"
    )]
    NoHub(SocketAddr, String),
    /// The private socket cannot be used.
    #[error("cannot ask the hub through {}: {cause}; run this with sudo, on the hub's node", path.display())]
    Socket {
        /// The socket.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The hub is of another release.
    #[error("the running hub is of another release; restart it: systemctl restart holdfast-hub")]
    Release,
    /// The cache does not hold what was asked for.
    #[error("{0}")]
    NotCached(String),
    /// The hub would not, or could not, do it.
    #[error("{0}")]
    Refused(String),
    /// The support bundle cannot be written.
    #[error("cannot write {}: {cause}; name another file with --output", path.display())]
    Bundle {
        /// The archive.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}
