//! What the views can answer, and when they must say that they do not know.

use std::collections::BTreeSet;
use std::ops::Bound;

use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::field::SelectableField;
use holdfast_wire::object::{self, Object, TypeMeta};
use holdfast_wire::request::{Resource, Scope, Target};
use holdfast_wire::selector::{FieldRule, LabelRule, NAME_FIELD, NAMESPACE_FIELD};
use jiff::Timestamp;

use super::Identity;
use super::objects::Stored;
use super::seal::Sealer;
use super::state::State;
use super::view::{Source, View, ViewKey};

/// The answer to a get.
#[derive(Debug)]
pub(crate) enum Lookup {
    Found {
        encoding: Encoding,
        type_meta: TypeMeta,
        object: Stored,
        confirmed: Timestamp,
    },
    Absent {
        confirmed: Timestamp,
    },
    Unknown,
}

/// A view's objects at one version, to be narrowed to a request outside the cache's lock.
#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) representation: Representation,
    pub(crate) type_meta: TypeMeta,
    pub(crate) version: Version,
    pub(crate) confirmed: Timestamp,
    members: Vec<(String, Stored)>,
    narrowing: Narrowing,
}

/// The requirements of a request that the view's own scope does not guarantee.
#[derive(Debug, Default)]
struct Narrowing {
    by_name: Vec<FieldRule>,
    labels: Vec<LabelRule>,
    fields: Vec<(SelectableField, FieldRule)>,
}

impl State {
    /// The freshest view that holds all of `scope`, from the member after `after`.
    pub(crate) fn list(
        &self,
        identity: Identity,
        scope: &Scope,
        accepted: &[Representation],
        after: Option<&str>,
    ) -> Option<Listing> {
        let (_, key, view, narrowing) = self
            .views_of(identity, &scope.resource)
            .filter(|(key, _)| key.source == Source::List)
            .filter_map(|(key, view)| {
                let rank = accepted
                    .iter()
                    .position(|accepted| *accepted == key.representation)?;
                Some((rank, key, view, Narrowing::between(key, scope)?))
            })
            .max_by_key(|(rank, _, view, _)| (view.header.version, std::cmp::Reverse(*rank)))?;
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let members = view.members.range::<str, _>((start, Bound::Unbounded));
        Some(Listing {
            representation: key.representation,
            type_meta: view.header.type_meta.clone(),
            version: view.header.version,
            confirmed: view.header.confirmed,
            members: members
                .filter(|(name, _)| narrowing.admits_name(name))
                .map(|(name, object)| (name.clone(), object.clone()))
                .collect(),
            narrowing,
        })
    }

    pub(crate) fn get(
        &self,
        identity: Identity,
        target: &Target,
        accepted: &[Representation],
    ) -> Lookup {
        let (name, scope) = (object::key(&target.namespace, &target.name), target.scope());
        let views = || self.views_of(identity, &target.resource);
        let sightings =
            || views().filter_map(|(key, view)| Some((key, view, view.members.get(&name)?)));
        let newest =
            sightings().max_by_key(|(_, view, object)| (object.version, view.header.confirmed));
        let outdates_sightings = |key: &ViewKey, view: &View| {
            newest.is_none_or(|(_, seen_in, object)| match key.source {
                Source::List => view.header.version >= object.version,
                Source::Get => view.header.confirmed >= seen_in.header.confirmed,
            })
        };
        let absence = views()
            .filter(|(key, view)| {
                covers(&key.scope, &scope)
                    && !view.members.contains_key(&name)
                    && outdates_sightings(key, view)
            })
            .map(|(_, view)| view.header.confirmed)
            .max();
        if let Some(confirmed) = absence {
            return Lookup::Absent { confirmed };
        }
        let acceptable = sightings().filter(|(key, ..)| accepted.contains(&key.representation));
        match acceptable.max_by_key(|(_, view, object)| (object.version, view.header.confirmed)) {
            Some((key, view, object)) => Lookup::Found {
                encoding: key.representation.encoding,
                type_meta: view.header.type_meta.clone(),
                object: object.clone(),
                confirmed: view.header.confirmed,
            },
            None => Lookup::Unknown,
        }
    }

