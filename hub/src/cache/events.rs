//! The kubelet's events, kept in order until the API server can have them.

use serde::{Deserialize, Serialize};

use super::seal::Sealed;
use super::state::State;

const MAX_EVENTS: usize = 1000;
const MAX_EVENT_SIZE: usize = 16 << 10;
const LABEL: &[u8] = b"event";

/// The request that creates an event, or that patches its count.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QueuedEvent {
    pub(crate) is_patch: bool,
    pub(crate) path: String,
    pub(crate) content_type: String,
    body: Sealed,
}

/// An event's place in the queue.
#[derive(Clone, Copy)]
pub(crate) struct Ticket([u8; 16]);

impl State {
    /// Returns whether the event was kept.
    pub(crate) fn queue_event(
        &mut self,
        is_patch: bool,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> bool {
        let Some(body) = self
            .journal
            .sealer
            .seal(LABEL, body)
            .filter(|_| body.len() <= MAX_EVENT_SIZE)
        else {
            return false;
        };
        let next = self
            .events
            .last_key_value()
            .map_or(0, |(last, _)| u128::from_be_bytes(*last) + 1);
        // A patch carries the total count, so the latest stands for all.
        self.events.retain(&mut self.journal, |_, old| {
            !(is_patch && old.is_patch && old.path == path)
        });
        let has_room = self.events.len() < MAX_EVENTS;
        if has_room {
            let event = QueuedEvent {
                is_patch,
                path: path.to_owned(),
                content_type: content_type.to_owned(),
                body,
            };
            self.events
                .insert(&mut self.journal, next.to_be_bytes(), event);
        }
        has_room
    }

    /// The oldest event and its body. It stays queued until [`Self::event_sent`].
    pub(crate) fn next_event(&self) -> Option<(Ticket, QueuedEvent, Vec<u8>)> {
        let (id, event) = self.events.first_key_value()?;
        let body = self
            .journal
            .sealer
            .open(LABEL, &event.body)
            .unwrap_or_default();
        Some((Ticket(*id), event.clone(), body))
    }

    pub(crate) fn event_sent(&mut self, ticket: Ticket) {
        self.events.remove(&mut self.journal, &ticket.0);
    }
}
