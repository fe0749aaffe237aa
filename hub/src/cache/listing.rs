//! A view's objects at one version, narrowed to a request outside the cache's locks.

use std::ops::Bound;
use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::convert::convert;
use holdfast_wire::field::SelectableField;
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::request::Scope;
use holdfast_wire::selector::{FieldRule, LabelRule, NAME_FIELD, NAMESPACE_FIELD};
use jiff::Timestamp;

use super::objects::Stored;
use super::view::{Header, Members, covers};

#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) representation: Representation,
    pub(crate) type_meta: TypeMeta,
    pub(crate) version: Version,
    pub(crate) confirmed: Timestamp,
    members: Arc<Members>,
    after: Option<String>,
    narrowing: Narrowing,
}

/// The requirements of a request that a wider scope does not guarantee.
#[derive(Debug, Default)]
pub(crate) struct Narrowing {
    by_name: Vec<FieldRule>,
    labels: Vec<LabelRule>,
    fields: Vec<(SelectableField, FieldRule)>,
}

impl Listing {
    pub(super) fn new(
        representation: Representation,
        header: Header,
        members: Arc<Members>,
        after: Option<&str>,
        narrowing: Narrowing,
    ) -> Self {
        Self {
            representation,
            type_meta: header.type_meta,
            version: header.version,
            confirmed: header.confirmed,
            members,
            after: after.map(str::to_owned),
            narrowing,
        }
    }

    /// Those whose namespace and name the request selects, in the order of `namespace/name`.
    pub(crate) fn members(&self) -> impl Iterator<Item = (&String, &Stored)> {
        let start = self
            .after
            .as_deref()
            .map_or(Bound::Unbounded, Bound::Excluded);
        (self.members.range::<str, _>((start, Bound::Unbounded)))
            .filter(|(name, _)| self.narrowing.admits_name(name))
    }

    /// A member as JSON, from either encoding.
    pub(crate) fn parse(&self, stored: &Stored) -> Option<serde_json::Value> {
        let (encoding, bytes) = (self.representation.encoding, &stored.open()?);
        let json = convert(&self.type_meta, Object { encoding, bytes }, Encoding::Json).ok()?;
        serde_json::from_slice(&json.bytes).ok()
    }

    /// Whether [`Self::selects`] has to open and parse each member.
    pub(crate) fn needs_narrowing(&self) -> bool {
        self.narrowing.reads_content()
    }

    /// Whether the request selects a member. `None` if that cannot be read, and then there is no
    /// answer at all, since a list with a hole would be a lie.
    pub(crate) fn selects(&self, member: &Stored) -> Option<bool> {
        if !self.needs_narrowing() {
            return Some(true);
        }
        let object = Object {
            encoding: self.representation.encoding,
            bytes: &member.open()?,
        };
        self.narrowing.admits_content(object)
    }
}

impl Narrowing {
    /// `None` if `wide` may lack part of `scope`, or the hub cannot tell which part is wanted.
    pub(crate) fn between(wide: &Scope, form: Form, scope: &Scope) -> Option<Self> {
        if !covers(wide, scope) {
            return None;
        }
        let mut narrowing = Self {
            labels: scope.labels.difference(&wide.labels).cloned().collect(),
            ..Self::default()
        };
        if !scope.namespace.is_empty() {
            narrowing
                .by_name
                .push(FieldRule::equals(NAMESPACE_FIELD, &scope.namespace));
        }
        for rule in scope.fields.difference(&wide.fields).cloned() {
            if [NAME_FIELD, NAMESPACE_FIELD].contains(&rule.field.as_str()) {
                narrowing.by_name.push(rule);
            } else {
                let field = SelectableField::named(&scope.resource, &rule.field)
                    .filter(|_| form == Form::Whole)?;
                narrowing.fields.push((field, rule));
            }
        }
        Some(narrowing)
    }

    /// `None` if the object cannot be read.
    pub(crate) fn admits(&self, key: &str, object: Object<'_>) -> Option<bool> {
        Some(self.admits_name(key) && (!self.reads_content() || self.admits_content(object)?))
    }

    fn reads_content(&self) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty())
    }

    fn admits_content(&self, object: Object<'_>) -> Option<bool> {
        let labels = object.labels().ok()?;
        let labels_match = self.labels.iter().all(|rule| rule.matches(&labels));
        (self.fields.iter()).try_fold(labels_match, |all, (field, rule)| {
            Some(all && rule.matches(&field.read(object)?))
        })
    }

    fn admits_name(&self, key: &str) -> bool {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        self.by_name.iter().all(|rule| {
            rule.matches(if rule.field == NAME_FIELD {
                name
            } else {
                namespace
            })
        })
    }
}
