//! One hub's part in the log.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::asks::Asks;
use super::campaign::Campaign;
use super::entry::{Position, Term};
use super::grants::Grants;
use super::leading::{Asker, Leading};
use super::ledger::{Ledger, Operation, Reply};
use super::local::{Cloud, Disk, Local, Output, Saved};
use super::messages::{Ack, Append, Ballot, Body, Message};
use crate::Moment;
use crate::pool::NodeName;

/// How often [`SiteLog::handle_tick`] is called.
pub const TICK: Duration = Duration::from_millis(200);
/// A hub that has heard its leader this lately backs no other.
const LOYALTY: Duration = Duration::from_secs(1);
const VOTER_STANDS_AFTER: Duration = Duration::from_millis(1200);
const OTHER_STANDS_AFTER: Duration = Duration::from_secs(4);
const SAVE_AGAIN: Duration = Duration::from_secs(5);
/// With nothing left to decide, the leader stays until all have heard so.
const LINGER: Duration = Duration::from_secs(5);

enum Role {
    Follower(Option<KnownLeader>),
    Candidate(Campaign),
    Leader(Leading),
}

struct KnownLeader {
    leader: NodeName,
    heard: Moment,
    is_courier: bool,
}

/// One hub's replica of the log.
///
/// Call the `handle_*` methods as things happen, and after each call [`Self::poll_output`] until it
/// has nothing. [`Self::handle_tick`] is due each [`TICK`] unless [`Self::is_idle`].
pub struct SiteLog {
    local: Local,
    role: Role,
    asks: Asks,
    /// When it last heard a leader or a better candidate, stood itself, or was not needed.
    quiet_since: Moment,
    trials: u64,
}

impl SiteLog {
    /// `run` is random and not 0. It also names the disk, if that is new.
    pub fn new(now: Moment, name: NodeName, saved: Option<Saved>, run: u64) -> Self {
        let fresh = Saved {
            disk: run,
            ..Saved::default()
        };
        let saved = saved.unwrap_or(fresh);
        Self {
            local: Local {
                name,
                run,
                is_forgetful: saved.entry.is_some(),
                saved,
                disk: Disk::Current,
                committed: None,
                members: BTreeSet::new(),
                unable: BTreeSet::new(),
                cloud: None,
                tie_break: None,
                outputs: VecDeque::new(),
            },
            role: Role::Follower(None),
            asks: Asks::new(run),
            quiet_since: now,
            trials: run,
        }
    }

    /// The pool's members, by the cloud's word or a peer's.
    pub fn handle_members(&mut self, members: BTreeSet<NodeName>) {
        self.local.unable.retain(|node| members.contains(node));
        self.local.members = members;
    }

    /// The `NodePool` as it now is; `None` while that is not known.
    pub fn handle_cloud(&mut self, now: Moment, cloud: Option<Cloud>) {
        self.wake(now);
        let tie_break = cloud.as_ref().and_then(|cloud| cloud.tie_break.clone());
        self.local.cloud = cloud;
        let seen = self.local.tie_break.as_ref().map(|(it, _)| it);
        if let Some(new) = tie_break.filter(|new| Some(new) > seen) {
            if new.vote != self.local.name && self.claims(new.term) {
                self.follow(None);
            }
            self.learn(new.term);
            self.local.tie_break = Some((new, now));
        }
        self.advance(now);
    }

    /// The hub of `node` is of a release that has no log.
    pub fn handle_unable(&mut self, node: &NodeName) {
        if self.local.members.contains(node) {
            self.local.unable.insert(node.clone());
        }
    }

    /// Begins an operation, and returns the number that its [`Output::Answer`] will have.
    pub fn handle_operation(&mut self, now: Moment, operation: Operation) -> u64 {
        let id = self.asks.add(now, operation);
        self.advance(now);
        id
    }

    /// The last [`Output::Save`] has reached the disk, or has failed.
    pub fn handle_saved(&mut self, now: Moment, is_stored: bool) {
        self.local.disk = Disk::Current;
        if !is_stored {
            self.local.disk = Disk::Failed(now);
            self.local.outputs.retain(|output| match output {
                Output::Send(_, message) => !message.body.is_promise(),
                Output::Answer(..) => true,
                Output::Save(_) | Output::TieBreak(_) => false,
            });
            if !matches!(self.role, Role::Follower(_)) {
                self.follow(None);
            }
        }
        self.advance(now);
    }

