//! Why the hub did not start.

use std::path::PathBuf;

use crate::listener::BindError;
use crate::{config, site};

/// Why the hub did not start. Each needs the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing or wrong.
    #[error(transparent)]
    Config(#[from] config::Error),
    /// An address cannot be listened on.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// Another hub has the state folder.
    #[error("another hub is using {}; stop it, or change stateDir", .0.display())]
    StateDirInUse(PathBuf),
    /// There is no state folder, and none can be made.
    #[error("cannot make {}: {cause}; create it, or change stateDir", path.display())]
    NoStateDir {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// TLS cannot be set up.
    #[error("cannot set up TLS: {0}; check the certificates in the kubeconfig")]
    Tls(String),
    /// The system allows no more threads.
    #[error("cannot start a thread: {0}; raise the hub's limit on tasks or memory")]
    Thread(std::io::Error),
    /// The hub cannot join its site.
    #[error(transparent)]
    Site(#[from] site::Error),
}

pub(super) fn tls_error(cause: impl std::fmt::Display) -> Error {
    Error::Tls(cause.to_string())
}
