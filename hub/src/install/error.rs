//! How `install` and `uninstall` fail.

use std::io;
use std::path::{Path, PathBuf};

use crate::systemd::systemctl;
use crate::{config, state_file};

const SEE_LOGS: &str = "see `journalctl -u holdfast-hub -u kubelet`";

/// Why the node was not changed as asked. Each says what to do before another try.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The node is not fit for the change.
    #[error("{0}")]
    Unfit(String),
    /// The configuration or the kubeconfig is wrong.
    #[error(transparent)]
    Config(#[from] config::Error),
    /// The record of an installation cannot be used.
    #[error("{0}; mend the disk, or undo the installation by hand as install-edge.md says")]
    Record(#[from] state_file::Error),
    /// A file cannot be read, written or removed.
    #[error("cannot use {}: {cause}; check its permissions and the disk", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// systemd refused.
    #[error("`systemctl {0}` failed: {1}")]
    Systemctl(String, String),
    /// The hub is installed, but the add-ons do not read through it yet.
    #[error(
        "the hub is installed, but the add-ons were not replaced ({0}); run `holdfast-hub install` again"
    )]
    AddOns(String),
    /// The hub is installed, but the kubelet runs with the kubeconfig that it had before.
    #[error(
        "the hub is installed, but the kubelet bypasses it with --kubeconfig={}; in `systemctl cat kubelet`, find the drop-in or EnvironmentFile that overrides 90-holdfast.conf, take the flag out there, and run `systemctl daemon-reload; systemctl restart kubelet`",
        .0.display()
    )]
    Bypassed(PathBuf),
    /// The installation failed, and the node is as it was.
    #[error("{0}; the node is as it was before; {SEE_LOGS}")]
    RolledBack(Box<Self>),
    /// The installation failed, and so did undoing it.
    #[error("{0}; undoing the changes failed too: {1}; run `holdfast-hub uninstall --force`")]
    Stranded(Box<Self>, Box<Self>),
}

impl Error {
    pub(super) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        |cause| Self::File { path, cause }
    }
}

impl From<systemctl::Error> for Error {
    fn from(refusal: systemctl::Error) -> Self {
        Self::Systemctl(refusal.command, refusal.cause)
    }
}
