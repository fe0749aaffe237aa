//! Whom a hub calls, and what it makes of calls and answers.

use std::collections::VecDeque;
use std::time::Duration;

use super::{HubState, Membership};
use crate::Moment;
use crate::hearing::{Heard, Hearing};
use crate::pool::roll::Peer;
use crate::pool::rota::{self, Purpose, fan_out};
use crate::pool::{Answer, Call, NodeName, Output};

const LEADER_PERIOD: Duration = Duration::from_secs(1);
const STAND_IN_PERIOD: Duration = Duration::from_secs(2);
/// Longer than an election, so that a mere change of leader sets off no calls between all members.
const ASSURANCE_LIFETIME: Duration = Duration::from_millis(2600);

impl Membership {
    pub(super) fn hail(&mut self, now: Moment) {
        let (at, last) = self.last_hail;
        if now.since(at) < LEADER_PERIOD {
            return;
        }
        let mut in_turn = (1..=self.peers.len()).map(|step| (last + step) % self.peers.len());
        if let Some(index) = in_turn.find(|index| *index != self.own) {
            self.last_hail = (now, index);
            self.peers[index].call_soon();
        }
    }

    /// Makes the calls that are due.
    pub fn call_roll(
        &mut self,
        now: Moment,
        state: HubState,
        nonces: &mut fastrand::Rng,
        outputs: &mut VecDeque<Output>,
    ) {
        let leads = self.election.leads() || self.caretaker_since.is_some();
        let period = if leads {
            LEADER_PERIOD
        } else {
            STAND_IN_PERIOD
        };
        let duty = self.duty(now, state, leads);
        // From the next member on, so that hubs that start together do not all call the same one.
        let in_turn = (1..self.peers.len()).map(|step| (self.own + step) % self.peers.len());
        let (mut due, free): (Vec<_>, Vec<_>) =
            in_turn.partition(|index| duty[*index] || self.peers[*index].is_urgent());
        due.retain(|index| self.peers[*index].call_is_due(now, period));
        for index in &due {
            self.peers[*index].look_after(now, state.interval);
        }
        let purpose = (self.surveying_since.map(|_| Purpose::Survey))
            .or(state.can_delegate.then_some(Purpose::Hearing));
        if let Some(purpose) = purpose {
            due.extend((self.rounds).poll(now, purpose, &self.peers, free.into_iter()));
        }
        let assured_except = (leads && state.can_delegate && !due.is_empty()).then(|| {
            let neglected = self
                .others()
                .filter(|(.., peer)| !peer.is_looked_after(now));
            // A hub cannot delegate for itself, and its kubelet may fail where it gets through.
            let itself = self
                .roster
                .members()
                .get(self.own)
                .filter(|_| state.wants_delegate);
            let names = neglected
                .map(|(_, name, _)| name)
                .chain(itself.map(|member| &member.name));
            names.cloned().collect()
        });
        for index in due {
            let peer = &mut self.peers[index];
            let call = Call {
                nonce: nonces.u64(..),
                assured_except: assured_except.clone(),
                roster: peer.needs_roster.then(|| self.roster.clone()),
                renewed_serial: peer.renewed_serial,
            };
            peer.handle_call_sent(now, call.nonce);
            let to = self.roster.members()[index].name.clone();
            outputs.push_back(Output::Call(to, call));
        }
    }

    /// For each member, whether the hub must keep calling it.
    fn duty(&self, now: Moment, state: HubState, leads: bool) -> Vec<bool> {
        let (size, surveys) = (self.peers.len(), self.surveying_since.is_some());
        if self.election.leads() || (leads && state.can_delegate) || (surveys && self.is_small()) {
            return vec![true; size];
        }
        let mut duty = vec![false; size];
        if state.can_delegate {
            let neglected = self
                .others()
                .filter(|(_, name, _)| !self.is_assured(now, name));
            let mut indices = Vec::from_iter(neglected.map(|(index, ..)| index));
            if indices.len() > fan_out(size) {
                indices = rota::charges(now, self.own, &self.peers);
            }
            indices.into_iter().for_each(|index| duty[index] = true);
        }
        duty
    }

    /// `interval` is how often the hub's kubelet renews.
    pub fn hearing(&self, now: Moment, interval: Duration) -> Hearing {
        let indices = self.roster.members().iter().zip(&self.peers).enumerate();
        Hearing::new(indices.map(|(index, (member, peer))| {
            let is_watched = self.is_small()
                || index == self.own
                || peer.contact.is_watched(now)
                || self.is_assured(now, &member.name);
            let mark = is_watched.then(|| peer.contact.heard(now, interval));
            (member.name.as_str(), mark.unwrap_or(Heard::LeftToOthers))
        }))
    }

    pub fn poll_knocks(&mut self, now: Moment) -> Vec<NodeName> {
        let indices = self.roster.members().iter().zip(&mut self.peers);
        let due = indices.filter_map(|(member, peer)| {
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
}
