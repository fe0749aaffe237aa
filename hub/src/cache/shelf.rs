//! All views, and the only ways to change them, which keep the counts and the journal in step.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_wire::request::Resource;

use super::identity::Identity;
use super::missing::Missing;
use super::objects::{Objects, Stored};
use super::room::Load;
use super::view::{self, Members, Saved, View, ViewKey};
use super::view_map::ViewMap;
use crate::store::{Journal, Store, Value};

pub(super) struct Shelf {
    pub(super) views: ViewMap,
    pub(super) missing: Missing,
    pub(super) books: Books,
    store: Arc<Store>,
}

/// What follows from the views' members.
pub(super) struct Books {
    pub(super) objects: Arc<Objects>,
    pub(super) journal: Journal,
    /// An object counts in full for each view that it is in.
    pub(super) by_identity: HashMap<Identity, Load>,
    members: usize,
}

impl Shelf {
    pub(super) fn new(store: Arc<Store>, objects: Arc<Objects>) -> Self {
        Self {
            views: ViewMap::default(),
            missing: Missing::default(),
            books: Books {
                objects,
                journal: Journal::default(),
                by_identity: HashMap::new(),
                members: 0,
            },
            store,
        }
    }

    pub(super) fn load(&self) -> Load {
        Load {
            bytes: self.books.objects.bytes(),
            views: self.views.len(),
            members: self.books.members,
        }
    }

    pub(super) fn views_of<'a>(
        &'a self,
        identity: Identity,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a ViewKey, &'a View)> {
        (self.views.iter_from(ViewKey::first_of(identity, resource)))
            .take_while(move |(key, _)| key.identity == identity && key.scope.resource == *resource)
    }

    /// Adds a view whose members' objects are held already. There must be none of that key.
    pub(super) fn insert(&mut self, key: ViewKey, view: View) {
        (self.books).recount(key.identity, Load::default(), load_of(&view));
        self.missing.came_back(&key);
        self.views.insert(key, view);
    }

    /// Puts or removes one member.
    pub(super) fn set(&mut self, key: &ViewKey, name: &str, new: Option<Stored>) {
        let Some(view) = self.views.get_mut(key) else {
            return;
        };
        let before = load_of(view);
        if self.books.set(view, name, new) {
            self.books.recount(key.identity, before, load_of(view));
            self.store.note(key.change(Some(name)));
        }
    }

    /// Makes `members` the only ones, and returns the names that have gone.
    pub(super) fn replace(&mut self, key: &ViewKey, members: Members) -> Vec<String> {
        let Some(view) = self.views.get_mut(key) else {
            return Vec::new();
        };
        let (before, edits) = (load_of(view), view.edits);
        let names = view.members.keys();
        let gone = Vec::from_iter(names.filter(|name| !members.contains_key(*name)).cloned());
        for name in &gone {
            self.books.set(view, name, None);
        }
        for (name, object) in members {
            self.books.set(view, &name, Some(object));
        }
        self.books.recount(key.identity, before, load_of(view));
        if view.edits != edits || view.saved == Saved::Never {
            self.store.note(key.change(None));
        }
        gone
    }

    pub(super) fn remove(&mut self, key: &ViewKey) -> Option<View> {
        let view = self.views.remove(key)?;
        view.detach_all();
        for (name, object) in view.members.iter() {
            self.books.journal.remove(view::member_key(view.id, name));
            self.books.release(object);
        }
        if view.saved != Saved::Never {
            self.books.journal.remove(view::header_key(view.id));
        }
        (self.books).recount(key.identity, load_of(&view), Load::default());
        self.store.note(key.change(None));
        Some(view)
    }
}

impl Books {
    /// Returns whether that is a change.
    fn set(&mut self, view: &mut View, name: &str, new: Option<Stored>) -> bool {
        // Equal versions are equal objects, though a JSON list and a watch spell them differently.
        let old_version = view.members.get(name).map(Stored::version);
        if old_version == new.as_ref().map(Stored::version) {
            return false;
        }
        let (key, members) = (
            view::member_key(view.id, name),
            Arc::make_mut(&mut view.members),
        );
        let old = match new {
            Some(mut new) => {
                if self.objects.hold(&mut new) {
                    let packed = Value::Packed(new.packed.clone());
                    self.journal.put(view::object_key(&new), packed, true);
                }
                (self.journal).put(key, view::member_value(&new), old_version.is_none());
                view.size += new.size();
                members.insert(name.to_owned(), new)
            }
            None => {
                self.journal.remove(key);
                members.remove(name)
            }
        };
        if let Some(old) = old {
            view.size -= old.size();
            self.release(&old);
        }
        view.edits = view.edits.wrapping_add(1);
        view.saved = view.saved.max(Saved::Outdated);
        true
    }

    fn release(&mut self, object: &Stored) {
        if self.objects.release(object) {
            self.journal.remove(view::object_key(object));
        }
    }

    fn recount(&mut self, identity: Identity, before: Load, after: Load) {
        self.members = self.members + after.members - before.members;
        let load = self.by_identity.entry(identity).or_default();
        *load = Load {
            bytes: load.bytes + after.bytes - before.bytes,
            views: load.views + after.views - before.views,
            members: load.members + after.members - before.members,
        };
        if load.views == 0 {
            self.by_identity.remove(&identity);
        }
    }
}

pub(super) fn load_of(view: &View) -> Load {
    Load {
        bytes: view.size,
        views: 1,
        members: view.members.len(),
    }
}
