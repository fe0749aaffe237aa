//! A hub's part in one pool: whom it calls, whom it delegates for, and how it leads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::election::{Election, Spent};
use super::roll::{FIRST_CONTACT, Peer};
use super::rota::{self, Purpose, Rounds, fan_out};
use super::{Answer, Call, NodeName, Output, RaftMessage, RaftState, Roster, Saved};
use crate::Moment;
use crate::hearing::{Heard, Hearing};

const LEADER_PERIOD: Duration = Duration::from_secs(1);
const STAND_IN_PERIOD: Duration = Duration::from_secs(2);
/// Longer than an election, so that a mere change of leader sets off no calls between all members.
const ASSURANCE_LIFETIME: Duration = Duration::from_millis(2600);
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
pub(super) struct Standing {
    pub cut_off: bool,
    pub can_delegate: bool,
    pub wants_delegate: bool,
    /// `None` while it is too early to say.
    pub kubelet_dead: Option<bool>,
    /// How often its kubelet renews.
    pub interval: Duration,
}

pub(super) struct Seat {
    pub roster: Arc<Roster>,
    own: usize,
    pub election: Election,
    /// In the roster's order. The hub's own entry is never called.
    peers: Vec<Peer>,
    rounds: Rounds,
    /// Since when the hub has called every member, to know who is dead.
    surveying_since: Option<Moment>,
    last_survey: Option<Moment>,
    /// The leader's seat, and since when it has led.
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

impl Seat {
    /// `None` if `name` is not on the roster.
    pub fn new(
        now: Moment,
        name: &NodeName,
        roster: Arc<Roster>,
        state: &RaftState,
        logger: slog::Logger,
    ) -> Option<Self> {
        let own = roster.seat(name)?;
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

    /// Carries over what still holds from the seat that a new roster has replaced.
    pub fn succeed(&mut self, now: Moment, previous: Option<Self>) {
        self.unsaved = true;
        for peer in &mut self.peers {
            peer.newcomer_since = Some(now);
        }
        let Some(previous) = previous.filter(|old| old.roster.pool() == self.roster.pool()) else {
            return;
        };
        for (member, peer) in previous.roster.members().iter().zip(previous.peers) {
            if let Some(seat) = self.roster.seat(&member.name) {
                self.peers[seat] = peer;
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
        let seat = self.roster.seat(name).filter(|seat| *seat != self.own)?;
        self.peers.get_mut(seat)
    }

    /// The other members, each with its seat and name.
    pub fn others(&self) -> impl Iterator<Item = (usize, &NodeName, &Peer)> {
        let seats = self.roster.members().iter().zip(&self.peers).enumerate();
        let others = seats.filter(|(seat, _)| *seat != self.own);
        others.map(|(seat, (member, peer))| (seat, &member.name, peer))
    }

    pub fn handle_tick(&mut self, now: Moment, standing: Standing) {
        self.election.handle_tick();
        if standing.kubelet_dead == Some(false) {
            self.peers[self.own].newcomer_since = None;
        }
        let (leads, led) = (self.election.leads(), self.election.leader().is_some());
        let leader = (self.election.leader()).and_then(|name| self.roster.seat(name));
        let same = self.reign.filter(|(seat, _)| Some(*seat) == leader);
        self.reign = same.or(leader.map(|seat| (seat, now)));
        (self.caretaker_since).take_if(|since| led || now.since(*since) >= CARETAKER_FOR);
        // A cut-off hub routes by who is dead, so on the small side of a split it finds out itself.
        let surveys = leads || (standing.cut_off && (!led || self.doubts_leader(now)));
        self.surveying_since = surveys.then(|| self.surveying_since.unwrap_or(now));
        if let Some(since) = self.surveying_since {
            self.dead = self.found_dead(now, since, standing);
            self.last_survey = Some(now);
        } else if let Some(agreed) = self.election.dead().filter(|_| led) {
            let unproven = self
                .last_survey
                .is_some_and(|at| now.since(at) < NEW_LEADER_LEARNS && self.is_leader_new(now));
            self.dead.retain(|name| unproven && !agreed.contains(name));
            self.dead.extend_from_slice(agreed);
            self.dead.sort();
        }
        if leads && self.lead(now, standing).is_err() {
            self.start_next_round();
        }
        if standing.wants_delegate && now.since(self.last_called) >= FORGOTTEN_AFTER {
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

    fn lead(&mut self, now: Moment, standing: Standing) -> Result<(), Spent> {
        if let Some((_, since)) = self.reign.filter(|_| !standing.can_delegate) {
            let fit = |(seat, _, peer): &(usize, &NodeName, &Peer)| {
                self.roster.members().get(*seat).is_some_and(|m| m.voter)
                    && peer.can_take_over(now, self.roster.epoch(), since)
            };
            let successor = self.others().find(fit).map(|(seat, ..)| seat);
            if let Some(seat) = successor {
                self.election.hand_over(seat);
            }
        }
        self.election.propose_dead(&self.dead)
    }

    fn found_dead(&self, now: Moment, calling_since: Moment, standing: Standing) -> Vec<NodeName> {
        let seats = self.roster.members().iter().zip(&self.peers).enumerate();
        let dead = seats.filter(|(seat, (member, peer))| {
            let is_new = |since: Moment| now.since(since) < FIRST_CONTACT;
            let found = match *seat == self.own {
                true => {
                    (standing.kubelet_dead).filter(|_| !peer.newcomer_since.is_some_and(is_new))
                }
                false => peer.is_dead(now, calling_since),
            };
            found.unwrap_or_else(|| self.dead.contains(&member.name))
        });
        dead.map(|(_, (member, _))| member.name.clone()).collect()
    }

    fn hail(&mut self, now: Moment) {
        let (at, last) = self.last_hail;
        if now.since(at) < LEADER_PERIOD {
            return;
        }
        let mut in_turn = (1..=self.peers.len()).map(|step| (last + step) % self.peers.len());
        if let Some(seat) = in_turn.find(|seat| *seat != self.own) {
            self.last_hail = (now, seat);
            self.peers[seat].call_soon();
        }
    }

    /// Makes the calls that are due.
    pub fn call_roll(
        &mut self,
        now: Moment,
        standing: Standing,
        nonces: &mut fastrand::Rng,
        outputs: &mut VecDeque<Output>,
    ) {
        let leads = self.election.leads() || self.caretaker_since.is_some();
        let period = if leads {
            LEADER_PERIOD
        } else {
            STAND_IN_PERIOD
        };
        let duty = self.duty(now, standing, leads);
        // From the next seat on, so that hubs that start together do not all call the same one.
        let in_turn = (1..self.peers.len()).map(|step| (self.own + step) % self.peers.len());
        let (mut due, free): (Vec<_>, Vec<_>) =
            in_turn.partition(|seat| duty[*seat] || self.peers[*seat].is_urgent());
        due.retain(|seat| self.peers[*seat].call_is_due(now, period));
        for seat in &due {
            self.peers[*seat].look_after(now, standing.interval);
        }
        let purpose = (self.surveying_since.map(|_| Purpose::Survey))
            .or(standing.can_delegate.then_some(Purpose::Hearing));
        if let Some(purpose) = purpose {
            due.extend((self.rounds).poll(now, purpose, &self.peers, free.into_iter()));
        }
        let assured_except = (leads && standing.can_delegate && !due.is_empty()).then(|| {
            let neglected = self
                .others()
                .filter(|(.., peer)| !peer.is_looked_after(now));
            // A hub cannot delegate for itself, and its kubelet may fail where it gets through.
            let itself = self
                .roster
                .members()
                .get(self.own)
                .filter(|_| standing.wants_delegate);
            let names = neglected
                .map(|(_, name, _)| name)
                .chain(itself.map(|member| &member.name));
            names.cloned().collect()
        });
        for seat in due {
            let peer = &mut self.peers[seat];
            let call = Call {
                nonce: nonces.u64(..),
                assured_except: assured_except.clone(),
                roster: peer.needs_roster.then(|| self.roster.clone()),
                renewed_serial: peer.renewed_serial,
            };
            peer.handle_call_sent(now, call.nonce);
            let to = self.roster.members()[seat].name.clone();
            outputs.push_back(Output::Call(to, call));
        }
    }

    /// For each seat, whether the hub must keep calling it.
    fn duty(&self, now: Moment, standing: Standing, leads: bool) -> Vec<bool> {
        let (size, surveys) = (self.peers.len(), self.surveying_since.is_some());
        if self.election.leads() || (leads && standing.can_delegate) || (surveys && self.is_small())
        {
            return vec![true; size];
        }
        let mut duty = vec![false; size];
        if standing.can_delegate {
            let neglected = self
                .others()
                .filter(|(_, name, _)| !self.is_assured(now, name));
            let mut seats = Vec::from_iter(neglected.map(|(seat, ..)| seat));
            if seats.len() > fan_out(size) {
                seats = rota::charges(now, self.own, &self.peers);
            }
            seats.into_iter().for_each(|seat| duty[seat] = true);
        }
        duty
    }

    /// Whether a hub may call all its peers at once.
    fn is_small(&self) -> bool {
        self.peers.len() <= fan_out(self.peers.len()) + 1
    }

    /// `interval` is how often the hub's kubelet renews.
    pub fn hearing(&self, now: Moment, interval: Duration) -> Hearing {
        let seats = self.roster.members().iter().zip(&self.peers).enumerate();
        Hearing::new(seats.map(|(seat, (member, peer))| {
            let is_watched = self.is_small()
                || seat == self.own
                || peer.contact.is_watched(now)
                || self.is_assured(now, &member.name);
            let mark = is_watched.then(|| peer.contact.heard(now, interval));
            (member.name.as_str(), mark.unwrap_or(Heard::LeftToOthers))
        }))
    }

    pub fn poll_knocks(&mut self, now: Moment) -> Vec<NodeName> {
        let seats = self.roster.members().iter().zip(&mut self.peers);
        let due = seats.filter_map(|(member, peer)| {
            (peer.reprieve.as_mut()?.poll_knock(now)).then(|| member.name.clone())
        });
        due.collect()
    }

    /// Whether another hub leads, and has just said that it looks after this member.
    pub fn leaves_to_leader(&self, now: Moment, name: &NodeName) -> bool {
        !self.election.leads() && self.is_assured(now, name)
    }

    fn is_assured(&self, now: Moment, name: &NodeName) -> bool {
        self.assurance.as_ref().is_some_and(|(at, except)| {
            now.since(*at) < ASSURANCE_LIFETIME && !except.contains(name)
        })
    }

    pub fn handle_call(&mut self, now: Moment, assured_except: Option<Vec<NodeName>>) {
        self.last_called = now;
        if let Some(except) = assured_except {
            // The leader hears these, so this hub's own knocks may have met only a split LAN.
            for (member, peer) in self.roster.members().iter().zip(&mut self.peers) {
                (peer.reprieve).take_if(|it| it.has_lapsed(now) && !except.contains(&member.name));
            }
            self.assurance = Some((now, except));
        }
    }

    /// Takes an answer, and gives back the peer if it was one to the open call.
    pub fn handle_answer(
        &mut self,
        now: Moment,
        from: &NodeName,
        answer: Answer,
    ) -> Option<&mut Peer> {
        let behind = answer.epoch < self.roster.epoch();
        let peer = self.peer(from)?;
        if !peer.handle_answer(now, answer) {
            return None;
        }
        if behind && !peer.needs_roster {
            peer.call_soon();
        }
        peer.needs_roster = behind;
        Some(peer)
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
        if let Some(seat) = self.roster.seat(from)
            && self
                .election
                .handle_message(seat, &message.payload)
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
    pub fn flush(&mut self, outputs: &mut VecDeque<Output>) {
        if self.election.take_unsaved() | std::mem::take(&mut self.unsaved) {
            outputs.push_back(Output::Save(Some(Saved {
                roster: self.roster.clone(),
                raft: self.election.state(),
            })));
        }
        let messages = self.election.take_messages();
        outputs.extend(messages.map(|(to, message)| Output::Raft(to, message)));
    }
}
