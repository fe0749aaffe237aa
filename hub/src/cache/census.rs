//! What the views hold, for the hub's own use and its operator's, and never for a caller.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Resource;
use jiff::Timestamp;

use super::identity::Identity;
use super::objects::Stored;
use super::shelf::Shelf;
use super::view::{Source, View, ViewKey};
use super::views::Views;

/// One view.
pub(crate) struct Holding {
    pub(crate) key: ViewKey,
    pub(crate) type_meta: TypeMeta,
    pub(crate) confirmed: Timestamp,
    /// Whether a watch is open on it.
    pub(crate) is_fed: bool,
    /// By `namespace/name`.
    pub(crate) members: Vec<(String, Stored)>,
}

impl Views {
    /// Changes whenever [`Self::census`] may have.
    pub(crate) fn census_stamp(&self, api_version: &str, plural: &str) -> u64 {
        let (shelf, mut stamp) = (self.shelf.lock(), DefaultHasher::new());
        for (_, view) in whole_lists(&shelf, &resource(api_version, plural)) {
            (view.id, view.header.version, view.edits).hash(&mut stamp);
        }
        stamp.finish()
    }

    /// The newest copy of each object of a resource, by namespace and name.
    pub(crate) fn census(
        &self,
        api_version: &str,
        plural: &str,
    ) -> BTreeMap<String, (Encoding, Stored)> {
        self.census_of(api_version, plural, "")
    }

    /// The same, for those whose `namespace/name` starts with `prefix`.
    pub(crate) fn census_of(
        &self,
        api_version: &str,
        plural: &str,
        prefix: &str,
    ) -> BTreeMap<String, (Encoding, Stored)> {
        let lists: Vec<_> = whole_lists(&self.shelf.lock(), &resource(api_version, plural))
            .map(|(key, view)| (key.representation.encoding, view.members.clone()))
            .collect();
        let mut newest = BTreeMap::<String, (Encoding, Stored)>::new();
        for (encoding, members) in lists {
            let from = members.range(prefix.to_owned()..);
            for (name, object) in from.take_while(|(name, _)| name.starts_with(prefix)) {
                if (newest.get(name)).is_none_or(|(_, seen)| seen.version < object.version) {
                    newest.insert(name.clone(), (encoding, object.clone()));
                }
            }
        }
        newest
    }

    pub(crate) fn holdings(&self, wanted: impl Fn(&ViewKey) -> bool) -> Vec<Holding> {
        let views: Vec<_> = (self.shelf.lock().views.iter())
            .filter(|(key, _)| wanted(key))
            .map(|(key, view)| {
                let members = view.members.clone();
                (key.clone(), view.header.clone(), view.is_fed(), members)
            })
            .collect();
        let holdings = views.into_iter();
        holdings
            .map(|(key, header, is_fed, members)| Holding {
                key,
                type_meta: header.type_meta,
                confirmed: header.confirmed,
                is_fed,
                members: (*members).clone().into_iter().collect(),
            })
            .collect()
    }

    /// All of an identity's views.
    pub(crate) fn keys_of(&self, identity: Identity) -> Vec<ViewKey> {
        let shelf = self.shelf.lock();
        let keys = shelf.views.keys().filter(|key| key.identity == identity);
        keys.cloned().collect()
    }

    /// When the API server last confirmed any view.
    pub(super) fn last_confirmed(&self) -> Option<Timestamp> {
        let shelf = self.shelf.lock();
        shelf
            .views
            .iter()
            .map(|(_, view)| view.header.confirmed)
            .max()
    }
}

fn resource(api_version: &str, plural: &str) -> Resource {
    Resource {
        api_version: api_version.to_owned(),
        plural: plural.to_owned(),
    }
}

/// In the order of their keys.
fn whole_lists<'a>(
    shelf: &'a Shelf,
    resource: &'a Resource,
) -> impl Iterator<Item = (&'a ViewKey, &'a View)> {
    let identities = BTreeSet::from_iter(shelf.books.by_identity.keys().copied());
    (identities.into_iter())
        .flat_map(|identity| shelf.views_of(identity, resource))
        .filter(|(key, _)| key.source == Source::List && key.representation.form == Form::Whole)
}
