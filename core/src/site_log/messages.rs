//! What hubs say to each other about the log. Any message may be lost, late or overtaken.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Position, Term};
use super::ledger::{Operation, Record, Reply};

/// A message from one hub to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub(super) term: Term,
    pub(super) body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Body {
    /// Asks for a vote. With a number it is a trial, which binds nobody.
    Canvass(Option<u64>, Option<Position>),
    Vote(Option<u64>, Ballot),
    Append(Append),
    Ack(Ack),
    Ask(u64, Operation),
    /// `None` if the operation was not tried.
    Answer(u64, Option<Reply>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ballot {
    pub is_aye: bool,
    pub disk: u64,
    /// It has restarted, and so may have confirmed renewals that it no longer has.
    pub is_forgetful: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Append {
    /// `None` only asks where the receiver stands.
    pub content: Option<Content>,
    pub commit: Option<Position>,
    /// The receiver's run, which shows that this was sent after its restart.
    pub run: u64,
    /// The receiver is to carry the log's business with the cloud.
    pub is_courier: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Content {
    Whole(Arc<Entry>),
    /// For a hub that has the same entry on disk, and the ledger at `since` or later.
    Renewals {
        position: Position,
        since: u64,
        version: u64,
        records: BTreeMap<String, Arc<Record>>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ack {
    pub position: Option<Position>,
    /// Of its ledger.
    pub version: u64,
    pub disk: u64,
    pub run: u64,
    pub has_cloud: bool,
}

impl Body {
    /// Whether it may be said only once the sender's state is on disk.
    pub fn is_promise(&self) -> bool {
        !matches!(self, Self::Ask(..) | Self::Answer(..))
    }
}

impl Content {
    /// The least that brings a hub from `ack` to `entry`.
    pub fn between(ack: Option<&Ack>, entry: &Arc<Entry>) -> Self {
        let on_disk = Some(entry.position.on_disk());
        let Some(ack) = ack.filter(|ack| ack.position.map(Position::on_disk) == on_disk) else {
            return Self::Whole(entry.clone());
        };
        let records = entry.ledger.records.iter();
        let renewed = records.filter(|(_, record)| record.version > ack.version);
        Self::Renewals {
            position: entry.position,
            since: ack.version,
            version: entry.ledger.version,
            records: renewed.map(|(key, it)| (key.clone(), it.clone())).collect(),
        }
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Whole(entry) => entry.position,
            Self::Renewals { position, .. } => *position,
        }
    }

    /// `None` if it does not follow on from `held`.
    pub fn onto(self, held: Option<&Arc<Entry>>) -> Option<Arc<Entry>> {
        match self {
            Self::Whole(entry) => Some(entry),
            Self::Renewals {
                position,
                since,
                version,
                records,
            } => {
                let fits = |held: &&Arc<Entry>| {
                    held.position.on_disk() == position.on_disk() && held.ledger.version >= since
                };
                let mut entry = Entry::clone(held.filter(fits)?);
                (entry.position, entry.ledger.version) = (position, version);
                for (key, record) in records {
                    *entry.ledger.records.get_mut(&key)? = record;
                }
                Some(Arc::new(entry))
            }
        }
    }
}
