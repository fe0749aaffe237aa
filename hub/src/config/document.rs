//! YAML files as people save them.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::Error;

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = read_bytes(path)?;
    let text =
        decode(&bytes).ok_or_else(|| Error::new(path, "this is not text; save it as UTF-8"))?;
    if text.trim().is_empty() {
        return Err(Error::new(
            path,
            "the file is empty; see docs/hub.md for what it must hold",
        ));
    }
    // No snippet of the file: a kubeconfig's lines hold private keys.
    serde_saphyr::from_str(&text)
        .map_err(|cause| Error::new(path, explain(&cause.without_snippet().to_string())))
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    crate::small_file::read(path).map_err(|cause| {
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

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}

fn explain(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    if let Some((_, place)) = line
        .split_once(" at line ")
        .filter(|_| line.contains("deserialize null"))
    {
        return format!("a key has no value at line {place}; give it one, or remove it");
    }
    match suggestion(line) {
        Some(key) => format!("{line}; did you mean `{key}`?"),
        None if line.contains("missing field") => format!("{line}; add it"),
        None => line.to_owned(),
    }
}

fn suggestion(message: &str) -> Option<&str> {
    let (unknown, known) = message.split_once("unknown field `")?.1.split_once('`')?;
    let likeness = |key: &str| strsim::jaro(&key.to_lowercase(), &unknown.to_lowercase());
    known
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|key| likeness(key) > 0.8)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
