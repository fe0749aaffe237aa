//! An entry of the log, and where it stands among the others.

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::voters::Voters;
use crate::pool::NodeName;

/// One leader's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term {
    /// Grows when a log is founded, and when one goes on without a quorum of its voters.
    pub generation: u64,
    /// Grows with each election.
    pub number: u64,
}

/// An entry's place. A greater one has all that was committed before a lesser one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The term in which it was made.
    pub term: Term,
    /// Counts the entries that go to disk.
    pub stored: u64,
    /// Counts the entries since the last of those.
    pub unstored: u64,
}

/// The cloud's part as a voter. Only conditional writes change it, and it never sees a renewal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TieBreak {
    /// The latest term that it was asked in.
    pub term: Term,
    /// The last entry that it has confirmed.
    pub position: Position,
    /// Whom it has backed in that term.
    pub vote: NodeName,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub position: Position,
    pub voters: Voters,
    pub ledger: Ledger,
}

impl Position {
    /// That of the entry that a disk would have.
    pub(super) fn on_disk(self) -> Self {
        Self {
            unstored: 0,
            ..self
        }
    }

    pub(super) fn next(self, term: Term, is_stored: bool) -> Self {
        let (stored, unstored) = match is_stored {
            true => (self.stored.saturating_add(1), 0),
            false => (self.stored, self.unstored.saturating_add(1)),
        };
        Self {
            term,
            stored,
            unstored,
        }
    }
}