    /// Drops what could answer a request that the API server has just forbidden, and returns those
    /// views. One that a watch still feeds stays: its identity may only lack the right to get.
    pub(crate) fn forbid(&mut self, identity: Identity, scope: &Scope) -> Vec<ViewKey> {
        let name = scope.name().map(|name| object::key(&scope.namespace, name));
        let could_answer = |key: &ViewKey, view: &View| {
            covers(&key.scope, scope)
                || name
                    .as_ref()
                    .is_some_and(|name| view.members.contains_key(name))
        };
        let doubted: Vec<ViewKey> = self
            .views_of(identity, &scope.resource)
            .filter(|(key, view)| could_answer(key, view))
            .map(|(key, _)| key.clone())
            .collect();
        for key in &doubted {
            if self.views.get(key).is_some_and(|view| !view.is_fed()) {
                self.remove_view(key);
            }
        }
        self.forget_tables(identity, Some(&scope.resource));
        doubted
    }

    /// All of an identity's views.
    pub(crate) fn keys_of(&self, identity: Identity) -> Vec<ViewKey> {
        let keys = self.views.keys().filter(|key| key.identity == identity);
        keys.cloned().collect()
    }

    fn views_of<'a>(
        &'a self,
        identity: Identity,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a ViewKey, &'a View)> {
        let scope = Scope {
            resource: resource.clone(),
            namespace: String::new(),
            labels: BTreeSet::new(),
            fields: BTreeSet::new(),
        };
        let first = ViewKey {
            identity,
            scope,
            source: Source::Get,
            representation: Representation::JSON,
        };
        self.views
            .range(first..)
            .take_while(move |(key, _)| key.identity == identity && key.scope.resource == *resource)
    }
}

/// Whether every object in `narrow` is in `wide`.
fn covers(wide: &Scope, narrow: &Scope) -> bool {
    (wide.namespace.is_empty() || wide.namespace == narrow.namespace)
        && wide.labels.is_subset(&narrow.labels)
        && wide.fields.is_subset(&narrow.fields)
}

impl Narrowing {
    /// `None` if the view may lack part of `scope`, or the hub cannot tell which part is wanted.
    fn between(view: &ViewKey, scope: &Scope) -> Option<Self> {
        if !covers(&view.scope, scope) {
            return None;
        }
        let mut narrowing = Self {
            labels: scope
                .labels
                .difference(&view.scope.labels)
                .cloned()
                .collect(),
            ..Self::default()
        };
        if !scope.namespace.is_empty() {
            narrowing
                .by_name
                .push(FieldRule::equals(NAMESPACE_FIELD, &scope.namespace));
        }
        for rule in scope.fields.difference(&view.scope.fields).cloned() {
            if [NAME_FIELD, NAMESPACE_FIELD].contains(&rule.field.as_str()) {
                narrowing.by_name.push(rule);
            } else {
                let field = SelectableField::named(&scope.resource, &rule.field)
                    .filter(|_| view.representation.form == Form::Whole)?;
                narrowing.fields.push((field, rule));
            }
        }
        Some(narrowing)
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

    fn admits(&self, sealer: &Sealer, encoding: Encoding, stored: &Stored) -> Option<bool> {
        if self.labels.is_empty() && self.fields.is_empty() {
            return Some(true);
        }
        let object = Object {
            encoding,
            bytes: &stored.open(sealer)?,
        };
        let labels = object.labels().ok()?;
        let labels_match = self.labels.iter().all(|rule| rule.matches(&labels));
        self.fields
            .iter()
            .try_fold(labels_match, |all, (field, rule)| {
                Some(all && rule.matches(&field.read(object)?))
            })
    }
}

impl Listing {
    /// The object of that name, whether or not the request selects it.
    pub(crate) fn member(&self, name: &str) -> Option<&Stored> {
        let at = self.members.binary_search_by_key(&name, |(name, _)| name);
        Some(&self.members.get(at.ok()?)?.1)
    }

    /// The first `limit` objects that the request selects, and the last one's name if more follow.
    /// `None` if an object cannot be read, since a list with a hole would be a lie.
    pub(crate) fn page(
        &self,
        sealer: &Sealer,
        limit: Option<usize>,
    ) -> Option<(Vec<Stored>, Option<&str>)> {
        let (mut page, mut last) = (Vec::new(), "");
        for (name, object) in &self.members {
            if self
                .narrowing
                .admits(sealer, self.representation.encoding, object)?
            {
                if limit == Some(page.len()) {
                    return Some((page, Some(last)));
                }
                page.push(object.clone());
                last = name;
            }
        }
        Some((page, None))
    }
}
