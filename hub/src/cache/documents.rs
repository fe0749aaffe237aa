//! Answers that are kept whole and repeated only for the same question: discovery, and tables.

use holdfast_wire::accept::Representation;
use holdfast_wire::request::Resource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Identity;
use super::seal::{Digest, Sealed};
use super::state::State;

const MAX_DOCUMENTS: usize = 2048;
const MAX_TOTAL_SIZE: usize = 8 << 20;

#[derive(Debug, Serialize)]
pub(crate) struct DocumentKey<'a> {
    /// Who asked for a table, and of what. Discovery is the same for all.
    pub(crate) owner: Option<(Identity, Resource)>,
    pub(crate) target: &'a str,
    pub(crate) representation: Representation,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    pub(super) owner: Option<(Identity, Resource)>,
    content: Digest,
    body: Sealed,
    pub(super) confirmed: Timestamp,
}

impl State {
    pub(crate) fn record_document(&mut self, key: DocumentKey<'_>, body: &[u8], now: Timestamp) {
        let (id, content) = (Digest::of_value(&key).0, Digest::of(body));
        let is_recent = |old: &Document| now.duration_since(old.confirmed).as_hours() == 0;
        if self
            .documents
            .get(&id)
            .is_some_and(|old| old.content == content && is_recent(old))
        {
            return;
        }
        let Some(body) = self.journal.sealer.seal(&id, body) else {
            return;
        };
        self.documents.insert(
            &mut self.journal,
            id,
            Document {
                owner: key.owner,
                content,
                body,
                confirmed: now,
            },
        );
        while self.documents.len() > MAX_DOCUMENTS
            || self
                .documents
                .values()
                .map(|kept| kept.body.0.len())
                .sum::<usize>()
                > MAX_TOTAL_SIZE
        {
            let oldest_table = self
                .documents
                .iter()
                .min_by_key(|(_, kept)| (kept.owner.is_none(), kept.confirmed));
            let Some((&id, _)) = oldest_table else { break };
            self.documents.remove(&mut self.journal, &id);
        }
    }

    pub(crate) fn document(&self, key: &DocumentKey<'_>) -> Option<(Vec<u8>, Timestamp)> {
        let id = Digest::of_value(key).0;
        let document = self.documents.get(&id)?;
        Some((
            self.journal.sealer.open(&id, &document.body)?,
            document.confirmed,
        ))
    }

    pub(crate) fn forget_document(&mut self, key: &DocumentKey<'_>) {
        self.documents
            .remove(&mut self.journal, &Digest::of_value(key).0);
    }

    /// Of one resource, or of all.
    pub(crate) fn forget_tables(&mut self, identity: Identity, resource: Option<&Resource>) {
        self.documents.retain(&mut self.journal, |_, document| {
            document.owner.as_ref().is_none_or(|(owner, of)| {
                *owner != identity || resource.is_some_and(|resource| resource != of)
            })
        });
    }
}
