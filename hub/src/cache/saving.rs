//! The views' passage to and from records.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_wire::Version;

use super::objects::Stored;
use super::shelf::Shelf;
use super::view::{self, Header, Members, Saved, View, ViewKey};
use super::views::Views;
use crate::store::{Changes, Digest, Kind, Records, Value};

type SavedView = (ViewKey, Header, Members);

impl Views {
    /// Has the headers that have only moved on saved too, as before a stop or an outage.
    pub(crate) fn save_positions(&self) {
        for view in self.shelf.lock().views.values_mut() {
            if view.saved == Saved::Behind {
                view.saved = Saved::Outdated;
            }
        }
        self.store.hurry();
    }

    /// Takes in views that are saved already. One that it holds is newer, and stays.
    pub(super) fn adopt(&self, saved: Vec<SavedView>) {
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
        let members = Vec::from_iter(shelf.views.values().map(|view| view.members.clone()));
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
