//! How answers from the API server change the views.
//!
//! A view is always the whole of its scope at one version. A list replaces it only when its last
//! page has come, and an event moves it on only if no other can lie between the two.

use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::object::{self, Object, TypeMeta};
use holdfast_wire::request::{Scope, Target};
use jiff::Timestamp;

use super::denials::Denial;
use super::identity::Identity;
use super::objects::Stored;
use super::paused::Paused;
use super::shelf::Shelf;
use super::view::{Draft, Header, Source, View, ViewKey, covers};
use super::views::Views;

impl Views {
    /// Keeps the pages so far until the client asks for the next one.
    pub(crate) fn pause_list(
        &self,
        key: ViewKey,
        continue_token: String,
        version: Version,
        draft: Draft,
    ) {
        let list = Paused {
            key,
            continue_token,
            version,
            draft,
        };
        let losers = self.paused.lock().push(list, self.limits().bytes);
        for identity in losers {
            self.credentials.complain(identity, "unfinished lists");
        }
    }

    /// The pages before the one that `continue_token` asks for, and their version.
    pub(crate) fn resume_list(
        &self,
        key: &ViewKey,
        continue_token: &str,
    ) -> Option<(Version, Draft)> {
        let list = self.paused.lock().take(key, continue_token)?;
        Some((list.version, list.draft))
    }

    /// Takes a whole list. An older one wins only over a view that no watch keeps current: the
    /// cluster may have been restored from a backup, and its client goes on from that list.
    pub(crate) fn record_list(
        &self,
        key: &ViewKey,
        type_meta: TypeMeta,
        version: Version,
        draft: Draft,
        now: Timestamp,
    ) {
        let is_taken = self.edit(|shelf| {
            let view = shelf.views.get(key);
            if view.is_some_and(|view| view.header.version > version && view.is_fed()) {
                return false;
            }
            let gone = replace(shelf, key, type_meta, version, draft, now);
            self.doubt_gets(shelf, key, &gone);
            true
        });
        if is_taken {
            self.revoke_for_gone_pods(key);
        }
    }

    /// Takes the answer to a get: the object, or that there is none.
    pub(crate) fn record_get(
        &self,
        identity: Identity,
        target: &Target,
        found: Option<(Representation, TypeMeta, Stored)>,
        now: Timestamp,
    ) {
        let mut draft = Draft::default();
        let (representation, type_meta, version) = match found {
            Some((representation, type_meta, object)) => {
                let version = object.version;
                draft.add(object::key(&target.namespace, &target.name), object);
                (representation, type_meta, version)
            }
            None => (Representation::JSON, TypeMeta::default(), 0),
        };
        let key = get_key(identity, target, representation);
        self.edit(|shelf| {
            // The same object in another representation stays; anything else is known to be stale.
            for other in ViewKey::gets_of(identity, target.scope()).filter(|other| *other != key) {
                if (shelf.views.get(&other)).is_none_or(|view| view.header.version != version) {
                    self.discard(shelf, &other);
                }
            }
            replace(shelf, &key, type_meta, version, draft, now);
        });
    }

    /// Takes the answer to a get if it is the version that the last one found, and says so.
    pub(crate) fn confirm_get(
        &self,
        identity: Identity,
        target: &Target,
        (representation, version): (Representation, Version),
        now: Timestamp,
    ) -> bool {
        let key = get_key(identity, target, representation);
        let mut shelf = self.shelf.lock();
        let view = shelf.views.get_mut(&key);
        let same = view.filter(|view| view.header.version == version && !view.members.is_empty());
        same.map(|view| view.confirm(version, now)).is_some()
    }

    /// Whether `identity` has got that object before, so that it may see what a write returns.
    pub(crate) fn has_got(&self, identity: Identity, target: &Target) -> bool {
        let shelf = self.shelf.lock();
        ViewKey::gets_of(identity, target.scope()).any(|key| shelf.views.contains_key(&key))
    }

    pub(crate) fn forget_get(&self, identity: Identity, target: &Target) {
        let keys = ViewKey::gets_of(identity, target.scope());
        self.edit(|shelf| keys.for_each(|key| self.discard(shelf, &key)));
    }

