//! The views by key. Each get and each event looks one up, so that goes by hash: a search of the
//! ordered keys would compare some fifty strings.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::view::{View, ViewKey};

#[derive(Default)]
pub(super) struct ViewMap {
    views: HashMap<Arc<ViewKey>, View>,
    order: BTreeSet<Arc<ViewKey>>,
}

impl ViewMap {
    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    pub(super) fn contains_key(&self, key: &ViewKey) -> bool {
        self.views.contains_key(key)
    }

    pub(super) fn get(&self, key: &ViewKey) -> Option<&View> {
        self.views.get(key)
    }

    pub(super) fn get_mut(&mut self, key: &ViewKey) -> Option<&mut View> {
        self.views.get_mut(key)
    }

    pub(super) fn insert(&mut self, key: ViewKey, view: View) {
        let key = Arc::new(key);
        self.order.insert(key.clone());
        self.views.insert(key, view);
    }

    pub(super) fn remove(&mut self, key: &ViewKey) -> Option<View> {
        let view = self.views.remove(key)?;
        self.order.remove(key);
        Some(view)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &ViewKey> {
        self.order.iter().map(|key| &**key)
    }

    /// In the order of the keys.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&ViewKey, &View)> {
        self.keys()
            .filter_map(|key| Some((key, self.views.get(key)?)))
    }

    /// The same, from `first` on.
    pub(super) fn iter_from(&self, first: ViewKey) -> impl Iterator<Item = (&ViewKey, &View)> {
        let keys = self.order.range::<ViewKey, _>(first..);
        keys.filter_map(|key| Some((&**key, self.views.get(key)?)))
    }

    /// In no order.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&ViewKey, &mut View)> {
        self.views.iter_mut().map(|(key, view)| (&**key, view))
    }
}
