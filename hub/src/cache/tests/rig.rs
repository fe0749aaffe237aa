//! A small cache, and short ways to fill it and look at it.

use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{ApiRequest, Target};
use jiff::Timestamp;
use serde_json::json;

use crate::cache::*;
use crate::store::{KeyLocation, Store};

pub(super) const LIMITS: Limits = Limits {
    bytes: 1 << 20,
    views: 8,
};
pub(super) const NOW: Timestamp = Timestamp::UNIX_EPOCH;

pub(super) fn cache() -> Cache {
    cache_within(LIMITS)
}

pub(super) fn cache_within(limits: Limits) -> Cache {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(KeyLocation::new(None, folder.path())).unwrap();
    Cache::new(store.into(), limits)
}

pub(super) fn view(identity: Identity, query: &str) -> ViewKey {
    let ApiRequest::List(scope, _) =
        ApiRequest::parse("GET", "/api/v1/namespaces/n/secrets", query)
    else {
        panic!("{query}")
    };
    ViewKey {
        identity,
        scope,
        source: Source::List,
        representation: Representation::JSON,
    }
}

pub(super) fn target(name: &str) -> Target {
    Target {
        resource: view(Identity::Node, "").scope.resource,
        namespace: "n".into(),
        name: name.into(),
        subresource: String::new(),
    }
}

pub(super) fn stored(cache: &Cache, name: &str, version: Version) -> Stored {
    let object = json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "data": "hunter2"});
    cache
        .objects
        .intern(version, object.to_string().as_bytes())
        .unwrap()
}

pub(super) fn list(cache: &Cache, key: &ViewKey, version: Version, members: &[(&str, Version)]) {
    let mut draft = Draft::default();
    for (name, version) in members {
        draft.add(format!("n/{name}"), stored(cache, name, *version));
    }
    cache
        .views
        .record_list(key, TypeMeta::default(), version, draft, NOW);
}

/// The view's version and its objects' versions, each object having been opened.
pub(super) fn held(cache: &Cache, key: &ViewKey) -> Option<(Version, Vec<Version>)> {
    let listing = cache
        .views
        .list(key.identity, &key.scope, &[Representation::JSON], None)?;
    let checked = listing
        .members()
        .map(|(_, object)| object.open().map(|_| object.version));
    Some((listing.version, checked.collect::<Option<_>>()?))
}

pub(super) fn got(cache: &Cache, name: &str) -> Option<Option<Version>> {
    match cache
        .views
        .get(Identity::Node, &target(name), &[Representation::JSON])
    {
        Lookup::Found { object, .. } => Some(Some(object.version)),
        Lookup::Absent { .. } => Some(None),
        Lookup::Unknown => None,
    }
}

pub(super) fn get(cache: &Cache, name: &str, version: Version) {
    cache.views.record_get(
        Identity::Node,
        &target(name),
        Some((
            Representation::JSON,
            TypeMeta::default(),
            stored(cache, name, version),
        )),
        NOW,
    );
}

pub(super) fn pod(cache: &Cache) -> Identity {
    cache.credentials.trust("opaque", &User::default(), NOW)
}

pub(super) fn account(cache: &Cache, name: &str) -> Identity {
    let user = User {
        username: name.into(),
        uid: String::new(),
    };
    cache.credentials.trust(name, &user, NOW)
}

/// Random bytes, which do not shrink.
pub(super) fn bulky(cache: &Cache, version: Version, size: usize) -> Stored {
    let bytes = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(size));
    cache.objects.intern(version, &bytes).unwrap()
}

/// An event from a watch whose previous one was at `after`.
pub(super) fn event(
    cache: &Cache,
    key: &ViewKey,
    (after, version): (Version, Version),
    name: &str,
    object: Option<Stored>,
) {
    let change = Some((format!("n/{name}"), object));
    cache.views.record_event(key, after, version, change, NOW);
}
