//! Bytes as text.

use std::borrow::Cow;

use crate::mistake::Mistake;

/// UTF-8, or the UTF-16 that a byte order mark announces. What is neither becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Like [`decode`], with `\n` for every line ending, and refusing what is not text.
pub fn text(bytes: &[u8]) -> Result<String, Mistake> {
    let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let is_garbled = |line: &str| line.contains([char::REPLACEMENT_CHARACTER, '\0']);
    match (1..).zip(text.lines()).find(|(_, line)| is_garbled(line)) {
        Some((line, _)) => Err(Mistake::new(
            line,
            "this is not UTF-8 text",
            "save the file as UTF-8",
        )),
        None => Ok(text),
    }
}
