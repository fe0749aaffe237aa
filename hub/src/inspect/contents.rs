//! Reads the cache for the commands. Objects are opened outside its lock.

use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::{self, Object, TypeMeta};
use holdfast_wire::request::{Resource, Target};
use holdfast_wire::selector;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outline::{is_whole, outline};
use crate::cache::{Cache, Holding, Identity, Lookup, Source, Stored, ViewKey};

const WHOLE: [Representation; 2] = [
    Representation::JSON,
    Representation {
        encoding: Encoding::Protobuf,
        form: Form::Whole,
    },
];

/// What the kubelet would be told of an object offline.
pub(super) enum Known {
    Present(Value),
    Absent,
    Unknown,
}

/// One view.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    /// `node`, or `pods` for any token.
    pub(super) reader: String,
    pub(super) api_version: String,
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) selector: String,
    pub(super) watched: bool,
    pub(super) confirmed: Timestamp,
    /// Each as `namespace/name`, or as `name` alone.
    pub(super) objects: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shown {
    /// False for protobuf with fields that this release cannot name.
    pub(super) is_whole: bool,
    pub(super) object: Value,
}

/// An object of the core API, by the very lookup that answers the kubelet.
pub(super) fn get(cache: &Cache, plural: &str, namespace: &str, name: &str) -> Known {
    let target = Target {
        resource: Resource {
            api_version: "v1".into(),
            plural: plural.into(),
        },
        namespace: namespace.into(),
        name: name.into(),
        subresource: String::new(),
    };
    let lookup = cache.views.get(Identity::Node, &target, &WHOLE);
    match lookup {
        Lookup::Found {
            encoding,
            type_meta,
            object,
            ..
        } => open(plural, &type_meta, encoding, &object).map_or(Known::Unknown, Known::Present),
        Lookup::Absent { .. } => Known::Absent,
        Lookup::Unknown => Known::Unknown,
    }
}

/// The latest list of a resource across all namespaces that `identity` has made.
pub(super) fn listed(cache: &Cache, identity: Identity, plural: &str) -> Option<Holding> {
    let lists = cache.views.holdings(|key: &ViewKey| {
        (key.identity, key.source) == (identity, Source::List)
            && key.scope.resource.plural == plural
            && key.scope.namespace.is_empty()
            && key.representation.form == Form::Whole
    });
    lists
        .into_iter()
        .max_by_key(|list| (list.is_fed, list.confirmed))
}

/// The objects of a view that can be read.
pub(super) fn objects(view: &Holding) -> impl Iterator<Item = Value> {
    (view.members.iter()).filter_map(|(_, stored)| open_member(view, stored))
}

pub(super) fn entries(cache: &Cache) -> Vec<Entry> {
    let holdings = cache.views.holdings(|_| true);
    let entry = |view: Holding| {
        let scope = view.key.scope;
        let rules = [
            selector::render(&scope.fields),
            selector::render(&scope.labels),
        ];
        let is_node = view.key.identity == Identity::Node;
        Entry {
            reader: if is_node { "node" } else { "pods" }.into(),
            api_version: scope.resource.api_version,
            resource: scope.resource.plural,
            namespace: scope.namespace,
            selector: rules.join(",").trim_matches(',').to_owned(),
            watched: view.is_fed,
            confirmed: view.confirmed,
            objects: (view.members.iter())
                .map(|(name, _)| name.trim_start_matches('/').to_owned())
                .collect(),
        }
    };
    holdings.into_iter().map(entry).collect()
}

/// The most recently confirmed copy of an object, whoever read it.
pub(super) fn show(cache: &Cache, plural: &str, path: &str) -> Option<Shown> {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    let wanted = object::key(namespace, name);
    let views = cache
        .views
        .holdings(|key| key.scope.resource.plural == plural);
    let copies = views.iter().filter_map(|view| {
        let (_, stored) = view.members.iter().find(|(name, _)| *name == wanted)?;
        Some((view, stored))
    });
    let rank = |view: &Holding| {
        (
            view.key.representation.form == Form::Whole,
            view.is_fed,
            view.confirmed,
        )
    };
    let (view, stored) = copies.max_by_key(|(view, _)| rank(view))?;
    let (encoding, bytes) = (view.key.representation.encoding, &stored.open()?);
    Some(Shown {
        is_whole: is_whole(&view.type_meta, Object { encoding, bytes }),
        object: open_member(view, stored)?,
    })
}

fn open_member(view: &Holding, stored: &Stored) -> Option<Value> {
    let (plural, encoding) = (
        &view.key.scope.resource.plural,
        view.key.representation.encoding,
    );
    open(plural, &view.type_meta, encoding, stored)
}

fn open(plural: &str, type_meta: &TypeMeta, encoding: Encoding, stored: &Stored) -> Option<Value> {
    let bytes = &stored.open()?;
    outline(plural, type_meta, Object { encoding, bytes })
}