    /// A peer has sent this. A stranger's is ignored.
    pub fn handle_message(&mut self, now: Moment, from: &NodeName, message: Message) {
        if *from == self.local.name || !self.local.members.contains(from) {
            return;
        }
        self.wake(now);
        self.local.unable.remove(from);
        self.learn(message.term);
        let is_current = message.term == self.local.saved.term;
        match (message.body, &mut self.role) {
            (Body::Canvass(trial, position), _) => {
                self.vote(
                    now,
                    from,
                    trial,
                    position.filter(|_| is_current),
                    is_current,
                );
            }
            (Body::Vote(trial, ballot), Role::Candidate(campaign)) if is_current => {
                campaign.handle_vote(from, trial, ballot);
            }
            (Body::Append(append), _) => {
                if is_current {
                    self.append(now, from, append);
                }
                self.acknowledge(from);
            }
            (Body::Ack(ack), Role::Leader(leading)) if is_current => {
                leading.handle_ack(now, from, ack);
            }
            (Body::Ask(id, operation), Role::Leader(leading)) => {
                leading.handle_ask((from.clone(), id), operation);
            }
            (Body::Ask(id, _), _) => self.local.send(from, Body::Answer(id, None)),
            (Body::Answer(id, reply), _) => {
                if reply.is_none() && self.leader() == Some(from) {
                    self.follow(None);
                }
                self.conclude(id, from, reply);
            }
            (Body::Vote(..) | Body::Ack(_), _) => {}
        }
        self.advance(now);
    }

    /// Time has passed.
    pub fn handle_tick(&mut self, now: Moment) {
        self.wake(now);
        if matches!(self.local.disk, Disk::Failed(at) if now.since(at) >= SAVE_AGAIN) {
            self.local.disk = Disk::Behind;
        }
        let (is_needed, timeout) = (self.is_needed(), self.timeout());
        let is_overdue = now.since(self.quiet_since) >= timeout;
        match &mut self.role {
            Role::Leader(leading) => {
                self.quiet_since = now;
                let is_done = !is_needed && leading.idle_for(now) >= LINGER;
                if leading.must_resign(now, &self.local) || is_done {
                    self.follow(None);
                }
            }
            Role::Candidate(campaign) if campaign.awaits_cloud(now, &self.local) => {
                self.quiet_since = now;
            }
            _ if is_overdue && is_needed && self.local.disk == Disk::Current => {
                (self.quiet_since, self.trials) = (now, self.trials.wrapping_add(1));
                self.role = Role::Candidate(Campaign::begin(now, &mut self.local, self.trials));
            }
            Role::Follower(Some(it)) if now.since(it.heard) < timeout.max(2 * LOYALTY) => {}
            Role::Candidate(_) if is_needed => {}
            _ => self.follow(None),
        }
        self.advance(now);
    }

