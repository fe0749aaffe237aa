//! The views by key. Each get and each event looks one up, so that goes by hash: a search of the
//! ordered keys would compare some fifty strings.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slab::Slab;

use super::view::{View, ViewKey};

#[derive(Default)]
pub(super) struct ViewMap {
    slots: Slab<(Arc<ViewKey>, View)>,
    by_hash: HashMap<Arc<ViewKey>, usize>,
    in_order: BTreeMap<Arc<ViewKey>, usize>,
}

impl ViewMap {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn contains_key(&self, key: &ViewKey) -> bool {
        self.by_hash.contains_key(key)
    }

    pub(super) fn get(&self, key: &ViewKey) -> Option<&View> {
        Some(&self.slots.get(*self.by_hash.get(key)?)?.1)
    }

    pub(super) fn get_mut(&mut self, key: &ViewKey) -> Option<&mut View> {
        Some(&mut self.slots.get_mut(*self.by_hash.get(key)?)?.1)
    }

    pub(super) fn insert(&mut self, key: ViewKey, view: View) {
        self.remove(&key);
        let key = Arc::new(key);
        let slot = self.slots.insert((key.clone(), view));
        self.by_hash.insert(key.clone(), slot);
        self.in_order.insert(key, slot);
    }

    pub(super) fn remove(&mut self, key: &ViewKey) -> Option<View> {
        let slot = self.by_hash.remove(key)?;
        self.in_order.remove(key);
        Some(self.slots.try_remove(slot)?.1)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &ViewKey> {
        self.in_order.keys().map(|key| &**key)
    }

    /// In the order of the keys.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&ViewKey, &View)> {
        self.in_order.values().filter_map(|slot| self.at(*slot))
    }

    /// The same, from `first` on.
    pub(super) fn iter_from(&self, first: ViewKey) -> impl Iterator<Item = (&ViewKey, &View)> {
        let slots = self.in_order.range::<ViewKey, _>(first..);
        slots.filter_map(|(_, slot)| self.at(*slot))
    }

    /// In no order.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&ViewKey, &mut View)> {
        self.slots.iter_mut().map(|(_, (key, view))| (&**key, view))
    }

    fn at(&self, slot: usize) -> Option<(&ViewKey, &View)> {
        self.slots.get(slot).map(|(key, view)| (&**key, view))
    }
}
