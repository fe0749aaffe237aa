//! Which key a place in a YAML text belongs to.

use serde_saphyr::granit_parser::{Event, Parser};

/// A key or a value.
pub(crate) struct Node {
    /// Line and column, from 1.
    pub place: (u64, u64),
    /// Such as `users[1].user.client-key`. A key's path ends with that key.
    pub path: String,
    /// Nothing is written there.
    pub is_empty: bool,
    pub is_document: bool,
    pub is_mapping: bool,
}

enum Parent {
    /// With the key whose value comes next.
    Mapping(Option<String>),
    /// With the next item's index.
    Sequence(usize),
}

/// The nodes in the order of the text, as far as it is YAML.
pub(crate) fn nodes(text: &str) -> impl Iterator<Item = Node> {
    let mut parents: Vec<(String, Parent)> = Vec::new();
    let events = Parser::new_from_str(text).map_while(Result::ok);
    events.filter_map(move |(event, span)| {
        let (scalar, opens) = match &event {
            Event::Scalar(text, ..) => (Some(&**text), None),
            Event::Alias(_) => (None, None),
            Event::MappingStart(..) => (None, Some(Parent::Mapping(None))),
            Event::SequenceStart(..) => (None, Some(Parent::Sequence(0))),
            Event::MappingEnd | Event::SequenceEnd => return parents.pop().and(None),
            _ => return None,
        };
        let is_document = parents.is_empty();
        let path = match parents.last_mut() {
            None => String::new(),
            Some((path, Parent::Sequence(index))) => {
                *index += 1;
                format!("{path}[{}]", *index - 1)
            }
            Some((path, Parent::Mapping(key))) => match key.take() {
                Some(key) => key,
                None => key.insert(below(path, scalar.unwrap_or("?"))).clone(),
            },
        };
        parents.extend(opens.map(|parent| (path.clone(), parent)));
        Some(Node {
            place: (span.start.line() as u64, span.start.col() as u64 + 1),
            path,
            is_empty: matches!(scalar, Some("" | "~" | "null")),
            is_document,
            is_mapping: matches!(event, Event::MappingStart(..)),
        })
    })
}

/// Where the space after a colon is missing, the key runs on into a value that may be secret.
fn below(path: &str, key: &str) -> String {
    let name = key.chars().take_while(|c| *c != ':').take(80);
    let name: String = name.flat_map(char::escape_debug).collect();
    match path {
        "" => name,
        _ => format!("{path}.{name}"),
    }
}
