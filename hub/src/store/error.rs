//! Why the store could not be used.

use crate::state_file;

/// Only `Disk` and `Stuck` may pass on a retry.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the disk refused: {0}")]
    Disk(String),
    #[error("the store stopped responding; if the disk is sound, restart the hub")]
    Stuck,
    #[error("the store was damaged: {0}")]
    Damaged(String),
    #[error("the store was {0}")]
    Foreign(String),
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Disk(cause.to_string())
    }
}

impl From<state_file::Error> for Error {
    fn from(cause: state_file::Error) -> Self {
        match cause {
            state_file::Error::Io { cause, .. } => cause.into(),
            state_file::Error::Damaged(_) => {
                Self::Damaged("its manifest fails its checksum".into())
            }
            state_file::Error::Version { found, .. } => {
                Self::Foreign(format!("written in format {found} by another release"))
            }
        }
    }
}

impl From<sled::Error> for Error {
    fn from(cause: sled::Error) -> Self {
        match cause {
            sled::Error::Io(cause) if cause.raw_os_error().is_some() => cause.into(),
            other => Self::Damaged(other.to_string()),
        }
    }
}
