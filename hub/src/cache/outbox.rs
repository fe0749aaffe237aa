//! The kubelet's events, and the few patches that the hub has accepted in the API server's place,
//! kept in order until that can have them.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::identity::Identity;
use super::table::{Rows, Table, WithBody};
use crate::store::{Change, Changes, Digest, Kind, Label, Records, Store};

const MAX_EVENTS: usize = 1000;
/// Beyond the events: one for each pod, and a few for the node.
const MAX_OWED: usize = 300;
/// Beyond both, so that a noisy kubelet crowds out no record of site access.
const MAX_AUDITS: usize = 1000;
const MAX_EVENT_SIZE: usize = 16 << 10;

pub(crate) struct Outbox {
    store: Arc<Store>,
    /// By their place in the queue.
    events: Mutex<Table<WithBody<QueuedEvent>>>,
    pub(crate) queued: Notify,
}

/// The request that creates an event, or that patches its count.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QueuedEvent {
    pub(crate) is_patch: bool,
    pub(crate) path: String,
    pub(crate) content_type: String,
    /// Whose patch it is, if it is of no event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sender: Option<Identity>,
    /// Its sender updates the object, and may have no right to patch it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) by_update: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) audit: Option<AuditRecord>,
}

/// What an event of the hub's own says of site access.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AuditRecord {
    Session,
    /// How many sessions have found no room. The latest stands for all.
    Overflow,
}

/// Names one queued event, wherever it has moved to.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(Digest);

impl Outbox {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            events: Mutex::new(Table::new(Kind::Event)),
            queued: Notify::new(),
        }
    }

    /// Returns whether the event was kept.
    pub(crate) fn queue_event(
        &self,
        is_patch: bool,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> bool {
        let event = QueuedEvent {
            is_patch,
            path: path.to_owned(),
            content_type: content_type.to_owned(),
            sender: None,
            by_update: false,
            audit: None,
        };
        self.queue(event, body)
    }

    /// Returns whether the event, which is in JSON, was kept.
    pub(crate) fn queue_audit(&self, record: AuditRecord, path: &str, body: &[u8]) -> bool {
        let event = QueuedEvent {
            is_patch: false,
            path: path.to_owned(),
            content_type: "application/json".to_owned(),
            sender: None,
            by_update: false,
            audit: Some(record),
        };
        self.queue(event, body)
    }

    /// The queued events with their bodies, oldest first.
    pub(crate) fn events(&self) -> Vec<(QueuedEvent, Vec<u8>)> {
        let queued = self.events.lock();
        let events = queued.values().filter(|it| it.fields.sender.is_none());
        let events = Vec::from_iter(events.map(|it| (it.fields.clone(), it.body.clone())));
        drop(queued);
        (events
            .into_iter()
            .filter_map(|(fields, body)| Some((fields, body.open()?))))
        .collect()
    }

    /// Returns whether it was kept.
    pub(crate) fn queue(&self, fields: QueuedEvent, body: &[u8]) -> bool {
        let body = (body.len() <= MAX_EVENT_SIZE).then(|| self.store.pack(Label::Event, body));
        let Some(body) = body.flatten() else {
            return false;
        };
        let mut events = self.events.lock();
        // A patch carries the total count, so the latest stands for all.
        events.remove_where(|_, old| match fields.audit {
            Some(AuditRecord::Overflow) => old.fields.audit == fields.audit,
            _ => fields.is_patch && old.fields.is_patch && old.fields.path == fields.path,
        });
        let audits = events
            .values()
            .filter(|it| it.fields.audit.is_some())
            .count();
        let has_room = match fields.audit {
            Some(AuditRecord::Overflow) => true,
            Some(AuditRecord::Session) => audits < MAX_AUDITS,
            None => events.len() - audits < MAX_EVENTS + fields.sender.map_or(0, |_| MAX_OWED),
        };
        if has_room {
            push(&mut events, WithBody { fields, body });
            self.store.note(Change::Urgent);
            self.queued.notify_one();
        }
        has_room
    }

    /// The patch that waits for `path`.
    pub(crate) fn owed(&self, path: &str) -> Option<Vec<u8>> {
        let events = self.events.lock();
        events
            .values()
            .find(|it| it.fields.is_owed_to(path))?
            .body
            .open()
    }

    /// A later write to `path` has reached the API server.
    pub(crate) fn withdraw(&self, path: &str) {
        if self
            .events
            .lock()
            .remove_where(|_, it| it.fields.is_owed_to(path))
        {
            self.store.note(Change::Urgent);
        }
    }

    /// The oldest event and its body. It stays queued until [`Self::event_sent`].
    pub(crate) fn next_event(&self) -> Option<(Ticket, QueuedEvent, Vec<u8>)> {
        let events = self.events.lock();
        let (_, event) = events.first_key_value()?;
        let body = event.body.open().unwrap_or_default();
        Some((Ticket::of(event), event.fields.clone(), body))
    }

    pub(crate) fn event_sent(&self, ticket: Ticket) {
        let mut events = self.events.lock();
        // If another is first by now, this one was replaced, or is sent once more in its turn.
        let first = events.first_key_value();
        if let Some((&place, _)) = first.filter(|(_, event)| Ticket::of(event).0 == ticket.0) {
            events.remove(&place);
            self.store.note(Change::Urgent);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.events.lock().len()
    }

    /// Saved events are older than any that it holds, and go first.
    pub(super) fn adopt(&self, saved: Rows<WithBody<QueuedEvent>>) {
        let mut events = self.events.lock();
        let places = Vec::from_iter(events.keys().copied());
        let newer = Vec::from_iter(places.iter().filter_map(|place| events.remove(place)));
        events.adopt(saved);
        newer.into_iter().for_each(|event| push(&mut events, event));
    }

    pub(super) fn take_changes(&self) -> Changes {
        self.events.lock().take_changes()
    }

    pub(super) fn take_everything(&self) -> Records {
        self.events.lock().take_everything()
    }
}

impl QueuedEvent {
    fn is_owed_to(&self, path: &str) -> bool {
        self.sender.is_some() && self.path == path
    }
}

impl Ticket {
    fn of(event: &WithBody<QueuedEvent>) -> Self {
        let body = Digest::of(&event.body.open().unwrap_or_default());
        Self(Digest::of_value(&(&event.fields, body)))
    }
}

fn push(events: &mut Table<WithBody<QueuedEvent>>, event: WithBody<QueuedEvent>) {
    let last = events.last_key_value();
    let place = last.map_or(0, |(last, _)| u128::from_be_bytes(last.0) + 1);
    events.insert(Digest(place.to_be_bytes()), event);
}
