//! Selects objects, and writes them as the client asked: whole, or as a table.

use std::collections::BTreeMap;

use bytes::Bytes;
use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::json::text;
use holdfast_wire::request::Scope;
use holdfast_wire::table::Kind;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::answer::Refusal;
use crate::request::Request;
use crate::site_api::entry::Listing;

/// Objects in JSON, by `namespace/name`.
pub(super) type Selected = BTreeMap<String, Bytes>;

/// What a client wants to see, and how.
#[derive(Clone)]
pub(super) struct Query {
    pub(super) kind: Kind,
    scope: Scope,
    is_table: bool,
    /// Whether a row has the whole object, and not just its metadata.
    has_whole_rows: bool,
}

impl Query {
    pub(super) fn new(request: &Request, kind: Kind, scope: Scope) -> Result<Self, Refusal> {
        if let Some(rule) =
            (scope.fields.iter()).find(|it| kind.field(&Value::Null, &it.field).is_none())
        {
            let words = format!(
                "{} cannot be selected by the field {}",
                kind.plural(),
                rule.field
            );
            return Err(Refusal::stated(StatusCode::BAD_REQUEST, words));
        }
        let accepted = (request.accepted.iter()).find(|it| {
            it.encoding == Encoding::Json && matches!(it.form, Form::Whole | Form::Table)
        });
        let accepted = accepted.ok_or_else(|| {
            Refusal::stated(StatusCode::NOT_ACCEPTABLE, "site access speaks only JSON")
        })?;
        let mut query =
            form_urlencoded::parse(request.head.uri.query().unwrap_or_default().as_bytes());
        Ok(Self {
            is_table: accepted.form == Form::Table,
            has_whole_rows: query.any(|(key, value)| key == "includeObject" && value == "Object"),
            kind,
            scope,
        })
    }

    pub(super) fn select(&self, listing: Listing) -> Selected {
        let Scope {
            namespace,
            labels,
            fields,
            ..
        } = &self.scope;
        let meets_rules = |object: Value| {
            let found = object["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten();
            let found = found
                .map(|(key, value)| (key.clone(), text(value).to_owned()))
                .collect();
            labels.iter().all(|rule| rule.matches(&found))
                && (fields.iter()).all(|rule| {
                    rule.matches(&self.kind.field(&object, &rule.field).unwrap_or_default())
                })
        };
        (listing.entries.into_iter())
            .filter(|(key, _)| namespace.is_empty() || key.split('/').next() == Some(namespace))
            .filter(|(_, entry)| {
                (labels.is_empty() && fields.is_empty()) || meets_rules(entry.parse())
            })
            .map(|(key, entry)| (key, entry.json))
            .collect()
    }

    pub(super) fn list<'a>(
        &self,
        objects: impl Iterator<Item = &'a Bytes>,
        version: &str,
    ) -> Vec<u8> {
        let (metadata, now) = (json!({"resourceVersion": version}), Timestamp::now());
        let (kind, api_version) = (self.kind.name(), self.kind.api_version());
        let mut out = Vec::from(match self.is_table {
            true => format!(
                r#"{{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{metadata},"columnDefinitions":{},"rows":["#,
                self.kind.columns()
            ),
            false => format!(
                r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{metadata},"items":["#
            ),
        });
        for (index, object) in objects.enumerate() {
            out.extend((index > 0).then_some(b','));
            match self.is_table {
                true => out.extend_from_slice(self.row(object, now).to_string().as_bytes()),
                false => out.extend_from_slice(object),
            }
        }
        out.extend_from_slice(b"]}");
        out
    }

    pub(super) fn one(&self, object: &Bytes) -> Vec<u8> {
        match self.is_table {
            true => self.list([object].into_iter(), ""),
            false => object.to_vec(),
        }
    }

    fn row(&self, object: &[u8], now: Timestamp) -> Value {
        let object: Value = serde_json::from_slice(object).unwrap_or_default();
        let cells = self.kind.cells(&object, now);
        let shown = match self.has_whole_rows {
            true => object,
            false => {
                json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": object["metadata"]})
            }
        };
        Value::from_iter([("cells", cells), ("object", shown)])
    }
}
