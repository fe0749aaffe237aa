//! Label and field selectors.
//!
//! The parsers accept no more than the API server's do. What they refuse is passed on unrecorded.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

/// The field that holds an object's name.
pub const NAME_FIELD: &str = "metadata.name";
/// The field that holds an object's namespace.
pub const NAMESPACE_FIELD: &str = "metadata.namespace";

/// One requirement of a label selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LabelRule {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Test {
    Exists,
    Absent,
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Above(i64),
    Below(i64),
}

/// One requirement of a field selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldRule {
    /// The field, such as `spec.nodeName`.
    pub field: String,
    /// Whether the field must equal the value, or must differ from it.
    pub equal: bool,
    /// The value.
    pub value: String,
}

impl LabelRule {
    /// Reads a `labelSelector`.
    pub fn parse_all(selector: &str) -> Option<BTreeSet<Self>> {
        if selector.trim_ascii().is_empty() {
            return Some(BTreeSet::new());
        }
        let mut in_set = false;
        let separates = |c: char| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        };
        selector.split(separates).map(Self::parse).collect()
    }

    fn parse(rule: &str) -> Option<Self> {
        let rule = rule.trim_ascii();
        if let Some(key) = rule.strip_prefix('!') {
            return Self::new(key.trim_ascii(), Test::Absent);
        }
        let end = rule.find(|c: char| c.is_ascii_whitespace() || "=!<>".contains(c));
        let (key, rest) = rule.split_at(end.unwrap_or(rule.len()));
        let rest = rest.trim_ascii();
        let one = |value| Some(BTreeSet::from([label_value(value)?]));
        let set = |values: &str| {
            let values = values.trim_ascii().strip_prefix('(')?.strip_suffix(')')?;
            values.split(',').map(label_value).collect::<Option<_>>()
        };
        let test = if rest.is_empty() {
            Test::Exists
        } else if let Some(value) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
            Test::In(one(value)?)
        } else if let Some(value) = rest.strip_prefix("!=") {
            Test::NotIn(one(value)?)
        } else if let Some(bound) = rest.strip_prefix('>') {
            Test::Above(label_value(bound)?.parse().ok()?)
        } else if let Some(bound) = rest.strip_prefix('<') {
            Test::Below(label_value(bound)?.parse().ok()?)
        } else if let Some(values) = rest.strip_prefix("notin") {
            Test::NotIn(set(values)?)
        } else {
            Test::In(set(rest.strip_prefix("in")?)?)
        };
        Self::new(key, test)
    }

    fn new(key: &str, test: Test) -> Option<Self> {
        let is_domain = |prefix: &str| {
            prefix.len() <= 253
                && is_word(prefix)
                && !prefix.contains(|c: char| c == '_' || c.is_ascii_uppercase())
        };
        let name = match key.split_once('/') {
            Some((prefix, name)) => is_domain(prefix).then_some(name)?,
            None => key,
        };
        (name.len() <= 63 && is_word(name)).then(|| Self {
            key: key.to_owned(),
            test,
        })
    }

    /// Whether an object with `labels` meets the requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(&self.key);
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::Exists => value.is_some(),
            Test::Absent => value.is_none(),
            Test::In(values) => value.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl FieldRule {
    /// The requirement that `field` equals `value`.
    pub fn equals(field: &str, value: &str) -> Self {
        Self {
            field: field.to_owned(),
            equal: true,
            value: value.to_owned(),
        }
    }

    /// Reads a `fieldSelector`.
    pub fn parse_all(selector: &str) -> Option<BTreeSet<Self>> {
        let mut escaped = false;
        let separates = |c: char| {
            let separator = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            separator
        };
        selector
            .split(separates)
            .filter(|rule| !rule.is_empty())
            .map(Self::parse)
            .collect()
    }

    fn parse(rule: &str) -> Option<Self> {
        let (left, right) = rule.split_once('=')?;
        let (field, equal, escaped) = match left.strip_suffix('!') {
            Some(field) => (field, false, right),
            None => (left, true, right.strip_prefix('=').unwrap_or(right)),
        };
        let mut value = String::new();
        let mut chars = escaped.chars();
        while let Some(c) = chars.next() {
            value.push(match c {
                '\\' => chars.next().filter(|c| "\\,=".contains(*c))?,
                '=' => return None,
                plain => plain,
            });
        }
        is_word(field).then(|| Self {
            field: field.to_owned(),
            equal,
            value,
        })
    }

    /// Whether an object whose field is `actual` meets the requirement.
    pub fn matches(&self, actual: &str) -> bool {
        (actual == self.value) == self.equal
    }
}

impl fmt::Display for LabelRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let list =
            |values: &BTreeSet<String>| Vec::from_iter(values.iter().map(String::as_str)).join(",");
        match &self.test {
            Test::Exists => write!(out, "{key}"),
            Test::Absent => write!(out, "!{key}"),
            Test::In(values) => write!(out, "{key} in ({})", list(values)),
            Test::NotIn(values) => write!(out, "{key} notin ({})", list(values)),
            Test::Above(bound) => write!(out, "{key}>{bound}"),
            Test::Below(bound) => write!(out, "{key}<{bound}"),
        }
    }
}

impl fmt::Display for FieldRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self
            .value
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        write!(
            out,
            "{}{}{value}",
            self.field,
            if self.equal { "=" } else { "!=" }
        )
    }
}

/// Writes requirements as a selector.
pub fn render<Rule: fmt::Display>(rules: &BTreeSet<Rule>) -> String {
    Vec::from_iter(rules.iter().map(Rule::to_string)).join(",")
}

fn label_value(value: &str) -> Option<String> {
    let value = value.trim_ascii();
    (value.is_empty() || (value.len() <= 63 && is_word(value))).then(|| value.to_owned())
}

fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}
