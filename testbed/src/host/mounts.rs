//! The file systems that a host does not share with the machine.

use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};

/// Mounts what a power cut empties.
pub(super) fn mount_volatile() -> Result<()> {
    mount_new("proc", "/proc", None)?;
    mount_new("tmpfs", "/run", Some("mode=755"))?;
    mount_new("tmpfs", "/dev/shm", None)
}

pub(crate) fn mount_new(kind: &str, at: impl AsRef<Path>, options: Option<&str>) -> Result<()> {
    let at = at.as_ref();
    mount(Some(kind), at, Some(kind), MsFlags::MS_NOSUID, options)
        .with_context(|| format!("cannot mount {kind} on {}", at.display()))
}
