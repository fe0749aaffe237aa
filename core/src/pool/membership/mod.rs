//! A hub's part in one pool: how it leads or follows, and whom it takes for dead.

mod calling;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::election::{Election, Spent};
use super::roll::{FIRST_CONTACT, Peer};
use super::rota::{Rounds, fan_out};
use super::{Group, NodeName, Output, RaftMessage, RaftState, Roster, Saved};
use crate::Moment;

/// A hub that needs a delegate and has had no call for this long calls out itself, which tells
/// its peers of an address that has changed since the roster was made.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3);
/// A new roster ends the leader's term. It goes on calling for up to this long, until the new group
/// has a leader. Else a site that gains node after node would have all members call each other.
const CARETAKER_FOR: Duration = Duration::from_secs(10);

/// A new leader needs this long to find a member dead. Until then a hub keeps its own findings.
const NEW_LEADER_LEARNS: Duration = Duration::from_secs(6);
/// A leader that has missed a heartbeat may be dead, and have taken its findings with it.
const LEADER_IS_LATE: Duration = Duration::from_millis(700);

/// What the hub as a whole can do and needs, at one tick.
#[derive(Clone, Copy, Debug)]
pub(super) struct HubState {
    /// It acts on who is dead, and so cannot wait for a leader to say.
    pub is_watchful: bool,
    pub can_delegate: bool,
    pub wants_delegate: bool,
    /// `None` while it is too early to say.
    pub kubelet_dead: Option<bool>,
    /// How often its kubelet renews.
    pub interval: Duration,
}

pub(super) struct Membership {
    pub roster: Arc<Roster>,
    own: usize,
    pub election: Election,
    /// In the roster's order. The hub's own entry is never called.
    peers: Vec<Peer>,
    rounds: Rounds,
    /// Since when the hub has called every member, to know who is dead.
    surveying_since: Option<Moment>,
    last_survey: Option<Moment>,
    /// The leader's index, and since when it has led.
    reign: Option<(usize, Moment)>,
    leader_heard: Moment,
    /// When a new roster ended this hub's lead, if nobody has led since.
    caretaker_since: Option<Moment>,
    /// The pool's verdict, or with no leader in reach the hub's own.
    pub dead: Vec<NodeName>,
    /// When a leader last vouched for the pool, and for whom it did not.
    assurance: Option<(Moment, Vec<NodeName>)>,
    last_called: Moment,
    /// When the hub last called out for being forgotten, and whom.
    last_hail: (Moment, usize),
    unsaved: bool,
    logger: slog::Logger,
}

impl Membership {
    /// `None` if `name` is not on the roster.
    pub fn new(
        now: Moment,
        name: &NodeName,
        roster: Arc<Roster>,
        state: &RaftState,
        logger: slog::Logger,
    ) -> Option<Self> {
        let own = roster.index_of(name)?;
        let election = Election::new(roster.clone(), own, state, &logger)
            .inspect_err(|error| slog::error!(logger, "cannot start Raft: {error}"))
            .ok()?;
        Some(Self {
            peers: roster.members().iter().map(|_| Peer::default()).collect(),
            rounds: Rounds::default(),
            roster,
            own,
            election,
            surveying_since: None,
            last_survey: None,
            reign: None,
            leader_heard: now,
            caretaker_since: None,
            dead: Vec::new(),
            assurance: None,
            last_called: now,
            last_hail: (now, own),
            unsaved: false,
            logger,
        })
    }

    /// Carries over what still holds from the membership that a new roster has replaced.
    pub fn succeed(&mut self, now: Moment, previous: Option<Self>) {
        self.unsaved = true;
        for peer in &mut self.peers {
            peer.newcomer_since = Some(now);
        }
        let Some(previous) = previous.filter(|old| old.roster.pool() == self.roster.pool()) else {
            return;
        };
        for (member, peer) in previous.roster.members().iter().zip(previous.peers) {
            if let Some(index) = self.roster.index_of(&member.name) {
                self.peers[index] = peer;
            }
        }
        self.rounds = previous.rounds;
        self.surveying_since = previous.surveying_since;
        self.last_survey = previous.last_survey;
        self.dead = previous.dead;
        self.dead.retain(|name| self.roster.member(name).is_some());
        self.assurance = previous.assurance;
        self.last_called = previous.last_called;
        if previous.election.leads() || previous.caretaker_since.is_some() {
            self.caretaker_since = Some(now);
            self.election.campaign();
        }
    }

    pub fn peer(&mut self, name: &NodeName) -> Option<&mut Peer> {
        let index = self
            .roster
            .index_of(name)
            .filter(|index| *index != self.own)?;
        self.peers.get_mut(index)
    }

    /// The other members, each with its index and name.
    pub fn others(&self) -> impl Iterator<Item = (usize, &NodeName, &Peer)> {
        let indices = self.roster.members().iter().zip(&self.peers).enumerate();
        let others = indices.filter(|(index, _)| *index != self.own);
        others.map(|(index, (member, peer))| (index, &member.name, peer))
    }

