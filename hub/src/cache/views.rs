//! The views behind their lock, and how they stay within the limits.
//!
//! The other methods are with their subjects: `recording`, `lookup`, `census`, `upkeep`, `saving`.

use std::sync::Arc;

use holdfast_wire::Version;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::credentials::Credentials;
use super::denials::Denial;
use super::documents::Documents;
use super::objects::Objects;
use super::paused::PausedLists;
use super::room::{Claim, Limits, Load, Measure};
use super::share;
use super::shelf::{Shelf, load_of};
use super::view::{Attachment, View, ViewKey};
use crate::store::Store;

pub(crate) struct Views {
    pub(super) shelf: Mutex<Shelf>,
    /// Never locked together with the shelf.
    pub(super) paused: Mutex<PausedLists>,
    pub(super) store: Arc<Store>,
    pub(super) documents: Arc<Documents>,
    pub(super) credentials: Arc<Credentials>,
    limits: Limits,
    room_made: watch::Sender<()>,
}

impl Views {
    pub(super) fn new(
        store: Arc<Store>,
        limits: Limits,
        objects: Arc<Objects>,
        documents: Arc<Documents>,
        credentials: Arc<Credentials>,
    ) -> Self {
        Self {
            shelf: Mutex::new(Shelf::new(store.clone(), objects)),
            paused: Mutex::default(),
            store,
            documents,
            credentials,
            limits,
            room_made: watch::Sender::new(()),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// Attaches a watch that starts after `version`, if the view is no older than that.
    pub(crate) fn attach(&self, key: &ViewKey, version: Version) -> Option<Attachment> {
        let mut shelf = self.shelf.lock();
        let view = shelf.views.get_mut(key);
        let view = view.filter(|view| view.header.version >= version)?;
        view.was_fed = true;
        Some(view.attachment.clone())
    }

    /// Whether a watch that lacks its view should fetch it now. Asking is also what shows that a
    /// view which was dropped for room is still needed, so ask at each [`Self::room_made`].
    pub(crate) fn wants(&self, key: &ViewKey) -> bool {
        let shelf = &mut *self.shelf.lock();
        let (total, by_identity) = (shelf.load(), &shelf.books.by_identity);
        shelf.missing.wants(key, |need| {
            (self.limits).would_keep(key.identity, need, total, by_identity)
        })
    }

    /// Changes when an attachment is lost or [`Self::wants`] may have become true, and each minute
    /// online while a needed view is missing.
    pub(crate) fn room_made(&self) -> watch::Receiver<()> {
        self.room_made.subscribe()
    }

    /// Notes that a list has outgrown the limits before its end.
    pub(crate) fn refuse(&self, key: ViewKey) {
        let need = Load {
            bytes: self.limits.bytes.saturating_add(1),
            ..Load::default()
        };
        (self.credentials).complain(key.identity, Measure::Bytes.name());
        self.edit(|shelf| {
            let is_watched = self.remove(shelf, &key).is_some_and(|view| view.is_fed());
            shelf.missing.add(key, need, is_watched);
        });
    }

    /// Drops a view that must not come back by itself.
    pub(crate) fn remove_view(&self, key: &ViewKey) {
        (self.credentials).deny(Denial::of(key.identity, &key.scope));
        self.edit(|shelf| self.discard(shelf, key));
    }

    pub(super) fn len(&self) -> usize {
        self.shelf.lock().views.len()
    }

    /// What to tell the operator if needed views are missing.
    pub(super) fn shortage(&self) -> Option<String> {
        let shelf = self.shelf.lock();
        let needed = || shelf.missing.needed().map(|(key, _)| key);
        let identity = share::greediest(needed().map(|key| (key.identity, 1)))?;
        let example = needed().find(|key| key.identity == identity)?;
        Some(format!(
            "it is full, and lacks {} of the views in use, such as {} for {}; raise cache.maxSizeMiB, or read less",
            needed().count(),
            example.scope.resource.plural,
            self.credentials.name_of(identity),
        ))
    }

    /// Makes one change, which is saved whole, and brings the shelf back within the limits.
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut Shelf) -> T) -> T {
        let shelf = &mut *self.shelf.lock();
        let before = shelf.load();
        let outcome = change(shelf);
        let mut after = shelf.load();
        let has_grown = after.bytes > before.bytes
            || after.views > before.views
            || after.members > before.members;
        while let Some(measure) = self.limits.exceeded_by(after).filter(|_| has_grown) {
            self.make_room(shelf, measure);
            after = shelf.load();
        }
        if after.views < before.views || after.bytes < before.bytes {
            self.wake_if_any_fits(shelf);
        }
        outcome
    }

    pub(super) fn discard(&self, shelf: &mut Shelf, key: &ViewKey) {
        self.remove(shelf, key);
        shelf.missing.forget(key);
    }

    pub(super) fn wake_watches(&self) {
        self.room_made.send_replace(());
    }

    fn remove(&self, shelf: &mut Shelf, key: &ViewKey) -> Option<View> {
        let view = shelf.remove(key)?;
        if view.is_fed() {
            self.wake_watches();
        }
        Some(view)
    }

    fn make_room(&self, shelf: &mut Shelf, measure: Measure) {
        let claims = Vec::from_iter(shelf.views.iter().map(|(key, view)| {
            let whole = measure.of(load_of(view));
            Claim {
                identity: key.identity,
                whole,
                fair: match measure {
                    Measure::Bytes => shelf.books.objects.fair_size(view.members.values()),
                    Measure::Views | Measure::Members => whole,
                },
                is_fed: view.is_fed(),
                idle_hours: view.header.idle_hours,
                confirmed: view.header.confirmed,
            }
        }));
        let keys = Vec::from_iter(shelf.views.keys());
        let victims = self.limits.victims(measure, &claims).into_iter();
        for key in Vec::from_iter(victims.map(|index| keys[index].clone())) {
            self.credentials.complain(key.identity, measure.name());
            if let Some(view) = self.remove(shelf, &key) {
                shelf.missing.add(key, load_of(&view), view.is_fed());
            }
        }
    }

    fn wake_if_any_fits(&self, shelf: &Shelf) {
        let (total, by_identity) = (shelf.load(), &shelf.books.by_identity);
        let mut needed = shelf.missing.needed();
        if needed.any(|(key, need)| {
            self.limits
                .would_keep(key.identity, need, total, by_identity)
        }) {
            self.wake_watches();
        }
    }
}
