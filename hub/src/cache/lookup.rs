//! What the views can answer, and when they must say that they do not know.

use std::cmp::Reverse;

use holdfast_wire::accept::{Encoding, Representation};
use holdfast_wire::object::{self, TypeMeta};
use holdfast_wire::request::{Resource, Scope, Target};
use holdfast_wire::selector::FieldRule;
use jiff::Timestamp;

use super::identity::Identity;
use super::listing::{Listing, Narrowing};
use super::objects::Stored;
use super::view::{Source, View, ViewKey, covers};
use super::views::Views;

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

impl Views {
    /// The freshest view that holds all of `scope`, from the member after `after`. Between equally
    /// fresh ones, the order of `accepted` decides.
    pub(crate) fn list(
        &self,
        identity: Identity,
        scope: &Scope,
        accepted: &[Representation],
        after: Option<&str>,
    ) -> Option<Listing> {
        let shelf = self.shelf.lock();
        let (_, key, view, narrowing) = (shelf.views_of(identity, &scope.resource))
            .filter(|(key, _)| key.source == Source::List)
            .filter_map(|(key, view)| {
                let preference = preference(accepted, key)?;
                Some((
                    preference,
                    key,
                    view,
                    Narrowing::between(&key.scope, key.representation.form, scope)?,
                ))
            })
            .max_by_key(|(preference, _, view, _)| (view.header.version, *preference))?;
        let (representation, header) = (key.representation, view.header.clone());
        let members = view.members.clone();
        drop(shelf);
        Some(Listing::new(
            representation,
            header,
            members,
            after,
            narrowing,
        ))
    }

    /// The kubelet's own list of the pods on `node`.
    pub(crate) fn pods_on(&self, node: &str) -> Option<Listing> {
        let scope = Scope {
            resource: Resource {
                api_version: "v1".into(),
                plural: "pods".into(),
            },
            namespace: String::new(),
            labels: [].into(),
            fields: [FieldRule::equals("spec.nodeName", node)].into(),
        };
        self.list(Identity::Node, &scope, &Representation::EITHER, None)
    }

    /// The newest sighting. Between equal versions, the order of `accepted` decides.
    pub(crate) fn get(
        &self,
        identity: Identity,
        target: &Target,
        accepted: &[Representation],
    ) -> Lookup {
        let (name, scope) = (object::key(&target.namespace, &target.name), target.scope());
        let shelf = self.shelf.lock();
        // A kubelet has a view for each of its ConfigMaps and Secrets, and few bear on this one.
        let relevant = Vec::from_iter(
            shelf
                .views_of(identity, &target.resource)
                .filter(|(key, view)| {
                    view.members.contains_key(&name) || covers(&key.scope, &scope)
                }),
        );
        let views = || relevant.iter().copied();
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
        let best = acceptable.max_by_key(|(key, view, object)| {
            let preference = preference(accepted, key);
            (object.version, preference, view.header.confirmed)
        });
        best.map_or(Lookup::Unknown, |(key, view, object)| Lookup::Found {
            encoding: key.representation.encoding,
            type_meta: view.header.type_meta.clone(),
            object: object.clone(),
            confirmed: view.header.confirmed,
        })
    }
}

fn preference(accepted: &[Representation], key: &ViewKey) -> Option<Reverse<usize>> {
    let rank = accepted.iter().position(|one| *one == key.representation);
    rank.map(Reverse)
}
