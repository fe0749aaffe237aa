//! One hub's side of the pool, as a state machine.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::kubelet::Kubelet;
use super::membership::{HubState, Membership};
use super::{
    Answer, Attempt, Call, Delegation, Group, NodeName, RaftMessage, RaftState, Refusal, Roster,
};
use crate::Moment;
use crate::hearing::{Heard, Hearing};

/// How often [`PoolHub::handle_tick`] must be called.
pub const TICK: Duration = Duration::from_millis(200);
/// How long a connected hub may take to check its roster with the cloud before it abstains.
const ROSTER_GRACE: Duration = Duration::from_secs(3);

/// A hub that starts, thaws or reconnects needs this long to call each peer, twice if need be.
const CATCHING_UP: Duration = Duration::from_secs(4);
/// With ticks further apart than this the hub was paused. A [`Testimony`] is good for no longer.
pub const PAUSE: Duration = Duration::from_secs(2);

/// What a hub keeps on disk, so that its pool starts again with no cloud.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// `None` once the node has left its pool.
    pub(super) roster: Option<Arc<Roster>>,
    pub(super) raft: RaftState,
    /// The highest epoch and the highest round of the groups that the hub has left.
    #[serde(default)]
    pub(super) left: Option<Group>,
}

/// What the hub can do at the API server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// The uplink is not known to be down.
    pub uplink: bool,
    /// The hub has a certificate that the API server has not refused.
    pub identity: bool,
    /// The last [`PoolHub::handle_roster`] is what the cloud says now.
    pub roster_current: bool,
}

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Store this before sending any later [`Output::Raft`].
    Save(Option<Saved>),
    /// Send a Raft message. It may be lost.
    Raft(NodeName, RaftMessage),
    /// Call a peer, and hand in its reply if one comes.
    Call(NodeName, Call),
    /// Renew a lease, and always call [`PoolHub::handle_renewal_ended`] afterwards.
    Renew(Delegation),
}

/// Why a hub's own renewals are no evidence against its silent peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abstention {
    /// It could neither call them nor renew their leases.
    NoIdentity,
    /// It may not know of them.
    NoRoster,
    /// It has only just started, thawed or reconnected, and may not have heard them yet.
    CatchingUp,
}

/// What a hub adds to its node's own renewals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Testimony {
    /// Set if the renewal is no evidence at all.
    pub abstention: Option<Abstention>,
    /// Peers that are alive although the hub has not got their leases renewed.
    pub alive: Vec<NodeName>,
}

/// One hub's side of the pool.
///
/// Call [`Self::handle_tick`] every [`TICK`], and the other `handle_*` methods as things happen.
/// After any of them, call [`Self::poll_output`] until it returns `None`.
pub struct PoolHub {
    name: NodeName,
    access: Access,
    roster_doubted_since: Option<Moment>,
    /// The first and the latest of an unbroken run of ticks at which the hub could delegate.
    attentive: Option<(Moment, Moment)>,
    kubelet: Kubelet,
    membership: Option<Membership>,
    left: Option<Group>,
    has_spares: bool,
    allowance: Allowance,
    outputs: VecDeque<Output>,
    nonces: fastrand::Rng,
    logger: slog::Logger,
}

impl PoolHub {
    /// Starts from what the last run saved. `seed` must differ from run to run.
    pub fn new(
        now: Moment,
        name: NodeName,
        saved: Option<Saved>,
        seed: u64,
        logger: slog::Logger,
    ) -> Self {
        let mut nonces = fastrand::Rng::with_seed(seed);
        Self {
            left: saved.as_ref().and_then(|saved| saved.left),
            membership: saved.and_then(|saved| {
                Membership::new(now, &name, saved.roster?, &saved.raft, logger.clone())
            }),
            name,
            has_spares: false,
            allowance: Allowance::default(),
            access: Access::default(),
            roster_doubted_since: None,
            attentive: None,
            kubelet: Kubelet::new(now, nonces.u64(1 << 32..1 << 62)),
            outputs: VecDeque::new(),
            nonces,
            logger,
        }
    }

    /// Time has passed.
    pub fn handle_tick(&mut self, now: Moment) {
        let since = self.attentive_since(now).unwrap_or(now);
        self.attentive = self.can_delegate().then_some((since, now));
        let state = HubState {
            is_watchful: !self.access.uplink || self.has_spares,
            can_delegate: self.can_delegate(),
            wants_delegate: self.kubelet.proof(now).is_some_and(|p| p.wants_delegate),
            kubelet_dead: self.kubelet.is_dead(now),
            interval: self.kubelet.interval(),
        };
        if let Some(membership) = &mut self.membership {
            membership.handle_tick(now, state);
            membership.call_roll(now, state, &mut self.nonces, &mut self.outputs);
        }
    }

