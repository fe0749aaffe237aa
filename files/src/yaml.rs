//! YAML as people type and paste it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::keys;
use crate::mistake::Mistake;

/// The one document in `text`; `None` if it holds only comments and blanks.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Mistake> {
    let text = with_plain_spaces(text);
    let mut documents = keys::nodes(&text).filter(|node| node.is_document && !node.is_empty);
    if let Some(second) = documents.nth(1) {
        let remedy = "remove the `---` before it, or one of the documents";
        return Err(Mistake::new(
            second.place.0,
            "a second document starts",
            remedy,
        ));
    }
    match serde_saphyr::from_multiple(&text) {
        Ok(mut documents) => Ok(documents.pop()),
        Err(error) => Err(Mistake::explain(&error, &text)),
    }
}

/// For `deserialize_with`: a section with nothing under it is as if it were not there.
pub fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Text from a web page has no-break spaces, which YAML takes for letters. One within a value, such
/// as a folder's name, is left as it is.
fn with_plain_spaces(text: &str) -> String {
    let separates = |neighbour: Option<char>, marks: &str| {
        neighbour.is_none_or(|c| c.is_whitespace() || marks.contains(c))
    };
    let plain = |(at, letter): (usize, char)| {
        if letter.is_ascii() || !letter.is_whitespace() {
            return letter;
        }
        let (before, rest) = text.split_at(at);
        let is_layout = separates(before.chars().next_back(), ":,-[{")
            || separates(rest.chars().nth(1), ":,#]}");
        if is_layout { ' ' } else { letter }
    };
    text.char_indices().map(plain).collect()
}
