//! The views' passage to and from records.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use jiff::Timestamp;

use super::denials::Denials;
use super::documents::DocumentKey;
use super::identity::Identity;
use super::objects::Stored;
use super::room::Load;
use super::shelf::Shelf;
use super::view::{self, Header, Members, Saved, View, ViewKey};
use super::views::Views;
use crate::store::{Changes, Digest, Kind, Records, Value};

/// The views that are missing for room are saved as a document that no request can name.
const MISSING: DocumentKey<'static> = DocumentKey {
    owner: None,
    target: "missing views",
    representation: Representation::JSON,
};
const MAX_SAVED_MISSING: usize = 64;

type SavedView = (ViewKey, Header, Members);

impl Views {
    /// Has the headers that have only moved on saved too, as before a stop or an outage.
    pub(crate) fn save_positions(&self) {
        for (_, view) in self.shelf.lock().views.iter_mut() {
            if view.saved == Saved::Behind {
                view.saved = Saved::Outdated;
            }
        }
        self.store.hurry();
    }

    /// Takes in views that are saved already. One that it holds is newer, and stays.
    pub(super) fn adopt(&self, mut saved: Vec<SavedView>, denials: &Denials) {
        saved.retain(|(key, ..)| denials.spare_view(key.identity, &key.scope));
        let held_before = self.keys_of(Identity::Node);
        for (key, header, mut members) in saved {
            let mut view = View::new(&key, header);
            let mut shelf = self.shelf.lock();
            if shelf.views.contains_key(&key) {
                continue;
            }
            for member in members.values_mut() {
                shelf.books.objects.hold(member);
                view.size += member.size();
            }
            (view.members, view.saved) = (Arc::new(members), Saved::Current);
            shelf.insert(key, view);
        }
        // Pods may have gone while the store could not be read.
        for key in &held_before {
            self.revoke_for_gone_pods(key);
        }
        let missing = self.documents.document(&MISSING);
        let missing = missing
            .and_then(|(json, _)| serde_json::from_slice::<Vec<(ViewKey, Load)>>(&json).ok());
        let mut shelf = self.shelf.lock();
        for (key, need) in missing.unwrap_or_default() {
            if !shelf.views.contains_key(&key) {
                shelf.missing.add(key, need, true);
            }
        }
    }

    /// So that a hub that starts again neither calls itself healthy, nor forgets to fetch them.
    pub(super) fn record_missing(&self) {
        let shelf = self.shelf.lock();
        let missing = Vec::from_iter(shelf.missing.needed().take(MAX_SAVED_MISSING));
        let json = serde_json::to_vec(&missing)
            .ok()
            .filter(|_| !missing.is_empty());
        drop(shelf);
        match json {
            Some(json) => (self.documents).record_document(MISSING, &json, Timestamp::UNIX_EPOCH),
            None => self.documents.forget_document(&MISSING),
        }
    }

    pub(super) fn take_changes(&self) -> Changes {
        let mut shelf = self.shelf.lock();
        let headers = take_headers(&mut shelf, Saved::Outdated);
        let journal = std::mem::take(&mut shelf.books.journal);
        drop(shelf);
        let mut changes = journal.into_changes();
        changes.extend(headers.into_iter().map(|(id, key, header)| {
            (view::header_key(id), Some(Value::row(&(key, header), None)))
        }));
        changes
    }

    pub(super) fn take_everything(&self) -> Records {
        let mut shelf = self.shelf.lock();
        let headers = take_headers(&mut shelf, Saved::Current);
        let members = Vec::from_iter(headers.iter().map(|(_, key, _)| {
            shelf
                .views
                .get(key)
                .map(|view| view.members.clone())
                .unwrap_or_default()
        }));
        let _dropped_after_the_lock = std::mem::take(&mut shelf.books.journal);
        drop(shelf);
        let mut records = Records::new();
        for ((id, key, header), members) in headers.into_iter().zip(members) {
            records.push((view::header_key(id), Value::row(&(key, header), None)));
            for (name, object) in members.iter() {
                records.push((view::member_key(id, name), view::member_value(object)));
                let packed = Value::Packed(object.packed.clone());
                records.push((view::object_key(object), packed));
            }
        }
        records
    }
}

/// `None` if the records, which are in key order, do not make whole views.
pub(super) fn read(records: Records) -> Option<Vec<SavedView>> {
    let mut objects = HashMap::new();
    let mut views = HashMap::<Digest, SavedView>::new();
    for (key, value) in records {
        match (key.kind()?, value) {
            (Kind::Object, Value::Packed(packed)) => {
                objects.insert(key.digest()?, packed);
            }
            (Kind::View, row) => {
                let ((view_key, header), _) = row.into_row()?;
                views.insert(key.digest()?, (view_key, header, Members::new()));
            }
            (Kind::Member, Value::Plain(value)) => {
                let (view, name) = key.id().split_first_chunk()?;
                let (digest, version) = value.split_first_chunk()?;
                let object = Stored {
                    version: Version::from_be_bytes(version.try_into().ok()?),
                    digest: Digest(*digest),
                    packed: objects.get(&Digest(*digest))?.clone(),
                };
                let (.., members) = views.get_mut(&Digest(*view))?;
                members.insert(str::from_utf8(name).ok()?.to_owned(), object);
            }
            _ => return None,
        }
    }
    Some(views.into_values().collect())
}

fn take_headers(shelf: &mut Shelf, from: Saved) -> Vec<(Digest, ViewKey, Header)> {
    let views = (shelf.views.iter_mut()).filter(|(_, view)| view.saved >= from);
    let taken = views.map(|(key, view)| {
        view.saved = Saved::Current;
        (view.id, key.clone(), view.header.clone())
    });
    taken.collect()
}