    pub fn handle_tick(&mut self, now: Moment, state: HubState) {
        self.election.handle_tick();
        if state.kubelet_dead == Some(false) {
            self.peers[self.own].newcomer_since = None;
        }
        let (leads, led) = (self.election.leads(), self.election.leader().is_some());
        let leader = (self.election.leader()).and_then(|name| self.roster.index_of(name));
        let same = self.reign.filter(|(index, _)| Some(*index) == leader);
        self.reign = same.or(leader.map(|index| (index, now)));
        (self.caretaker_since).take_if(|since| led || now.since(*since) >= CARETAKER_FOR);
        let surveys = leads || (state.is_watchful && (!led || self.doubts_leader(now)));
        self.surveying_since = surveys.then(|| self.surveying_since.unwrap_or(now));
        if let Some(since) = self.surveying_since {
            self.dead = self.found_dead(now, since, state);
            self.last_survey = Some(now);
        } else if let Some(agreed) = self.election.dead().filter(|_| led) {
            let unproven = self
                .last_survey
                .is_some_and(|at| now.since(at) < NEW_LEADER_LEARNS && self.is_leader_new(now));
            self.dead.retain(|name| unproven && !agreed.contains(name));
            self.dead.extend_from_slice(agreed);
            self.dead.sort();
        }
        if leads && self.lead(now, state).is_err() {
            self.start_next_round();
        }
        if state.wants_delegate && now.since(self.last_called) >= FORGOTTEN_AFTER {
            self.hail(now);
        }
    }

    /// Whether the leader is late or new, so that a death could go unreported. Leaders may follow
    /// each other faster than any of them finds it. In a large pool, learners wait all the same.
    fn doubts_leader(&self, now: Moment) -> bool {
        let is_steady = !self.is_leader_new(now) && now.since(self.leader_heard) < LEADER_IS_LATE;
        let is_voter = (self.roster.members().get(self.own)).is_some_and(|own| own.voter);
        !is_steady && (is_voter || self.is_small())
    }

    fn is_leader_new(&self, now: Moment) -> bool {
        (self.reign).is_none_or(|(_, since)| now.since(since) < NEW_LEADER_LEARNS)
    }

    fn lead(&mut self, now: Moment, state: HubState) -> Result<(), Spent> {
        if let Some((_, since)) = self.reign.filter(|_| !state.can_delegate) {
            let fit = |(index, _, peer): &(usize, &NodeName, &Peer)| {
                self.roster.members().get(*index).is_some_and(|m| m.voter)
                    && peer.can_take_over(now, self.roster.epoch(), since)
            };
            let successor = self.others().find(fit).map(|(index, ..)| index);
            if let Some(index) = successor {
                self.election.hand_over(index);
            }
        }
        self.election.propose_dead(&self.dead)
    }

    fn found_dead(&self, now: Moment, calling_since: Moment, state: HubState) -> Vec<NodeName> {
        let indices = self.roster.members().iter().zip(&self.peers).enumerate();
        let dead = indices.filter(|(index, (member, peer))| {
            let is_new = |since: Moment| now.since(since) < FIRST_CONTACT;
            let found = match *index == self.own {
                true => (state.kubelet_dead).filter(|_| !peer.newcomer_since.is_some_and(is_new)),
                false => peer.is_dead(now, calling_since),
            };
            found.unwrap_or_else(|| self.dead.contains(&member.name))
        });
        dead.map(|(_, (member, _))| member.name.clone()).collect()
    }

    /// Whether a hub may call all its peers at once.
    fn is_small(&self) -> bool {
        self.peers.len() <= fan_out(self.peers.len()) + 1
    }

    pub fn handle_raft(
        &mut self,
        now: Moment,
        from: &NodeName,
        message: &RaftMessage,
        outputs: &mut VecDeque<Output>,
    ) {
        let (ours, theirs) = (self.election.group(), message.group);
        if theirs.epoch < ours.epoch {
            if let Some(peer) = self.peer(from).filter(|peer| !peer.needs_roster) {
                peer.needs_roster = true;
                peer.call_soon();
            }
            return;
        }
        if theirs.epoch > ours.epoch || theirs.round < ours.round {
            // Told of our group, the sender brings its roster or joins our round.
            if !message.payload.is_empty() {
                let notice = RaftMessage {
                    group: ours,
                    payload: Vec::new(),
                };
                outputs.push_back(Output::Raft(from.clone(), notice));
            }
            return;
        }
        if theirs.round > ours.round {
            self.start_round(theirs.round);
        }
        if let Some(index) = self.roster.index_of(from)
            && self
                .election
                .handle_message(index, &message.payload)
                .is_err()
        {
            self.start_next_round();
        }
        if self.election.leader() == Some(from) {
            self.leader_heard = now;
        }
    }

    fn start_next_round(&mut self) {
        self.start_round(self.election.group().round.saturating_add(1));
    }

    fn start_round(&mut self, round: u64) {
        let state = RaftState::of_round(round);
        match Election::new(self.roster.clone(), self.own, &state, &self.logger) {
            Ok(fresh) => {
                self.unsaved = true;
                if std::mem::replace(&mut self.election, fresh).leads() {
                    self.election.campaign();
                }
            }
            Err(error) => slog::error!(self.logger, "cannot restart Raft: {error}"),
        }
    }

    /// Hands on what Raft has to store and to send, in that order.
    pub fn flush(&mut self, left: Option<Group>, outputs: &mut VecDeque<Output>) {
        if self.election.take_unsaved() | std::mem::take(&mut self.unsaved) {
            outputs.push_back(Output::Save(Some(Saved {
                roster: Some(self.roster.clone()),
                raft: self.election.state(),
                left,
            })));
        }
        let messages = self.election.take_messages();
        outputs.extend(messages.map(|(to, message)| Output::Raft(to, message)));
    }
}
