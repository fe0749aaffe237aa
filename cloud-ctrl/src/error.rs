//! What stops the program.

use std::io;
use std::net::SocketAddr;

/// A failure that a retry does not mend. Each message is one line, with its remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No usable credentials.
    #[error("cannot use {origin}: {cause}; pass a working kubeconfig with --kubeconfig")]
    Kubeconfig {
        /// Where they were looked for.
        origin: String,
        /// What is wrong with them.
        cause: String,
    },
    /// The API server and the kubeconfig do not trust each other.
    #[error("cannot talk to the API server: {0}; check the kubeconfig's certificates and token")]
    Distrusted(String),
    /// A listener cannot be opened.
    #[error("cannot listen on {address}: {cause}; free the port or change {flag}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The flag that sets it.
        flag: &'static str,
        /// The system's answer.
        cause: io::Error,
    },
    /// The process cannot be set up.
    #[error("cannot set up {0}; check the limits of the process")]
    Setup(String),
    /// A replica would redo what `uninstall` undoes.
    #[error("replica {0} is still running; stop every replica of holdfast-ctrl, then uninstall")]
    StillRunning(String),
    /// `uninstall` is not finished.
    #[error("cannot undo everything: {0}; mend that and run uninstall again")]
    Unfinished(String),
}

/// A failure that is logged, and tried again.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An error's innermost cause, on one line.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let mut innermost = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    // A parser goes on to quote its input, which may hold a key.
    innermost
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}
