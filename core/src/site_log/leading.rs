//! What the leader does: one entry at a time, for all the operations that have come since the last.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Entry, Position};
use super::ledger::{Operation, Reply};
use super::local::{Disk, Local};
use super::messages::{Ack, Append, Body, Content};
use super::voters::{self, Bloc, Outgoing, Presence, Voter};
use crate::Moment;
use crate::pool::NodeName;

const VOTERS_HEARTBEAT: Duration = Duration::from_millis(350);
const OTHERS_HEARTBEAT: Duration = Duration::from_millis(950);
const LATE_AFTER: Duration = Duration::from_millis(1500);
const SILENT_AFTER: Duration = Duration::from_secs(10);
const RESIGNS_AFTER: Duration = Duration::from_millis(500);
const RESIGNS_AFTER_ASKING_CLOUD: Duration = Duration::from_secs(15);
const MAX_QUEUED: usize = 512;

/// A hub, and its number for an operation.
pub(super) type Asker = (NodeName, u64);

#[derive(Default)]
struct Follower {
    heard: Option<(Ack, Moment)>,
    /// When it was last sent anything, and which entry.
    sent: Option<(Moment, Option<Position>)>,
}

pub(super) struct Leading {
    since: Moment,
    entry: Arc<Entry>,
    /// When `entry` was made.
    proposed: Moment,
    had_quorum: Moment,
    followers: BTreeMap<NodeName, Follower>,
    queued: Vec<(Asker, Operation)>,
    /// They are true once `entry` is committed.
    replies: Vec<(Asker, Reply)>,
    /// What is ready to go back to the askers.
    pub answers: Vec<(Asker, Option<Reply>)>,
}

impl Leading {
    pub fn begin(now: Moment, local: &mut Local, first: Entry) -> Self {
        let mut leading = Self {
            since: now,
            entry: Arc::default(),
            proposed: now,
            had_quorum: now,
            followers: BTreeMap::new(),
            queued: Vec::new(),
            replies: Vec::new(),
            answers: Vec::new(),
        };
        local.is_forgetful = false;
        leading.propose(now, local, first, true);
        leading
    }

    /// What the askers are told when it stops leading.
    pub fn end(self) -> impl Iterator<Item = (Asker, Option<Reply>)> {
        let unconfirmed = (self.replies.into_iter()).map(|it| (it.0, Some(Reply::Unavailable)));
        let untried = self.queued.into_iter().map(|(asker, _)| (asker, None));
        self.answers.into_iter().chain(unconfirmed).chain(untried)
    }

    pub fn handle_ask(&mut self, asker: Asker, operation: Operation) {
        match self.queued.len() < MAX_QUEUED {
            true => self.queued.push((asker, operation)),
            false => self.answers.push((asker, Some(Reply::Unavailable))),
        }
    }

    pub fn handle_ack(&mut self, now: Moment, from: &NodeName, ack: Ack) {
        self.followers.entry(from.clone()).or_default().heard = Some((ack, now));
    }

    /// Whether it has been without a quorum for too long.
    pub fn must_resign(&mut self, now: Moment, local: &Local) -> bool {
        let answering = self.hubs(local, |_, at| now.since(at) < LATE_AFTER);
        if self.entry.voters.agree(&answering, false) || now.since(self.since) < LATE_AFTER {
            self.had_quorum = now;
        }
        let time_limit = match local.cloud.is_some() && self.entry.voters.agree(&answering, true) {
            true => RESIGNS_AFTER_ASKING_CLOUD,
            false => RESIGNS_AFTER,
        };
        now.since(self.had_quorum) > time_limit
    }

    /// How long nothing has been asked of it.
    pub fn idle_for(&self, now: Moment) -> Duration {
        now.since(self.proposed)
    }

    /// The hub that carries the log's business with the cloud.
    pub fn courier<'a>(&'a self, now: Moment, local: &'a Local) -> Option<&'a NodeName> {
        let can = |(ack, at): (Ack, Moment)| ack.has_cloud && now.since(at) < 2 * LATE_AFTER;
        let mut followers = self.followers.iter();
        let follower = followers.find_map(|(node, it)| it.heard.is_some_and(can).then_some(node));
        (local.cloud.as_ref().map(|_| &local.name)).or(follower)
    }

    /// Commits, proposes and sends whatever it can.
    pub fn advance(&mut self, now: Moment, local: &mut Local) {
        while local.disk == Disk::Current
            && self.commit(now, local)
            && let Some((entry, is_stored)) = self.next_entry(now, local)
        {
            self.propose(now, local, entry, is_stored);
        }
        self.followers
            .retain(|node, _| local.members.contains(node));
        let courier = self.courier(now, local).cloned();
        for node in Vec::from_iter(local.peers().cloned()) {
            self.update(now, local, &node, courier.as_ref() == Some(&node));
        }
    }

    fn propose(&mut self, now: Moment, local: &mut Local, mut entry: Entry, is_stored: bool) {
        entry.position = entry.position.next(local.saved.term, is_stored);
        (self.entry, self.proposed) = (Arc::new(entry), now);
        local.append(self.entry.clone());
    }

