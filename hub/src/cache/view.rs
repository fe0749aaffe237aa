//! A view: all that one identity saw in one scope, at one version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{Resource, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::objects::Stored;
use crate::store::{Change, Digest, Key, Kind, Value};

/// By `namespace/name`.
pub(super) type Members = BTreeMap<String, Stored>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ViewKey {
    pub(crate) identity: Identity,
    pub(crate) scope: Scope,
    pub(crate) source: Source,
    pub(crate) representation: Representation,
}

/// The right to get an object is not the right to list it, so the two are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Source {
    Get,
    List,
}

pub(super) struct View {
    pub(super) id: Digest,
    pub(super) header: Header,
    /// A reader takes a share of them, and lets go of the lock before it looks at them.
    pub(super) members: Arc<Members>,
    /// Of the members, as they are held.
    pub(super) size: usize,
    /// Counts the changes to the members, of which one version may see several.
    pub(super) edits: u32,
    pub(super) attachment: Attachment,
    /// A watch has fed it since it was last found released.
    pub(super) was_fed: bool,
    pub(super) saved: Saved,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    /// The type of each object.
    pub(super) type_meta: TypeMeta,
    /// The view holds the scope as it was at this version.
    pub(super) version: Version,
    /// When the API server last confirmed it.
    pub(super) confirmed: Timestamp,
    /// Hours online since it was last used.
    pub(super) idle_hours: u32,
    /// An earlier release did not note it, and such a view counts as read from the first.
    #[serde(default)]
    pub(super) first_read: Timestamp,
}

/// How the stored header compares with the one in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Saved {
    Current,
    /// It is older but still true, which is not worth a write to flash.
    Behind,
    /// It must be written together with the members.
    Outdated,
    /// There is none.
    Never,
}

/// Held by each watch that keeps a view current.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attachment(Arc<AtomicBool>);

/// A list that is still arriving. It answers nothing.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub(super) members: Members,
    size: usize,
}

impl ViewKey {
    /// Sorts before all other views that `identity` has of `resource`.
    pub(super) fn first_of(identity: Identity, resource: &Resource) -> Self {
        Self {
            identity,
            scope: Scope {
                resource: resource.clone(),
                namespace: String::new(),
                labels: BTreeSet::new(),
                fields: BTreeSet::new(),
            },
            source: Source::Get,
            representation: Representation::JSON,
        }
    }

    /// The view of a get in each representation.
    pub(super) fn gets_of(identity: Identity, scope: Scope) -> impl Iterator<Item = Self> {
        [Encoding::Json, Encoding::Protobuf]
            .into_iter()
            .flat_map(|encoding| {
                [Form::Whole, Form::Metadata].map(|form| Representation { encoding, form })
            })
            .map(move |representation| Self {
                identity,
                scope: scope.clone(),
                source: Source::Get,
                representation,
            })
    }

    /// A change to one member, or to the view as a whole. After an offline reboot, pods start from
    /// what the node has read, and find each other through Services and their endpoints.
    pub(super) fn change(&self, member: Option<&str>) -> Change {
        let is_vital = match self.scope.resource.plural.as_str() {
            "services" | "endpointslices" | "endpoints" => return Change::route((self, member)),
            "leases" | "events" => false,
            _ => self.identity == Identity::Node,
        };
        match is_vital {
            true => Change::vital((self, member)),
            false => Change::ordinary(self.identity, (self, member)),
        }
    }
}

impl Attachment {
    /// Whether its view has been dropped. A view that comes back needs a new attachment.
    pub(crate) fn is_lost(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Draft {
    pub(crate) fn add(&mut self, name: String, object: Stored) {
        self.size += object.size() + name.len();
        self.members.insert(name, object);
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }
}

impl View {
    pub(super) fn new(key: &ViewKey, header: Header) -> Self {
        Self {
            id: Digest::of_value(key),
            header,
            members: Arc::default(),
            size: 0,
            edits: 0,
            attachment: Attachment::default(),
            was_fed: false,
            saved: Saved::Never,
        }
    }

    pub(super) fn is_fed(&self) -> bool {
        Arc::strong_count(&self.attachment.0) > 1
    }

    pub(super) fn detach_all(&self) {
        self.attachment.0.store(true, Ordering::Release);
    }

    pub(super) fn confirm(&mut self, version: Version, now: Timestamp) {
        self.saved = self.saved.max(Saved::Behind);
        (
            self.header.version,
            self.header.confirmed,
            self.header.idle_hours,
        ) = (version, now, 0);
    }
}

/// Whether every object in `narrow` is in `wide`.
pub(super) fn covers(wide: &Scope, narrow: &Scope) -> bool {
    (wide.namespace.is_empty() || wide.namespace == narrow.namespace)
        && wide.labels.is_subset(&narrow.labels)
        && wide.fields.is_subset(&narrow.fields)
}

pub(super) fn header_key(view: Digest) -> Key {
    Key::new(Kind::View, &[&view.0])
}

pub(super) fn member_key(view: Digest, name: &str) -> Key {
    Key::new(Kind::Member, &[&view.0, name.as_bytes()])
}

pub(super) fn member_value(object: &Stored) -> Value {
    let bytes = [&object.digest.0[..], &object.version.to_be_bytes()].concat();
    Value::Plain(bytes.into())
}

pub(super) fn object_key(object: &Stored) -> Key {
    Key::new(Kind::Object, &[&object.digest.0])
}
