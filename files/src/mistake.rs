//! What is wrong with a file, in its author's terms.
//!
//! The parser's own messages advise a programmer, and quote values, which may be private keys.

use std::fmt;

use serde_saphyr::Error;

use crate::keys::{self, Node};

/// A mistake in a file. It is shown on one line.
#[derive(Debug, PartialEq, Eq)]
pub struct Mistake {
    /// Where it is, from 1.
    pub line: u64,
    /// The key, if there is one, and what is wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl std::error::Error for Mistake {}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} at line {}; {}", self.cause, self.line, self.remedy)
    }
}

impl Mistake {
    pub(crate) fn new(line: u64, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            line: line.max(1),
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    pub(crate) fn explain(error: &Error, text: &str) -> Self {
        let error = match error.without_snippet() {
            Error::AliasError { error, .. } => error.without_snippet(),
            other => other,
        };
        let place = error
            .location()
            .map_or((1, 1), |at| (at.line(), at.column()));
        // A list, a mapping in it and that mapping's first key may all start at one place.
        let is_meant = |inner: &Node| match error {
            Error::SerdeUnknownField { .. } | Error::DuplicateMappingKey { .. } => true,
            Error::SerdeMissingField { .. } => inner.is_mapping,
            _ => false,
        };
        let before = keys::nodes(text).take_while(|node| node.place <= place);
        let node = before.reduce(|earlier, later| {
            let encloses = earlier.place == later.place && earlier.path != later.path;
            if encloses && !is_meant(&later) {
                earlier
            } else {
                later
            }
        });
        let is_empty = node.as_ref().is_some_and(|node| node.is_empty);
        let (cause, remedy) = match error {
            Error::NullIntoString { .. } => no_value(),
            Error::Message { .. } | Error::InvalidScalar { .. } | Error::Unexpected { .. }
                if is_empty =>
            {
                no_value()
            }
            _ => words(error),
        };
        match node.filter(|node| !node.path.is_empty()) {
            Some(node) => Self::new(place.0, format!("{}: {cause}", node.path), remedy),
            None => Self::new(place.0, cause, remedy),
        }
    }
}

fn no_value() -> (String, String) {
    said("a key has no value", "give it one, or remove it")
}

fn said(cause: &str, remedy: &str) -> (String, String) {
    (cause.to_owned(), remedy.to_owned())
}

fn words(error: &Error) -> (String, String) {
    match error {
        Error::SerdeUnknownField {
            field, expected, ..
        } => said("unknown key", &suggest(field, expected)),
        Error::SerdeMissingField { field, .. } => {
            said(&format!("missing field `{field}`"), "add it")
        }
        Error::DuplicateMappingKey { .. } => {
            said("the key is given a second time", "keep one of the two")
        }
        Error::InvalidScalar { ty, .. } => wanted(ty),
        Error::Unexpected { expected, .. } => wanted(expected),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            wanted(expected)
        }
        Error::SerdeUnknownVariant { expected, .. } => said(
            "unknown value",
            &format!("write one of {}", expected.join(", ")),
        ),
        // A type's own refusal, written as "cause; remedy".
        Error::Message { msg, .. } => {
            let (cause, remedy) = msg.rsplit_once("; ").unwrap_or((msg, "correct it"));
            said(cause, remedy)
        }
        Error::ExternalMessage { msg, .. } if msg.contains("``") => said(
            "there is a backtick",
            "remove Markdown's ``` lines, or put the value in quotes",
        ),
        Error::ExternalMessage { msg, .. } if msg.contains("tab") => {
            said("there is a tab", "indent with spaces")
        }
        Error::ExternalMessage { msg, .. } => said(
            &format!(
                "this is not valid YAML ({})",
                msg.lines().next().unwrap_or_default()
            ),
            "check the indentation, quotes and brackets, and that a space follows each colon",
        ),
        Error::UnknownAnchor { .. } => said("a `*` refers to no anchor", "put the value in quotes"),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => said(
            "the file has too many values, levels or aliases",
            "check that it is the right one",
        ),
        _ => said(
            "the value cannot be used",
            "write it as plain YAML, with no tag",
        ),
    }
}

/// `expected` is how serde or the parser names a type.
fn wanted(expected: &str) -> (String, String) {
    let names = |words: &[&str]| words.iter().any(|word| expected.contains(word));
    if names(&["nonzero u8"]) {
        said("expected a whole number from 1 to 255", "write one")
    } else if names(&["u8", "u16", "u32", "u64", "usize", "integer"]) {
        said(
            "expected a whole number in range",
            "write only digits, with no unit, sign or separator",
        )
    } else if names(&["bool"]) {
        said("expected true or false", "write one of them")
    } else if names(&["map", "struct"]) {
        said(
            "expected keys with values",
            "write each as `key: value`, indented under its section",
        )
    } else if names(&["sequence"]) {
        said("expected a list", "write it like [a, b]")
    } else {
        said(
            "expected a single value",
            "put it in quotes if it has a colon or a bracket",
        )
    }
}

fn suggest(unknown: &str, known: &[&str]) -> String {
    if unknown.contains(':') {
        return "put a space after the colon".to_owned();
    }
    let likeness = |key: &str| strsim::jaro(&key.to_lowercase(), &unknown.to_lowercase());
    let near = known.iter().filter(|key| likeness(key) > 0.8);
    match near.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(key) => format!("did you mean `{key}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    }
}
