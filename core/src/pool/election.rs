//! One Raft group: it elects the leader and replicates the pool's verdict on who is dead.
//!
//! A group never changes its members and takes no snapshots. Where plain Raft would need either,
//! or a member has lost its disk, the hubs start the next round with an empty log. Nothing is lost
//! by that, since the leader derives the verdict from its own roll calls.

use std::sync::Arc;

use protobuf::Message as _;
use raft::eraftpb::{ConfState, Entry, HardState, Message, MessageType};
use raft::storage::MemStorage;
use raft::{Config, GetEntriesContext, RawNode, StateRole};
use serde::{Deserialize, Serialize};

use super::raft_input::{self, Sender};
use super::{Group, Member, NodeName, RaftMessage, Roster};

const HEARTBEAT_TICKS: usize = 2;
const ELECTION_TICKS: usize = 6;
const MAX_LOG_ENTRIES: u64 = 64;

/// What Raft must find again after a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RaftState {
    round: u64,
    term: u64,
    vote: u64,
    commit: u64,
    /// The term and the data of each entry, from index 1.
    log: Vec<(u64, Vec<u8>)>,
}

impl RaftState {
    pub(super) fn of_round(round: u64) -> Self {
        Self {
            round,
            ..Self::default()
        }
    }
}

/// The group cannot go on, and the next round must start.
#[derive(Debug)]
pub(super) struct Spent;

pub(super) struct Election {
    roster: Arc<Roster>,
    round: u64,
    node: RawNode<MemStorage>,
    timeout_ticks: usize,
    dead: Option<Vec<NodeName>>,
    unsaved: bool,
    outbox: Vec<Message>,
}

impl Election {
    /// Joins the roster's group as its member at `index`.
    pub fn new(
        roster: Arc<Roster>,
        index: usize,
        state: &RaftState,
        logger: &slog::Logger,
    ) -> raft::Result<Self> {
        let config = Config {
            id: id_of(index),
            heartbeat_tick: HEARTBEAT_TICKS,
            election_tick: ELECTION_TICKS,
            max_election_tick: 2 * ELECTION_TICKS + 1,
            max_size_per_msg: 64 * 1024,
            max_inflight_msgs: 8,
            pre_vote: true,
            check_quorum: true,
            ..Config::default()
        };
        let voters_before = roster.members().iter().take(index).filter(|m| m.voter);
        let mut election = Self {
            // A time-out of its own for each voter avoids split votes better than a random one.
            timeout_ticks: ELECTION_TICKS + 1 + voters_before.count(),
            node: RawNode::new(&config, restore(&roster, state)?, logger)?,
            round: state.round,
            roster,
            dead: None,
            unsaved: false,
            outbox: Vec::new(),
        };
        election.settle();
        Ok(election)
    }

