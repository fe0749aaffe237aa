//! Answers that are kept whole and repeated only for the same question: discovery, tables,
//! and the exchanges of the module of that name.

use std::sync::Arc;

use holdfast_wire::accept::Representation;
use holdfast_wire::request::Resource;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use super::denials::{Denial, Denials};
use super::identity::Identity;
use super::question::Exchange;
use super::share;
use super::table::{Rows, Table, WithBody};
use crate::store::{Change, Changes, Digest, Kind, Label, Records, Store};

const MAX_DOCUMENTS: usize = 2048;
const MAX_TOTAL_SIZE: usize = 8 << 20;

pub(crate) struct Documents {
    pub(super) store: Arc<Store>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) kept: Mutex<Table<WithBody<Document>>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct DocumentKey<'a> {
    /// Who asked for a table, and of what. Discovery is the same for all.
    pub(crate) owner: Option<(Identity, Resource)>,
    pub(crate) target: &'a str,
    pub(crate) representation: Representation,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Document {
    pub(super) owner: Option<(Identity, Resource)>,
    pub(super) content: Digest,
    pub(super) confirmed: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) exchange: Option<Box<Exchange>>,
}

impl Documents {
    pub(super) fn new(store: Arc<Store>, credentials: Arc<Credentials>) -> Self {
        Self {
            store,
            credentials,
            kept: Mutex::new(Table::new(Kind::Document)),
        }
    }

    pub(crate) fn record_document(&self, key: DocumentKey<'_>, body: &[u8], now: Timestamp) {
        let (id, content) = (Digest::of_value(&key), Digest::of(body));
        let is_known = self.kept.lock().get(&id).is_some_and(|old| {
            old.fields.content == content
                && now.duration_since(old.fields.confirmed).as_hours() == 0
        });
        if is_known {
            return;
        }
        let Some(body) = self.store.pack(Label::Id(id), body) else {
            return;
        };
        let fields = Document {
            owner: key.owner,
            content,
            confirmed: now,
            exchange: None,
        };
        let change = Change::ordinary(fields.reader(), id);
        let mut kept = self.kept.lock();
        kept.insert(id, WithBody { fields, body });
        self.make_room(&mut kept);
        self.store.note(change);
    }

    pub(super) fn make_room(&self, kept: &mut Table<WithBody<Document>>) {
        while let Some(doomed) = over_share(kept).and_then(|id| kept.remove(&id)) {
            if let Some(reader) = doomed.fields.reader() {
                self.credentials.complain(reader, "tables");
            }
        }
    }

    pub(crate) fn document(&self, key: &DocumentKey<'_>) -> Option<(Vec<u8>, Timestamp)> {
        let id = Digest::of_value(key);
        let (body, confirmed) =
            (self.kept.lock().get(&id)).map(|kept| (kept.body.clone(), kept.fields.confirmed))?;
        Some((body.open()?, confirmed))
    }

    pub(crate) fn forget_document(&self, key: &DocumentKey<'_>) {
        let id = Digest::of_value(key);
        if self.kept.lock().remove(&id).is_some() {
            self.store.note(Change::vital(id));
        }
    }

    /// Of one resource, or of all.
    pub(crate) fn forget_tables(&self, identity: Identity, resource: Option<&Resource>) {
        self.credentials.deny(Denial::Reads(identity, resource));
        let is_doomed = |owner: Identity, of: &Resource, _| {
            owner == identity && resource.is_none_or(|resource| resource == of)
        };
        self.forget_tables_where(Change::vital((identity, resource)), is_doomed);
    }

    /// `is_doomed` is given each table's reader, its resource, and when it was confirmed.
    pub(super) fn forget_tables_where(
        &self,
        change: Change,
        is_doomed: impl Fn(Identity, &Resource, Timestamp) -> bool,
    ) {
        let any = self.kept.lock().remove_where(|_, WithBody { fields, .. }| {
            let owner = fields.owner.as_ref().filter(|_| fields.exchange.is_none());
            owner.is_some_and(|(who, of)| is_doomed(*who, of, fields.confirmed))
        });
        if any {
            self.store.note(change);
        }
    }

    pub(super) fn adopt(&self, mut saved: Rows<WithBody<Document>>, denials: &Denials) {
        saved.retain(|_, kept| {
            (kept.fields.owner.as_ref()).is_none_or(|(who, of)| denials.spare_reads(*who, of))
        });
        self.kept.lock().adopt(saved);
    }

    pub(super) fn take_changes(&self) -> Changes {
        self.kept.lock().take_changes()
    }

    pub(super) fn take_everything(&self) -> Records {
        self.kept.lock().take_everything()
    }
}

impl Document {
    pub(super) fn reader(&self) -> Option<Identity> {
        self.owner.as_ref().map(|(reader, _)| *reader)
    }
}

/// If there is too much: the oldest table of whoever has most, or with no table the oldest of all.
fn over_share(kept: &Rows<WithBody<Document>>) -> Option<Digest> {
    let is_too_large = kept.values().map(|kept| kept.body.size()).sum::<usize>() > MAX_TOTAL_SIZE;
    if !is_too_large && kept.len() <= MAX_DOCUMENTS {
        return None;
    }
    let greediest = share::greediest(kept.values().filter_map(|kept| {
        let amount = if is_too_large { kept.body.size() } else { 1 };
        Some((kept.fields.reader()?, amount))
    }));
    let theirs = (kept.iter()).filter(|(_, kept)| kept.fields.reader() == greediest);
    let oldest = theirs.min_by_key(|(_, kept)| kept.fields.confirmed);
    oldest.map(|(id, _)| *id)
}