    /// Takes the event at `version` from a watch whose previous one was at `after`. `change` is the
    /// object's name and its new content, if any; a bookmark has none.
    pub(crate) fn record_event(
        &self,
        key: &ViewKey,
        after: Version,
        version: Version,
        change: Option<(String, Option<Stored>)>,
        now: Timestamp,
    ) {
        let has_removed = self.edit(|shelf| {
            let Some(view) = shelf.views.get_mut(key) else {
                if let Some((_, None)) = change {
                    shelf.missing.shrink(key);
                }
                return false;
            };
            let stood_at = view.header.version;
            if stood_at < after {
                return false;
            }
            if stood_at <= version {
                view.confirm(version, now);
            }
            let Some((name, object)) = change else {
                return false;
            };
            // One transaction gives all of its events one version, so a view at that version may
            // lack some. A view that another watch has moved on may too, but then only a member
            // that is older than the event shows it.
            let is_news = match view.members.get(&name) {
                Some(member) => member.version <= version,
                None => stood_at <= version,
            };
            let is_removal = is_news && object.is_none();
            if is_news {
                shelf.set(key, &name, object);
            }
            if is_removal {
                self.doubt_gets(shelf, key, &[name]);
            }
            is_removal
        });
        if has_removed {
            self.revoke_for_gone_pods(key);
        }
    }

    /// Returns the views that could answer a request that the API server has just forbidden, and
    /// drops those from the `disproved` sources, unless a watch still feeds them.
    pub(crate) fn forbid(
        &self,
        identity: Identity,
        scope: &Scope,
        disproved: &[Source],
    ) -> Vec<ViewKey> {
        let name = scope.name().map(|name| object::key(&scope.namespace, name));
        self.credentials.deny(Denial::of(identity, scope));
        let doubted = self.edit(|shelf| {
            let views = shelf.views_of(identity, &scope.resource);
            let doubted = views.filter(|(key, view)| {
                covers(&key.scope, scope)
                    || (name.as_ref()).is_some_and(|name| view.members.contains_key(name))
            });
            let doubted = Vec::from_iter(doubted.map(|(key, _)| key.clone()));
            for key in doubted.iter().filter(|key| disproved.contains(&key.source)) {
                if shelf.views.get(key).is_some_and(|view| !view.is_fed()) {
                    self.discard(shelf, key);
                }
            }
            (shelf.missing).forget_where(|key| key.identity == identity && key.scope == *scope);
            doubted
        });
        (self.documents).forget_tables(identity, Some(&scope.resource));
        doubted
    }

    /// An object that has left a view may be gone, so what a get once said of it is in doubt.
    fn doubt_gets(&self, shelf: &mut Shelf, key: &ViewKey, gone: &[String]) {
        let is_get = |(key, _): (&ViewKey, _)| key.source == Source::Get;
        if gone.len() > 1 && !(shelf.views_of(key.identity, &key.scope.resource)).any(is_get) {
            return;
        }
        for (namespace, name) in gone.iter().filter_map(|name| name.split_once('/')) {
            let target = Target {
                resource: key.scope.resource.clone(),
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                subresource: String::new(),
            };
            for get in ViewKey::gets_of(key.identity, target.scope()) {
                self.discard(shelf, &get);
            }
        }
    }

    /// Acts only if `key` is the node's view of all its pods.
    pub(super) fn revoke_for_gone_pods(&self, key: &ViewKey) -> Option<()> {
        let scope = &key.scope;
        let is_all_own_pods = (key.identity, key.source) == (Identity::Node, Source::List)
            && scope.resource.is("v1", "pods")
            && scope.namespace.is_empty()
            && scope.labels.is_empty()
            && (scope.fields.iter()).all(|rule| rule.field == "spec.nodeName" && rule.equal);
        // These first: a pod that comes while the view is being read must keep its token.
        let mut gone = is_all_own_pods.then(|| self.credentials.pod_uids())?;
        let pods = self.shelf.lock().views.get(key)?.members.clone();
        for pod in pods.values() {
            let (encoding, bytes) = (key.representation.encoding, &pod.open()?);
            gone.remove(&Object { encoding, bytes }.meta().ok()?.uid);
        }
        self.credentials.revoke(&gone);
        Some(())
    }
}

fn get_key(identity: Identity, target: &Target, representation: Representation) -> ViewKey {
    ViewKey {
        identity,
        scope: target.scope(),
        source: Source::Get,
        representation,
    }
}

/// Returns the names that have gone.
fn replace(
    shelf: &mut Shelf,
    key: &ViewKey,
    type_meta: TypeMeta,
    version: Version,
    draft: Draft,
    now: Timestamp,
) -> Vec<String> {
    if let Some(view) = shelf.views.get_mut(key) {
        view.header.type_meta = type_meta;
        view.confirm(version, now);
    } else {
        let header = Header {
            type_meta,
            version,
            confirmed: now,
            idle_hours: 0,
            first_read: now,
        };
        shelf.insert(key.clone(), View::new(key, header));
    }
    shelf.replace(key, draft.members)
}
