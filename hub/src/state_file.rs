//! Small files that must never roll back or be half written: votes, keys, membership.
//!
//! A file is one header line, `holdfast <version> <crc32 of the rest>`, and a JSON document.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a state file could not be used. Only [`Error::Io`] may pass on a retry.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The disk refused.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The content fails its checksum or does not parse.
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    /// Another release wrote the file.
    #[error("{} has format {found}, and this release reads format {known}", path.display())]
    Version {
        /// The file.
        path: PathBuf,
        /// The version in the file.
        found: u32,
        /// The version asked for.
        known: u32,
    },
}

/// Reads a file of format `version`; `None` if there is no such file.
pub fn load<T: DeserializeOwned>(path: &Path, version: u32) -> Result<Option<T>, Error> {
    let bytes = match crate::small_file::read(path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(io_error(path, cause)),
    };
    let damaged = || Error::Damaged(path.to_owned());
    let (found, body) = checked_body(&bytes).ok_or_else(damaged)?;
    if found != version {
        return Err(Error::Version {
            path: path.to_owned(),
            found,
            known: version,
        });
    }
    serde_json::from_str(body).map(Some).map_err(|_| damaged())
}

/// Replaces a file with `value` in format `version`. Blocks until it is on disk.
pub fn store<T: Serialize>(path: &Path, version: u32, value: &T) -> Result<(), Error> {
    let body = serde_json::to_string(value).map_err(|cause| io_error(path, cause.into()))?;
    let content = format!("{}\n{body}", header(version, &body));
    replace(path, content.as_bytes()).map_err(|cause| io_error(path, cause))
}

/// Replaces any file atomically, private to this user. Blocks until it is on disk.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let draft = path.with_added_extension("new");
    let mut file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    File::open(folder)?.sync_all()
}

/// Does `work` on `path` where a slow disk holds up no task.
pub(crate) async fn off_thread<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let owned = path.to_owned();
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await;
    outcome.map_err(|cause| io_error(path, cause.into()))?
}

fn header(version: u32, body: &str) -> String {
    format!(
        "holdfast {version} {:08x}",
        crc32fast::hash(body.as_bytes())
    )
}

fn checked_body(bytes: &[u8]) -> Option<(u32, &str)> {
    let (first_line, body) = str::from_utf8(bytes).ok()?.split_once('\n')?;
    let version = first_line.split(' ').nth(1)?.parse().ok()?;
    (first_line == header(version, body)).then_some((version, body))
}

fn io_error(path: &Path, cause: io::Error) -> Error {
    Error::Io {
        path: path.to_owned(),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_stored_value_loads_and_is_private() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("pool/vote");
        assert_eq!(load::<u32>(&path, 1).unwrap(), None);
        store(&path, 1, &7).unwrap();
        assert_eq!(load::<u32>(&path, 1).unwrap(), Some(7));
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        let newer = load::<u32>(&path, 2);
        assert!(matches!(newer, Err(Error::Version { found: 1, .. })));
    }

    #[test]
    fn every_flipped_bit_and_truncation_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("vote");
        store(&path, 1, &[12, 34]).unwrap();
        let good = fs::read(&path).unwrap();
        for at in 0..good.len() {
            fs::write(&path, &good[..at]).unwrap();
            assert!(load::<Vec<u32>>(&path, 1).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut bad = good.clone();
                bad[at] ^= 1 << bit;
                fs::write(&path, bad).unwrap();
                assert!(load::<Vec<u32>>(&path, 1).is_err(), "bit {bit} of {at}");
            }
        }
    }
}