    /// The next thing to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        match self.local.disk {
            Disk::Behind => Some(Output::Save(self.local.saved.clone())),
            Disk::Current | Disk::Failed(_) => self.local.outputs.pop_front(),
        }
    }

    /// Whether nothing will happen until something is handed in.
    pub fn is_idle(&self) -> bool {
        matches!(self.role, Role::Follower(None)) && self.asks.is_empty() && !self.is_needed()
    }

    /// The newest word on what the site decides.
    pub fn grants(&self) -> Option<&Arc<Grants>> {
        let logged = self.local.saved.entry.as_ref().map(|it| &it.ledger.grants);
        let published = self.local.cloud.as_ref().map(|cloud| &cloud.grants);
        (published.into_iter().chain(logged)).max_by_key(|grants| grants.serial)
    }

    /// The latest state that this hub knows to be committed.
    pub fn committed(&self) -> Option<(Position, &Ledger)> {
        (self.local.committed.as_ref()).map(|entry| (entry.position, &entry.ledger))
    }

    /// The leader, as far as this hub knows.
    pub fn leader(&self) -> Option<&NodeName> {
        match &self.role {
            Role::Leader(_) => Some(&self.local.name),
            Role::Follower(known_leader) => known_leader.as_ref().map(|it| &it.leader),
            Role::Candidate(_) => None,
        }
    }

    /// The voters, as far as this hub knows.
    pub fn voters(&self) -> impl Iterator<Item = &NodeName> {
        let entry = self.local.saved.entry.iter();
        entry.flat_map(|entry| entry.voters.current.iter().map(|voter| &voter.node))
    }

    /// Whether this hub is the one to tell the cloud who holds what.
    pub fn is_courier(&self) -> bool {
        self.local.cloud.is_some()
            && match &self.role {
                Role::Leader(_) => true,
                Role::Follower(known_leader) => {
                    known_leader.as_ref().is_some_and(|it| it.is_courier)
                }
                Role::Candidate(_) => false,
            }
    }

    fn is_needed(&self) -> bool {
        self.local.members.contains(&self.local.name)
            && self.grants().is_some_and(|grants| !grants.is_empty())
    }

    /// The time in which it was not needed is no sign of a missing leader.
    fn wake(&mut self, now: Moment) {
        if !self.is_needed() {
            self.quiet_since = now;
        }
    }

    /// Each hub has one of its own, which makes split votes rare.
    fn timeout(&self) -> Duration {
        let me = &self.local.name;
        let rank = |among: &mut dyn Iterator<Item = &NodeName>| {
            u32::try_from(among.take_while(|node| *node != me).count()).unwrap_or(u32::MAX)
        };
        let is_founder = self.local.saved.term.generation == 0;
        match self.voters().any(|node| node == me) {
            true => VOTER_STANDS_AFTER + TICK * rank(&mut self.voters()),
            false if is_founder => TICK * 3 * (1 + rank(&mut self.local.members.iter())),
            false => OTHER_STANDS_AFTER + TICK * rank(&mut self.local.members.iter()),
        }
    }

    fn claims(&self, term: Term) -> bool {
        matches!(&self.role, Role::Candidate(campaign) if campaign.claims(term))
    }

    fn learn(&mut self, term: Term) {
        if term > self.local.saved.term && !self.claims(term) {
            self.local.enter(term, None);
            self.follow(None);
        }
    }

    fn follow(&mut self, known_leader: Option<KnownLeader>) {
        if let Role::Leader(leading) =
            std::mem::replace(&mut self.role, Role::Follower(known_leader))
        {
            leading.end().for_each(|answer| self.answer(answer));
        }
    }

    fn vote(
        &mut self,
        now: Moment,
        from: &NodeName,
        trial: Option<u64>,
        position: Option<Position>,
        is_current: bool,
    ) {
        let is_free = match (&self.role, trial) {
            (Role::Leader(_), _) => false,
            (Role::Follower(Some(it)), Some(_)) => now.since(it.heard) >= LOYALTY,
            (_, Some(_)) => true,
            (_, None) => self.local.saved.vote.as_ref().is_none_or(|it| it == from),
        };
        let is_aye = is_current && is_free && position >= self.local.position();
        if is_aye && trial.is_none() {
            self.local.enter(self.local.saved.term, Some(from.clone()));
            self.follow(None);
        }
        if is_aye && (trial.is_none() || !self.voters().any(|node| *node == self.local.name)) {
            self.quiet_since = now;
        }
        let ballot = Ballot {
            is_aye,
            disk: self.local.saved.disk,
            is_forgetful: self.local.is_forgetful,
        };
        self.local.send(from, Body::Vote(trial, ballot));
    }

    fn append(&mut self, now: Moment, from: &NodeName, append: Append) {
        self.quiet_since = now;
        self.follow(Some(KnownLeader {
            leader: from.clone(),
            heard: now,
            is_courier: append.is_courier,
        }));
        self.note_commit(append.commit);
        if let Some(content) = append.content {
            let position = Some(content.position());
            if position > self.local.position()
                && let Some(entry) = content.onto(self.local.saved.entry.as_ref())
            {
                self.local.append(entry);
            }
            self.local.is_forgetful &=
                append.run != self.local.run || self.local.position() < position;
        }
        self.note_commit(append.commit);
    }

    fn note_commit(&mut self, commit: Option<Position>) {
        if commit.is_some() && commit == self.local.position() {
            self.local.committed = self.local.saved.entry.clone();
        }
    }

    fn acknowledge(&mut self, leader: &NodeName) {
        let entry = self.local.saved.entry.as_ref();
        let ack = Ack {
            position: self.local.position(),
            version: entry.map_or(0, |entry| entry.ledger.version),
            disk: self.local.saved.disk,
            run: self.local.run,
            has_cloud: self.local.cloud.is_some(),
        };
        self.local.send(leader, Body::Ack(ack));
    }

    fn advance(&mut self, now: Moment) {
        if let Role::Candidate(campaign) = &mut self.role
            && let Some(first) = campaign.advance(now, &mut self.local)
        {
            self.role = Role::Leader(Leading::begin(now, &mut self.local, first));
        }
        let logged = self.local.saved.entry.as_ref();
        let logged = logged.map(|entry| entry.ledger.grants.serial);
        let news = (self.grants()).filter(|it| logged.is_some_and(|serial| serial < it.serial));
        if let Some(grants) = news.filter(|_| self.is_courier() && !self.asks.is_granting()) {
            self.asks.add(now, Operation::Grant(grants.clone()));
        }
        let leader = self.leader().cloned();
        for id in self.asks.take_failed(now, leader.as_ref()) {
            (self.local.outputs).push_back(Output::Answer(id, Reply::Unavailable));
        }
        let Some(leader) = leader else { return };
        let unsent = self.asks.take_unsent(&leader);
        let Role::Leader(leading) = &mut self.role else {
            for (id, operation) in unsent {
                self.local.send(&leader, Body::Ask(id, operation));
            }
            return;
        };
        for (id, operation) in unsent {
            leading.handle_ask((leader.clone(), id), operation);
        }
        leading.advance(now, &mut self.local);
        for answer in std::mem::take(&mut leading.answers) {
            self.answer(answer);
        }
    }

    fn answer(&mut self, ((node, id), reply): (Asker, Option<Reply>)) {
        match node == self.local.name {
            true => self.conclude(id, &node, reply),
            false => self.local.send(&node, Body::Answer(id, reply)),
        }
    }

    fn conclude(&mut self, id: u64, from: &NodeName, reply: Option<Reply>) {
        if self.asks.handle_answer(id, from, reply.is_some()) {
            let answer = reply.map(|reply| Output::Answer(id, reply));
            self.local.outputs.extend(answer);
        }
    }
}
