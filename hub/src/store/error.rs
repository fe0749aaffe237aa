//! Why the store could not be used.

use crate::state_file;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the disk refused: {0}")]
    Disk(String),
    #[error("the disk refused: it has less than {} MiB free", .0.div_ceil(1 << 20))]
    Full(u64),
    #[error("the disk refused: it ran out of space during a write")]
    RanOut,
    #[error("the cache's key cannot be read: {0}")]
    Key(String),
    #[error("the disk does not answer")]
    Stuck,
    #[error("the store was damaged: {0}")]
    Damaged(String),
    #[error("the store was {0}")]
    Foreign(String),
}

impl Error {
    /// Whether a retry may help although nobody has changed the files.
    pub(super) fn may_pass(&self) -> bool {
        !matches!(self, Self::Damaged(_) | Self::Foreign(_))
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        match cause.kind() {
            std::io::ErrorKind::StorageFull => Self::RanOut,
            _ => Self::Disk(cause.to_string()),
        }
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
            sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
                cause.into()
            }
            other => Self::Damaged(other.to_string()),
        }
    }
}
