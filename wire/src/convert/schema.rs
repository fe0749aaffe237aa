//! The fields of the built-in kinds, read from `schema.txt`.
//!
//! The file lists the kinds, and after an empty line each message with its fields, such as
//! ` 4 replicas? *int32`. That is the protobuf number, the JSON name and the type. `?` marks what
//! JSON leaves out when it is empty, and the name `...` a message whose fields JSON shows as its
//! parent's. `*`, `[]` and `{}` make a pointer, a list and a map.
//!
//! A message can hold only those above it. So no input, however deep, makes a conversion recurse
//! further than the table does.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use crate::error::{Error, MAX_OBJECT_SIZE};
use crate::object::TypeMeta;

const TABLE: &str = include_str!("schema.txt");

/// Zero values are filled in, so a little input could otherwise make a great deal of output.
pub(super) const MAX_OUTPUT_SIZE: usize = 2 * MAX_OBJECT_SIZE;

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) api_version: &'static str,
    pub(super) name: &'static str,
    message: &'static str,
}

pub(super) struct Message {
    /// Set if it is a whole object, whose JSON may name its type.
    pub(super) kind: Option<Kind>,
    /// In the order of their numbers.
    pub(super) fields: Box<[Field]>,
}

pub(super) struct Field {
    pub(super) number: u64,
    pub(super) name: &'static str,
    pub(super) omits_empty: bool,
    pub(super) holds: Holds,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    /// Protobuf has it even when it is zero.
    One,
    /// A pointer: being zero differs from being absent.
    Optional,
    List,
    Map,
}

pub(super) enum Shape {
    Bool,
    Int32,
    Int64,
    String,
    Bytes,
    /// A list that is a map's value, and so has a message around it in protobuf.
    Strings,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// `FieldsV1` and `RawExtension`, which are JSON in both encodings.
    Json,
    Message(Arc<Message>),
}

impl Kind {
    pub(super) fn is(self, type_meta: &TypeMeta) -> bool {
        self.name == type_meta.kind && self.api_version == type_meta.api_version
    }
}

pub(super) fn kinds() -> impl Iterator<Item = Kind> {
    let lines = TABLE.lines().skip_while(|line| line.starts_with('#'));
    lines.map_while(|line| {
        let [api_version, name, message] = words(line)?;
        Some(Kind {
            api_version,
            name,
            message,
        })
    })
}

pub(super) fn of(type_meta: &TypeMeta) -> Result<&'static Message, Error> {
    static OBJECTS: LazyLock<Option<Vec<Arc<Message>>>> = LazyLock::new(parse);
    let mut objects = OBJECTS.iter().flatten();
    let found = objects.find(|message| message.kind.is_some_and(|kind| kind.is(type_meta)));
    found.map(Arc::as_ref).ok_or(Error::UnknownKind)
}

/// The messages that are whole objects.
fn parse() -> Option<Vec<Arc<Message>>> {
    let (kinds, mut messages) = (Vec::from_iter(kinds()), BTreeMap::new());
    let mut lines = TABLE
        .lines()
        .skip_while(|line| !line.is_empty())
        .skip(1)
        .peekable();
    while let Some(name) = lines.next() {
        let fields = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' ')));
        let message = Message {
            kind: kinds.iter().find(|kind| kind.message == name).copied(),
            fields: fields
                .map(|line| Field::parse(line, &messages))
                .collect::<Option<_>>()?,
        };
        messages.insert(name, Arc::new(message));
    }
    kinds
        .iter()
        .map(|kind| messages.remove(kind.message))
        .collect()
}

impl Field {
    /// The message whose fields JSON shows in this one's place.
    pub(super) fn inline(&self) -> Option<&Message> {
        match &self.shape {
            Shape::Message(message) if self.name == "..." => Some(message),
            _ => None,
        }
    }

    fn parse(line: &'static str, earlier: &BTreeMap<&str, Arc<Message>>) -> Option<Self> {
        let [number, name, r#type] = words(line)?;
        let (prefix, shape) = r#type.split_at(r#type.find(char::is_alphabetic)?);
        Some(Self {
            number: number.parse().ok()?,
            name: name.trim_end_matches('?'),
            omits_empty: name.ends_with('?'),
            holds: match prefix {
                "" => Holds::One,
                "*" => Holds::Optional,
                "[]" => Holds::List,
                "{}" => Holds::Map,
                _ => return None,
            },
            shape: match shape {
                "bool" => Shape::Bool,
                "int32" => Shape::Int32,
                "int64" => Shape::Int64,
                "string" => Shape::String,
                "bytes" => Shape::Bytes,
                "strings" => Shape::Strings,
                "time" => Shape::Time,
                "microtime" => Shape::MicroTime,
                "quantity" => Shape::Quantity,
                "intorstring" => Shape::IntOrString,
                "json" => Shape::Json,
                message => Shape::Message(earlier.get(message)?.clone()),
            },
        })
    }
}

fn words(line: &str) -> Option<[&str; 3]> {
    let mut words = line.split_ascii_whitespace();
    Some([words.next()?, words.next()?, words.next()?])
}
