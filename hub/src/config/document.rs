//! The files that the operator writes or names.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::error::Error;
use crate::small_file;

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = holdfast_files::text(&read_bytes(path)?);
    let document = text.and_then(|text| holdfast_files::yaml::parse(&text));
    document
        .map_err(|mistake| Error::new(path, mistake.to_string()))?
        .ok_or_else(|| {
            Error::new(
                path,
                "the file is empty; see docs/hub.md for what it must hold",
            )
        })
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    small_file::read(path).map_err(|cause| {
        Error::new(
            path,
            format!("cannot read it: {cause}; check the path and its permissions"),
        )
    })
}

/// Resolves a path that `file` names, as kubectl does: from that file's folder.
pub(super) fn beside(file: &Path, named: &Path) -> PathBuf {
    let joined = file.parent().unwrap_or(Path::new("")).join(named);
    std::path::absolute(&joined).unwrap_or(joined)
}
