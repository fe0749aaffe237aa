//! How the hub reads a whole file. A huge one, a device or an idle pipe is refused at once.

use std::io;
use std::path::Path;

/// Several times the largest honest file: an address book, or a bundle of authorities.
const MOST_MIB: u32 = 8;

/// Like [`std::fs::read`]. It blocks, so it is not for a thread that answers requests.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    holdfast_files::read(path, MOST_MIB)
}

/// The content, for a caller that only searches it.
pub(crate) fn read_lossy(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}