    /// The kubelet is renewing its lease.
    pub fn handle_attempt(&mut self, attempt: Attempt) {
        self.kubelet.handle_attempt(attempt);
    }

    /// The hub's access to the API server has changed.
    pub fn handle_access(&mut self, now: Moment, access: Access) {
        let doubted = access.uplink && !access.roster_current;
        self.roster_doubted_since = doubted.then(|| self.roster_doubted_since.unwrap_or(now));
        self.access = access;
    }

    /// The node has spare pods, or has none. They must start whether the pool has a leader or not.
    pub fn handle_spares(&mut self, has_spares: bool) {
        self.has_spares = has_spares;
    }

    /// The cloud says which pool the node is in, if any.
    pub fn handle_roster(&mut self, now: Moment, roster: Option<Arc<Roster>>) {
        let roster = roster.filter(|roster| roster.member(&self.name).is_some());
        if roster.as_ref() == self.roster() {
            return;
        }
        let previous = self.membership.take();
        if let Some(group) = previous
            .as_ref()
            .map(|membership| membership.election.group())
        {
            let left = self.left.unwrap_or(group);
            self.left = Some(Group {
                epoch: left.epoch.max(group.epoch),
                round: left.round.max(group.round),
            });
        }
        self.membership = roster.and_then(|roster| {
            // A restored etcd brings back old epochs, whose votes the hub has forgotten.
            let been_there = self.left.filter(|left| roster.epoch() <= left.epoch);
            let round = been_there.map_or(0, |left| left.round.saturating_add(1));
            let fresh = RaftState::of_round(round);
            Membership::new(now, &self.name, roster, &fresh, self.logger.clone())
        });
        match &mut self.membership {
            Some(membership) => membership.succeed(now, previous),
            None => self.outputs.push_back(Output::Save(Some(Saved {
                roster: None,
                raft: RaftState::default(),
                left: self.left,
            }))),
        }
    }

    /// The hub `from` sent a Raft message.
    pub fn handle_raft(
        &mut self,
        now: Moment,
        from: &NodeName,
        message: &RaftMessage,
    ) -> Result<(), Refusal> {
        self.admit(now, from)?;
        if let Some(membership) = &mut self.membership {
            membership.handle_raft(now, from, message, &mut self.outputs);
        }
        Ok(())
    }

    /// The hub `from` asks for proof of life.
    pub fn handle_call(
        &mut self,
        now: Moment,
        from: &NodeName,
        call: Call,
    ) -> Result<Answer, Refusal> {
        self.admit(now, from)?;
        if let Some(roster) = call.roster.filter(|roster| self.takes_from_peer(roster)) {
            self.handle_roster(now, Some(roster));
        }
        if let Some(membership) = &mut self.membership {
            membership.handle_call(now, call.assured_except);
        }
        self.kubelet.handle_delegated(now, call.renewed_serial);
        Ok(Answer {
            nonce: call.nonce,
            can_delegate: self.can_delegate(),
            epoch: self.roster().map_or(0, |roster| roster.epoch()),
            proof: self.kubelet.proof(now),
            starting: self.kubelet.is_awaited(now),
        })
    }

    /// The hub `from` replied to the call with `nonce`.
    pub fn handle_reply(
        &mut self,
        now: Moment,
        from: &NodeName,
        nonce: u64,
        reply: Result<Answer, Refusal>,
    ) {
        let can_delegate = self.can_delegate();
        let Some(membership) = &mut self.membership else {
            return;
        };
        match reply {
            Ok(answer) => {
                let has_room = self.allowance.has_room() || membership.election.leads();
                let is_own_task =
                    can_delegate && has_room && !membership.leaves_to_leader(now, from);
                let peer = (membership.handle_answer(now, from, answer)).filter(|_| is_own_task);
                if let Some(renewal) = peer.and_then(|peer| peer.start_renewal(from)) {
                    self.allowance.handle_started();
                    self.outputs.push_back(Output::Renew(renewal));
                }
            }
            Err(refusal) => {
                if let Some(peer) = membership.peer(from) {
                    peer.handle_refusal(now, nonce, refusal);
                }
            }
        }
    }

    /// An [`Output::Renew`] has ended, with the write stored or not.
    pub fn handle_renewal_ended(&mut self, delegation: &Delegation, stored: bool) {
        self.allowance.handle_ended(stored);
        if let Some(peer) = self
            .membership
            .as_mut()
            .and_then(|membership| membership.peer(&delegation.node))
        {
            peer.handle_renewal_ended(delegation.proof.serial, stored);
        }
    }

