//! How answers from the API server change the views.
//!
//! A view is always the whole of its scope at one version. A list replaces it only when its last
//! page has come, and an event changes it only if no other can lie between the two.

use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::{self, TypeMeta};
use holdfast_wire::request::{Scope, Target};
use jiff::Timestamp;

use super::Identity;
use super::objects::Stored;
use super::state::State;
use super::view::{Draft, Feed, Header, Source, View, ViewKey};

const MAX_PAUSED_LISTS: usize = 64;

/// A list whose next page has not been asked for yet.
pub(super) struct Paused {
    key: ViewKey,
    continue_token: String,
    version: Version,
    draft: Draft,
}

impl State {
    /// Keeps the pages so far until the client asks for the next one.
    pub(crate) fn pause_list(
        &mut self,
        key: ViewKey,
        continue_token: String,
        version: Version,
        draft: Draft,
    ) {
        self.paused.push_back(Paused {
            key,
            continue_token,
            version,
            draft,
        });
        while self.paused.len() > MAX_PAUSED_LISTS
            || self
                .paused
                .iter()
                .map(|paused| paused.draft.size())
                .sum::<usize>()
                > self.limits.bytes
        {
            self.paused.pop_front();
        }
    }

    /// The pages before the one that `continue_token` asks for, and their version.
    pub(crate) fn resume_list(
        &mut self,
        key: &ViewKey,
        continue_token: &str,
    ) -> Option<(Version, Draft)> {
        let at = self
            .paused
            .iter()
            .position(|paused| paused.key == *key && paused.continue_token == continue_token)?;
        self.paused
            .remove(at)
            .map(|paused| (paused.version, paused.draft))
    }

    /// Takes a whole list. An older one wins only over a view that no watch keeps current: the
    /// cluster may have been restored from a backup, and its client goes on from that list.
    pub(crate) fn record_list(
        &mut self,
        key: &ViewKey,
        type_meta: TypeMeta,
        version: Version,
        draft: Draft,
        now: Timestamp,
    ) {
        if self
            .views
            .get(key)
            .is_some_and(|view| view.header.version > version && view.is_fed())
        {
            return;
        }
        self.refused.remove(key);
        let gone = self.replace(key, type_meta, version, draft, now);
        self.after_removals(key, &gone);
    }

    /// Takes the answer to a get: the object, or that there is none.
    pub(crate) fn record_get(
        &mut self,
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
        let key = ViewKey {
            identity,
            scope: target.scope(),
            source: Source::Get,
            representation,
        };
        // The same object in another representation stays; anything else is now known to be stale.
        for other in gets_of(identity, &key.scope).filter(|other| *other != key) {
            if self
                .views
                .get(&other)
                .is_some_and(|view| view.header.version != version)
            {
                self.remove_view(&other);
            }
        }
        self.replace(&key, type_meta, version, draft, now);
    }

    /// Takes the answer to a get if it is the version that the last one found, and says so.
    pub(crate) fn confirm_get(
        &mut self,
        identity: Identity,
        target: &Target,
        (representation, version): (Representation, Version),
        now: Timestamp,
    ) -> bool {
        let key = ViewKey {
            identity,
            scope: target.scope(),
            source: Source::Get,
            representation,
        };
        let view = self.views.get_mut(&key);
        let same = view.filter(|view| view.header.version == version && !view.members.is_empty());
        same.map(|view| view.confirm(version, now)).is_some()
    }

    /// Whether `identity` has got that object before, so that it may see what a write returns.
    pub(crate) fn has_got(&self, identity: Identity, target: &Target) -> bool {
        gets_of(identity, &target.scope()).any(|key| self.views.contains_key(&key))
    }

    pub(crate) fn forget_get(&mut self, identity: Identity, target: &Target) {
        for key in gets_of(identity, &target.scope()) {
            self.remove_view(&key);
        }
    }

    /// Attaches a watch that starts after `version`, if the view is no older than that.
    pub(crate) fn feed(&mut self, key: &ViewKey, version: Version) -> Option<Feed> {
        let view = self.views.get_mut(key);
        let view = view.filter(|view| view.header.version >= version)?;
        view.was_fed = true;
        Some(view.feed.clone())
    }

    /// Takes the event at `version` from a watch whose previous one was at `after`. `change` is the
    /// object's name and its new content, if any; a bookmark has none.
    pub(crate) fn record_event(
        &mut self,
        key: &ViewKey,
        after: Version,
        version: Version,
        change: Option<(String, Option<Stored>)>,
        now: Timestamp,
    ) {
        let Some(view) = self
            .views
            .get_mut(key)
            .filter(|view| (after..=version).contains(&view.header.version))
        else {
            return;
        };
        let is_news = view.header.version < version;
        view.confirm(version, now);
        if let Some((name, object)) = change.filter(|_| is_news) {
            let is_removal = object.is_none();
            view.set(&mut self.objects, &mut self.journal, &name, object);
            if is_removal {
                self.after_removals(key, &[name]);
            }
            self.enforce_limits();
        }
    }

    pub(crate) fn remove_view(&mut self, key: &ViewKey) {
        if let Some(view) = self.views.remove(key) {
            view.erase(&mut self.objects, &mut self.journal);
        }
    }

    fn replace(
        &mut self,
        key: &ViewKey,
        type_meta: TypeMeta,
        version: Version,
        draft: Draft,
        now: Timestamp,
    ) -> Vec<String> {
        let header = Header {
            type_meta: type_meta.clone(),
            version,
            confirmed: now,
            idle_hours: 0,
        };
        let is_new = !self.views.contains_key(key);
        let view = self
            .views
            .entry(key.clone())
            .or_insert_with(|| View::new(key, header));
        view.header.type_meta = type_meta;
        view.confirm(version, now);
        let gone = view.replace(&mut self.objects, &mut self.journal, draft.members);
        if is_new {
            view.save_header(key, &mut self.journal);
        }
        self.enforce_limits();
        gone
    }

    /// An object that has left a view may be gone, so what a get once said of it is in doubt.
    fn after_removals(&mut self, key: &ViewKey, gone: &[String]) {
        for (namespace, name) in gone.iter().filter_map(|name| name.split_once('/')) {
            let target = Target {
                resource: key.scope.resource.clone(),
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                subresource: String::new(),
            };
            self.forget_get(key.identity, &target);
        }
        self.revoke_for_gone_pods(key);
    }
}

fn gets_of(identity: Identity, scope: &Scope) -> impl Iterator<Item = ViewKey> + use<> {
    let scope = scope.clone();
    [Encoding::Json, Encoding::Protobuf]
        .into_iter()
        .flat_map(|encoding| {
            [Form::Whole, Form::Metadata].map(|form| Representation { encoding, form })
        })
        .map(move |representation| ViewKey {
            identity,
            scope: scope.clone(),
            source: Source::Get,
            representation,
        })
}
