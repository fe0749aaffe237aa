//! The whole cache as one synchronous state machine, and its passage to and from records.
//!
//! Its other methods are with their subjects: `views`, `lookup`, `documents`, `tokens`, `events`
//! and `upkeep`.

use sled::IVec;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::documents::Document;
use super::events::QueuedEvent;
use super::objects::{Objects, Stored};
use super::records::{Changes, Journal, Table, kind};
use super::seal::{Digest, Sealed, Sealer};
use super::tokens::{Grant, Token};
use super::view::{self, Saved, View, ViewKey};
use super::views::Paused;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The objects' sealed size.
    pub(crate) bytes: usize,
    pub(crate) views: usize,
}

pub(crate) struct State {
    pub(crate) limits: Limits,
    pub(super) views: BTreeMap<ViewKey, View>,
    pub(super) objects: Objects,
    pub(super) documents: Table<Document>,
    pub(super) tokens: Table<Token>,
    pub(super) grants: Table<Grant>,
    pub(super) events: Table<QueuedEvent>,
    /// Lists between two pages.
    pub(super) paused: VecDeque<Paused>,
    /// Views that did not fit, and so are not worth fetching.
    pub(super) refused: HashSet<ViewKey>,
    pub(super) journal: Journal,
    pub(super) is_saving: bool,
}

impl State {
    pub(super) fn new(sealer: Sealer, limits: Limits) -> Self {
        Self {
            limits,
            views: BTreeMap::new(),
            objects: Objects::default(),
            documents: Table::new(kind::DOCUMENT),
            tokens: Table::new(kind::TOKEN),
            grants: Table::new(kind::GRANT),
            events: Table::new(kind::EVENT),
            paused: VecDeque::new(),
            refused: HashSet::new(),
            journal: Journal::new(sealer),
            is_saving: false,
        }
    }

    /// Journals the headers that have only moved on, as before a stop or an outage.
    pub(crate) fn save_positions(&mut self) {
        self.save_headers(Saved::Behind);
    }

    /// What has changed since the last call. Applied as one, it leaves the store consistent.
    pub(super) fn take_changes(&mut self) -> Changes {
        self.save_headers(Saved::Outdated);
        self.journal.take()
    }

    /// All records, for an empty store.
    pub(super) fn take_everything(&mut self) -> Changes {
        let journal = &mut self.journal;
        journal.take();
        self.objects.export(journal);
        for (key, view) in &mut self.views {
            view.export(key, journal);
        }
        self.documents.export(journal);
        self.tokens.export(journal);
        self.grants.export(journal);
        self.events.export(journal);
        journal.take()
    }

    /// Rebuilds a state from records in key order; `None` if any of them is not as it was written.
    pub(super) fn restore(
        sealer: Sealer,
        limits: Limits,
        records: impl IntoIterator<Item = (Vec<u8>, IVec)>,
    ) -> Option<Self> {
        let mut state = Self::new(sealer, limits);
        let mut objects = HashMap::new();
        let mut views: HashMap<Digest, (ViewKey, View)> = HashMap::new();
        for (key, value) in records {
            let journal = &mut state.journal;
            match key.split_first()? {
                (&kind::OBJECT, digest) => {
                    let digest = Digest(digest.try_into().ok()?);
                    let object = Stored::restore(&journal.sealer, digest, Sealed(value))?;
                    objects.insert(digest, object);
                }
                (&kind::VIEW, id) => {
                    let (view_key, header) = journal.unseal(&key, value)?;
                    let view = View::new(&view_key, header);
                    views.insert(Digest(id.try_into().ok()?), (view_key, view));
                }
                (&kind::MEMBER, _) => {
                    let (id, name, digest, version) = view::parse_member(&key, &value)?;
                    let mut object: Stored = objects.get(&digest).cloned()?;
                    object.version = version;
                    views
                        .get_mut(&id)?
                        .1
                        .set(&mut state.objects, journal, name, Some(object));
                }
                (&kind::DOCUMENT, _) => state.documents.restore(journal, &key, value)?,
                (&kind::TOKEN, _) => state.tokens.restore(journal, &key, value)?,
                (&kind::GRANT, _) => state.grants.restore(journal, &key, value)?,
                (&kind::EVENT, _) => state.events.restore(journal, &key, value)?,
                _ => return None,
            }
            // These are in the store already.
            journal.take();
        }
        state.views = views.into_values().collect();
        state
            .views
            .values_mut()
            .for_each(|view| view.saved = Saved::Current);
        Some(state)
    }

    fn save_headers(&mut self, from: Saved) {
        for (key, view) in self.views.iter_mut().filter(|(_, view)| view.saved >= from) {
            view.save_header(key, &mut self.journal);
        }
    }
}