    /// Whether the latest entry is committed.
    fn commit(&mut self, now: Moment, local: &mut Local) -> bool {
        let (position, voters) = (self.entry.position, &self.entry.voters);
        if local.committed.as_ref().map(|it| it.position) == Some(position) {
            return true;
        }
        let ayes = self.hubs(local, |ack, _| ack.position == Some(position));
        let is_backed = (local.backing(position.term)).is_some_and(|it| it.position == position);
        if voters.agree(&ayes, is_backed) {
            (local.committed, self.had_quorum) = (Some(self.entry.clone()), now);
            let replies = self.replies.drain(..);
            (self.answers).extend(replies.map(|(asker, reply)| (asker, Some(reply))));
            return true;
        }
        let answering = self.hubs(local, |_, at| now.since(at) < LATE_AFTER);
        let was_backed = local.backing(position.term).is_some();
        if local.cloud.is_some()
            && voters.agree(&ayes, true)
            && !voters.agree(&answering, false)
            && (was_backed || now.since(self.since) >= LATE_AFTER)
        {
            match position == position.on_disk() {
                true => local.ask_cloud(position.term, position),
                false => self.propose(now, local, Entry::clone(&self.entry), true),
            }
        }
        false
    }

    /// With whether it goes to disk.
    fn next_entry(&mut self, now: Moment, local: &Local) -> Option<(Entry, bool)> {
        let (last, led_for) = (&self.entry, now.since(self.since));
        let chosen = self.choose_voters(now, local);
        let has_chores = last.voters.outgoing.is_some()
            || chosen != last.voters.current
            || last.ledger.has_outlived_doubts(led_for);
        if !has_chores && self.queued.is_empty() {
            return None;
        }
        let (mut entry, mut is_stored) = (Entry::clone(last), has_chores);
        if entry.voters.outgoing.take().is_none() && chosen != entry.voters.current {
            let outgoing = std::mem::replace(&mut entry.voters.current, chosen);
            entry.voters.outgoing = Some(Outgoing::MostOf(outgoing));
        }
        if entry.ledger.has_outlived_doubts(led_for) {
            entry.ledger.end_doubts(led_for);
        }
        for (asker, operation) in self.queued.drain(..) {
            let (reply, must_be_stored) = entry.ledger.apply(operation);
            is_stored |= must_be_stored;
            self.replies.push((asker, reply));
        }
        Some((entry, is_stored))
    }

    fn choose_voters(&self, now: Moment, local: &Local) -> Bloc {
        let presence = |voter: &Voter| {
            let heard = self.followers.get(&voter.node).and_then(|it| it.heard);
            match heard {
                _ if *voter == local.voter() => Presence::Answers,
                Some((ack, _)) if ack.disk != voter.disk => Presence::Gone,
                Some((_, at)) if now.since(at) < LATE_AFTER => Presence::Answers,
                _ if voter.node == local.name || !local.members.contains(&voter.node) => {
                    Presence::Gone
                }
                _ if local.is_gone(&voter.node) => Presence::Gone,
                _ if now.since(heard.map_or(self.since, |it| it.1)) < SILENT_AFTER => {
                    Presence::Late
                }
                _ => Presence::Silent,
            }
        };
        let current = self.entry.voters.current.iter();
        let current = Vec::from_iter(current.map(|voter| (voter.clone(), presence(voter))));
        let others = self.hubs(local, |_, at| now.since(at) < LATE_AFTER);
        let has_cloud = local.cloud.is_some();
        voters::choose(&local.voter(), &current, others.into_iter(), has_cloud)
    }

    /// Itself, and the followers whose last word passes `test`.
    fn hubs(&self, local: &Local, test: impl Fn(&Ack, Moment) -> bool) -> Bloc {
        let followers = self.followers.iter().filter_map(|(node, follower)| {
            let (ack, _) = follower.heard.filter(|(ack, at)| test(ack, *at))?;
            Some(Voter {
                node: node.clone(),
                disk: ack.disk,
            })
        });
        followers.chain([local.voter()]).collect()
    }

    /// A voter gets each entry at once. The others get what is committed, with their heartbeat.
    fn update(&mut self, now: Moment, local: &mut Local, node: &NodeName, is_courier: bool) {
        let committed = local.committed.as_ref();
        let committed = committed.filter(|it| it.position.term == local.saved.term);
        let (entry, heartbeat) = match self.entry.voters.include(node) {
            true => (Some(&self.entry), VOTERS_HEARTBEAT),
            false => (committed, OTHERS_HEARTBEAT),
        };
        let follower = self.followers.entry(node.clone()).or_default();
        let (ack, heard) = follower.heard.unzip();
        let entry = entry.filter(|_| now.since(heard.unwrap_or(self.since)) < 2 * LATE_AFTER);
        let position = entry.map(|entry| entry.position);
        let is_due = follower.sent.is_none_or(|(at, sent)| {
            let is_urgent = heartbeat == VOTERS_HEARTBEAT && position.is_some() && position != sent;
            is_urgent || now.since(at) >= heartbeat
        });
        if is_due {
            follower.sent = Some((now, position));
            let append = Append {
                content: entry.map(|entry| Content::between(ack.as_ref(), entry)),
                commit: committed.map(|entry| entry.position),
                run: ack.map_or(0, |ack| ack.run),
                is_courier,
            };
            local.send(node, Body::Append(append));
        }
    }
}
