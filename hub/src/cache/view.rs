//! A view: all that one identity saw in one scope, at one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Scope;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sled::IVec;

use super::Identity;
use super::objects::{Objects, Stored};
use super::records::{Journal, key, kind};
use super::seal::Digest;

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
    id: Digest,
    pub(super) header: Header,
    pub(super) members: BTreeMap<String, Stored>,
    pub(super) feed: Feed,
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
}

/// How the stored header compares with the one in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Saved {
    Current,
    /// It is older but still true, which is not worth a write to flash.
    Behind,
    /// It must be written together with the members.
    Outdated,
}

/// Held by each watch that keeps a view current.
#[derive(Clone, Debug, Default)]
pub(crate) struct Feed(Arc<()>);

/// A list that is still arriving. It answers nothing.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub(super) members: BTreeMap<String, Stored>,
    size: usize,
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
            members: BTreeMap::new(),
            feed: Feed::default(),
            was_fed: false,
            saved: Saved::Outdated,
        }
    }

    pub(super) fn is_fed(&self) -> bool {
        Arc::strong_count(&self.feed.0) > 1
    }

    /// Puts or removes one member.
    pub(super) fn set(
        &mut self,
        objects: &mut Objects,
        journal: &mut Journal,
        name: &str,
        new: Option<Stored>,
    ) {
        // Equal versions are equal objects, though a JSON list and a watch spell them differently.
        if self.members.get(name).map(|old| old.version) == new.as_ref().map(|new| new.version) {
            return;
        }
        let old = match new {
            Some(mut new) => {
                objects.hold(journal, &mut new);
                journal.put(self.member_key(name), member_value(&new));
                self.members.insert(name.to_owned(), new)
            }
            None => {
                journal.remove(self.member_key(name));
                self.members.remove(name)
            }
        };
        if let Some(old) = old {
            objects.release(journal, &old);
        }
        self.saved = Saved::Outdated;
    }

    /// Makes `members` the only ones, and returns the names that have gone.
    pub(super) fn replace(
        &mut self,
        objects: &mut Objects,
        journal: &mut Journal,
        members: BTreeMap<String, Stored>,
    ) -> Vec<String> {
        let gone: Vec<String> = self
            .members
            .keys()
            .filter(|name| !members.contains_key(*name))
            .cloned()
            .collect();
        for name in &gone {
            self.set(objects, journal, name, None);
        }
        for (name, object) in members {
            self.set(objects, journal, &name, Some(object));
        }
        gone
    }

    pub(super) fn confirm(&mut self, version: Version, now: Timestamp) {
        self.saved = self.saved.max(Saved::Behind);
        (
            self.header.version,
            self.header.confirmed,
            self.header.idle_hours,
        ) = (version, now, 0);
    }

    pub(super) fn erase(mut self, objects: &mut Objects, journal: &mut Journal) {
        self.replace(objects, journal, BTreeMap::new());
        journal.remove(key(kind::VIEW, &self.id.0));
    }

    pub(super) fn save_header(&mut self, view_key: &ViewKey, journal: &mut Journal) {
        journal.put_sealed(key(kind::VIEW, &self.id.0), &(view_key, &self.header));
        self.saved = Saved::Current;
    }

    pub(super) fn export(&mut self, view_key: &ViewKey, journal: &mut Journal) {
        self.save_header(view_key, journal);
        for (name, object) in &self.members {
            journal.put(self.member_key(name), member_value(object));
        }
    }

    fn member_key(&self, name: &str) -> Vec<u8> {
        [&[kind::MEMBER], &self.id.0[..], name.as_bytes()].concat()
    }
}

fn member_value(object: &Stored) -> IVec {
    [&object.digest.0[..], &object.version.to_be_bytes()]
        .concat()
        .into()
}

/// The view's id, the member's name, and the object's digest and version.
pub(super) fn parse_member<'a>(
    key: &'a [u8],
    value: &[u8],
) -> Option<(Digest, &'a str, Digest, Version)> {
    let (view, name) = key.get(1..)?.split_first_chunk()?;
    let (object, version) = value.split_first_chunk()?;
    Some((
        Digest(*view),
        str::from_utf8(name).ok()?,
        Digest(*object),
        Version::from_be_bytes(version.try_into().ok()?),
    ))
}