    pub fn group(&self) -> Group {
        Group {
            epoch: self.roster.epoch(),
            round: self.round,
        }
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    pub fn leads(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    pub fn leader(&self) -> Option<&NodeName> {
        // A learner never stands for election, and so would follow a dead leader for ever.
        let heard = self.node.raft.election_elapsed < 2 * ELECTION_TICKS;
        Some(
            &self
                .member(self.node.raft.leader_id)
                .filter(|_| heard)?
                .name,
        )
    }

    /// The committed verdict, once the group has one.
    pub fn dead(&self) -> Option<&[NodeName]> {
        self.dead.as_deref()
    }

    pub fn handle_tick(&mut self) {
        let raft = &mut self.node.raft;
        raft.set_randomized_election_timeout(self.timeout_ticks);
        self.node.tick();
        self.settle();
    }

    pub fn handle_message(&mut self, index: usize, payload: &[u8]) -> Result<(), Spent> {
        let id = id_of(index);
        let voter = self.member(id).is_some_and(|member| member.voter);
        let Some(message) = raft_input::parse(payload, Sender { id, voter }, self.node.raft.id)
        else {
            return Ok(());
        };
        let overgrown = self.node.raft.raft_log.last_index() > 2 * MAX_LOG_ENTRIES;
        if overgrown || self.shows_lost_entries(&message) {
            return Err(Spent);
        }
        // raft-rs refuses only messages that it has no use for.
        self.node.step(message).ok();
        self.settle();
        Ok(())
    }

    /// Whether a message could not have been sent unless some member had lost its disk.
    fn shows_lost_entries(&self, message: &Message) -> bool {
        let log = &self.node.raft.raft_log;
        let contradicts =
            |(index, term): (u64, u64)| index <= log.committed && !log.match_term(index, term);
        let entries = message
            .entries
            .iter()
            .map(|entry| (entry.index, entry.term));
        message.term >= self.term()
            && match message.msg_type {
                MessageType::MsgHeartbeat => message.commit > log.last_index(),
                MessageType::MsgAppendResponse => self.leads() && message.index > log.last_index(),
                MessageType::MsgAppend => {
                    entries
                        .chain([(message.index, message.log_term)])
                        .any(contradicts)
                        || message.entries.iter().any(|entry| self.has_rival(entry))
                }
                _ => false,
            }
    }

    /// A member that has forgotten its vote lets a term have two leaders, and Raft would take their
    /// entries at one index for the same.
    fn has_rival(&self, entry: &Entry) -> bool {
        let log = &self.node.raft.raft_log;
        (log.first_index()..=log.last_index()).contains(&entry.index)
            && log.match_term(entry.index, entry.term)
            && (log.entries(entry.index, None, GetEntriesContext::empty(false)))
                .is_ok_and(|own| own.first().is_some_and(|own| own.data != entry.data))
    }

    /// Stands for election now, if this hub votes.
    pub fn campaign(&mut self) {
        if self.node.raft.promotable() && self.node.campaign().is_ok() {
            self.settle();
        }
    }

    pub fn hand_over(&mut self, index: usize) {
        self.node.transfer_leader(id_of(index));
        self.settle();
    }

    /// Proposes a verdict, unless it is the committed one or an earlier proposal is still open.
    pub fn propose_dead(&mut self, dead: &[NodeName]) -> Result<(), Spent> {
        let log = &self.node.raft.raft_log;
        if log.last_index() >= MAX_LOG_ENTRIES {
            return Err(Spent);
        }
        if Some(dead) != self.dead() && log.committed == log.last_index() {
            let members = self.roster.members().iter();
            let flags = members.map(|member| u8::from(dead.contains(&member.name)));
            // Refused during a hand-over; the next leader proposes its own.
            self.node.propose(Vec::new(), flags.collect()).ok();
            self.settle();
        }
        Ok(())
    }

    /// Whether [`Self::state`] has changed, since the last call, in a way that must reach the disk.
    pub fn take_unsaved(&mut self) -> bool {
        std::mem::take(&mut self.unsaved)
    }

    pub fn state(&self) -> RaftState {
        let raft = &self.node.raft;
        let entries = raft
            .raft_log
            .entries(1, None, GetEntriesContext::empty(false));
        let entries = entries.unwrap_or_default().into_iter();
        RaftState {
            round: self.round,
            term: raft.term,
            vote: raft.vote,
            commit: raft.raft_log.committed,
            log: entries.map(|e| (e.term, e.data.to_vec())).collect(),
        }
    }

    pub fn take_messages(&mut self) -> impl Iterator<Item = (NodeName, RaftMessage)> {
        let messages = std::mem::take(&mut self.outbox).into_iter();
        messages.filter_map(|message| {
            let to = self.member(message.to)?.name.clone();
            let (group, payload) = (self.group(), message.write_to_bytes().ok()?);
            Some((to, RaftMessage { group, payload }))
        })
    }

    fn member(&self, id: u64) -> Option<&Member> {
        let index = usize::try_from(id.checked_sub(1)?).ok()?;
        self.roster.members().get(index)
    }

    fn settle(&mut self) {
        while self.node.has_ready() {
            let mut ready = self.node.ready();
            self.unsaved |= ready.must_sync();
            self.outbox.append(&mut ready.take_messages());
            self.outbox.append(&mut ready.take_persisted_messages());
            // Appending to memory has no error to return.
            self.node.store().wl().append(ready.entries()).ok();
            self.apply(&ready.take_committed_entries());
            let mut rest = self.node.advance(ready);
            self.outbox.append(&mut rest.take_messages());
            self.apply(&rest.take_committed_entries());
            self.node.advance_apply();
        }
    }

    /// An entry has one byte for each member, 1 if it is dead. A new leader's entry is empty.
    fn apply(&mut self, entries: &[Entry]) {
        if let Some(entry) = entries.iter().rfind(|entry| !entry.data.is_empty()) {
            let flagged = self.roster.members().iter().zip(entry.data.iter());
            let dead = flagged.filter(|(_, flag)| **flag == 1);
            self.dead = Some(dead.map(|(member, _)| member.name.clone()).collect());
        }
    }
}

fn id_of(index: usize) -> u64 {
    index as u64 + 1
}

fn restore(roster: &Roster, state: &RaftState) -> raft::Result<MemStorage> {
    let ids = |voter: bool| {
        let indices = roster.members().iter().enumerate();
        indices.filter_map(move |(index, member)| (member.voter == voter).then_some(id_of(index)))
    };
    let storage = MemStorage::new_with_conf_state(ConfState::from((ids(true), ids(false))));
    let entries: Vec<Entry> = (1..)
        .zip(&state.log)
        .map(|(index, (term, data))| Entry {
            index,
            term: *term,
            data: data.clone().into(),
            ..Entry::default()
        })
        .collect();
    storage.wl().append(&entries)?;
    storage.wl().set_hardstate(HardState {
        term: state.term,
        vote: state.vote,
        commit: state.commit.min(entries.len() as u64),
        ..HardState::default()
    });
    Ok(storage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_verdict_under_the_same_index_and_term_ends_the_round() {
        let member = |name: &str| Member {
            name: name.into(),
            addresses: Vec::new(),
            voter: true,
        };
        let roster =
            Arc::new(Roster::new("site".into(), 1, vec![member("a"), member("b")]).unwrap());
        let state = RaftState {
            term: 4,
            commit: 1,
            log: vec![(4, vec![0, 1])],
            ..RaftState::default()
        };
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        for (verdict, is_spent) in [([0, 1], false), ([0, 0], true)] {
            let entry = Entry {
                index: 1,
                term: 4,
                data: verdict.to_vec().into(),
                ..Entry::default()
            };
            let append = Message {
                msg_type: MessageType::MsgAppend,
                from: 2,
                to: 1,
                term: 4,
                entries: vec![entry].into(),
                ..Message::default()
            };
            let mut election = Election::new(roster.clone(), 0, &state, &logger).unwrap();
            let outcome = election.handle_message(1, &append.write_to_bytes().unwrap());
            assert_eq!(outcome.is_err(), is_spent, "{verdict:?}");
        }
    }
}
