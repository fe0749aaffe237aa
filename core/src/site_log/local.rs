//! What a hub has and knows in any role.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Position, Term, TieBreak};
use super::grants::Grants;
use super::ledger::Reply;
use super::messages::{Body, Message};
use super::voters::Voter;
use crate::Moment;
use crate::pool::NodeName;

/// What a hub keeps on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    pub(super) disk: u64,
    pub(super) term: Term,
    pub(super) vote: Option<NodeName>,
    pub(super) entry: Option<Arc<Entry>>,
}

/// What one version of the `NodePool` says.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    /// The pool's members.
    pub members: BTreeSet<NodeName>,
    /// Those that an operator has declared to be switched off.
    pub out_of_service: BTreeSet<NodeName>,
    /// What the site is to decide.
    pub grants: Arc<Grants>,
    /// `None` until a log has been founded.
    pub tie_break: Option<TieBreak>,
}

/// Something for the driver to do.
#[derive(Clone, Debug)]
pub enum Output {
    /// Store this, and say how that went before anything else.
    Save(Saved),
    /// Send a message.
    Send(NodeName, Message),
    /// The operation with this number has ended.
    Answer(u64, Reply),
    /// Write this to the `NodePool`, if that is still the version that was last handed in. It is
    /// asked for again until it shows there.
    TieBreak(TieBreak),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Disk {
    Current,
    Behind,
    /// The hub follows and passes operations on, but promises nothing.
    Failed(Moment),
}

pub(super) struct Local {
    pub name: NodeName,
    pub run: u64,
    pub saved: Saved,
    pub disk: Disk,
    /// It has restarted, and no leader has brought it up to date since.
    pub is_forgetful: bool,
    pub committed: Option<Arc<Entry>>,
    pub members: BTreeSet<NodeName>,
    /// The members whose release has no log.
    pub unable: BTreeSet<NodeName>,
    pub cloud: Option<Cloud>,
    /// The greatest ever seen, so that a restore of etcd does not undo it, and when it was new.
    pub tie_break: Option<(TieBreak, Moment)>,
    pub outputs: VecDeque<Output>,
}

impl Local {
    pub fn voter(&self) -> Voter {
        Voter {
            node: self.name.clone(),
            disk: self.saved.disk,
        }
    }

    pub fn position(&self) -> Option<Position> {
        self.saved.entry.as_ref().map(|entry| entry.position)
    }

    pub fn peers(&self) -> impl Iterator<Item = &NodeName> {
        self.members.iter().filter(|node| **node != self.name)
    }

    pub fn is_mute(&self) -> bool {
        matches!(self.disk, Disk::Failed(_))
    }

    /// Whether an operator or the node's own hub has said that it takes no part.
    pub fn is_gone(&self, node: &NodeName) -> bool {
        let is_off = |cloud: &Cloud| cloud.out_of_service.contains(node);
        self.unable.contains(node) || self.cloud.as_ref().is_some_and(is_off)
    }

    pub fn must_save(&mut self) {
        if !self.is_mute() {
            self.disk = Disk::Behind;
        }
    }

    pub fn enter(&mut self, term: Term, vote: Option<NodeName>) {
        (self.saved.term, self.saved.vote) = (term, vote);
        self.must_save();
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        if self.position().map(Position::on_disk) != Some(entry.position.on_disk()) {
            self.must_save();
        }
        self.saved.entry = Some(entry);
    }

    pub fn send(&mut self, to: &NodeName, body: Body) {
        if !(self.is_mute() && body.is_promise()) {
            let term = self.saved.term;
            (self.outputs).push_back(Output::Send(to.clone(), Message { term, body }));
        }
    }

    pub fn ask_cloud(&mut self, term: Term, position: Position) {
        let vote = self.name.clone();
        self.outputs.push_back(Output::TieBreak(TieBreak {
            term,
            position,
            vote,
        }));
    }

    /// The tie-break, if it has backed this hub in `term`.
    pub fn backing(&self, term: Term) -> Option<&TieBreak> {
        let (tie_break, _) = self.tie_break.as_ref()?;
        (tie_break.term == term && tie_break.vote == self.name).then_some(tie_break)
    }
}