    /// The peers that give no proof, and whose kubelets' own ports are to be tried now. Call it
    /// after each tick.
    pub fn poll_knocks(&mut self, now: Moment) -> Vec<NodeName> {
        (self.membership.as_mut()).map_or_else(Vec::new, |membership| membership.poll_knocks(now))
    }

    /// The kubelet of `node` has answered on its own port.
    pub fn handle_knock_answered(&mut self, now: Moment, node: &NodeName) {
        let peer = self
            .membership
            .as_mut()
            .and_then(|membership| membership.peer(node));
        if let Some(reprieve) = peer.and_then(|peer| peer.reprieve.as_mut()) {
            reprieve.handle_answer(now);
        }
    }

    /// The next thing to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        if let Some(membership) = &mut self.membership {
            membership.flush(self.left, &mut self.outputs);
        }
        self.outputs.pop_front()
    }

    /// What a renewal that the kubelet sends now must say.
    pub fn testimony(&self, now: Moment) -> Testimony {
        let doubted = |since: Moment| now.since(since) >= ROSTER_GRACE;
        let caught_up = |since: Moment| now.since(since) >= CATCHING_UP;
        let abstention = if !self.access.identity {
            Some(Abstention::NoIdentity)
        } else if self.membership.is_none() || self.roster_doubted_since.is_some_and(doubted) {
            Some(Abstention::NoRoster)
        } else if !self.attentive_since(now).is_some_and(caught_up) {
            Some(Abstention::CatchingUp)
        } else {
            None
        };
        let others = self.membership.iter().flat_map(Membership::others);
        let alive = others.filter(|(.., peer)| peer.is_alive_unhelped(now));
        Testimony {
            abstention,
            alive: alive.map(|(_, name, _)| name.clone()).collect(),
        }
    }

    /// Whom the hub can hear, which goes with its [`Self::testimony`].
    pub fn hearing(&self, now: Moment) -> Hearing {
        let of_member = |membership: &Membership| membership.hearing(now, self.kubelet.interval());
        self.membership.as_ref().map(of_member).unwrap_or_default()
    }

    /// The peers that have answered no call for a while.
    pub fn unheard(&self, now: Moment) -> impl Iterator<Item = &NodeName> {
        let (others, interval) = (
            self.membership.iter().flat_map(Membership::others),
            self.kubelet.interval(),
        );
        let unheard =
            others.filter(move |(.., peer)| peer.contact.heard(now, interval) == Heard::No);
        unheard.map(|(_, name, _)| name)
    }

    /// This hub's node.
    pub fn name(&self) -> &NodeName {
        &self.name
    }

    /// The pool's membership, if the node is in one.
    pub fn roster(&self) -> Option<&Arc<Roster>> {
        Some(&self.membership.as_ref()?.roster)
    }

    /// The Raft group, and its term.
    pub fn term(&self) -> Option<(Group, u64)> {
        let election = &self.membership.as_ref()?.election;
        Some((election.group(), election.term()))
    }

    /// The pool's leader, as far as this hub knows.
    pub fn leader(&self) -> Option<&NodeName> {
        self.membership.as_ref()?.election.leader()
    }

    /// The members that the pool has agreed are dead. With no leader in reach, a hub that is cut
    /// off or has spares goes by its own calls.
    pub fn dead(&self) -> &[NodeName] {
        self.membership
            .as_ref()
            .map_or(&[], |membership| &membership.dead)
    }

    fn attentive_since(&self, now: Moment) -> Option<Moment> {
        let (since, last_tick) = self.attentive?;
        (now.since(last_tick) <= PAUSE).then_some(since)
    }

    fn can_delegate(&self) -> bool {
        self.access.uplink && self.access.identity
    }

    /// Whether the hub `from` may speak to this one.
    pub fn admit(&self, now: Moment, from: &NodeName) -> Result<(), Refusal> {
        let member = self.roster().and_then(|roster| roster.member(from));
        if member.is_some() && *from != self.name {
            return Ok(());
        }
        Err(Refusal {
            kubelet_alive: self.kubelet.proof(now).is_some(),
        })
    }

    /// A peer's word on membership counts only while the cloud's is not to be had.
    fn takes_from_peer(&self, roster: &Roster) -> bool {
        let newer = |own: &Arc<Roster>| own.pool() == roster.pool() && own.epoch() < roster.epoch();
        !(self.access.uplink && self.access.roster_current)
            && roster.member(&self.name).is_some()
            && self.roster().is_some_and(newer)
    }
}
