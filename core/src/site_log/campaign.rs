//! How a hub comes to lead.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entry::{Entry, Position, Term};
use super::ledger::Doubt;
use super::local::{Disk, Local};
use super::messages::{Ballot, Body};
use super::voters::{self, Bloc, Outgoing, Voter, Voters};
use crate::Moment;
use crate::pool::NodeName;

/// The hubs have this long to answer before the cloud is asked.
const HUBS_FIRST: Duration = Duration::from_millis(400);
/// Whoever the cloud has just backed gets this long to make use of it.
const RIVALS_TURN: Duration = Duration::from_secs(5);
/// For a write over a slow link.
const TIE_BREAK_TIMEOUT: Duration = Duration::from_secs(15);

enum Stage {
    /// Finds out whether it could win, and disturbs nobody.
    Trial(u64),
    Election,
    /// Waits for the cloud to give it this generation, in which these must all vote for it.
    Claim(Term, Bloc),
    Unanimous(Bloc),
}

pub(super) struct Campaign {
    stage: Stage,
    began: Moment,
    ballots: BTreeMap<NodeName, Ballot>,
    has_asked_cloud: bool,
    is_founding: bool,
}

impl Campaign {
    pub fn begin(now: Moment, local: &mut Local, number: u64) -> Self {
        let mut campaign = Self {
            stage: Stage::Election,
            began: now,
            ballots: BTreeMap::new(),
            has_asked_cloud: false,
            is_founding: false,
        };
        campaign.canvass(now, local, Stage::Trial(number));
        campaign
    }

    /// Whether it is too early to begin again.
    pub fn awaits_cloud(&self, now: Moment, local: &Local) -> bool {
        self.has_asked_cloud && local.cloud.is_some() && now.since(self.began) < TIE_BREAK_TIMEOUT
    }

    /// Whether `term` is the one that it has asked the cloud for.
    pub fn claims(&self, term: Term) -> bool {
        matches!(self.stage, Stage::Claim(claimed, _) if claimed == term)
    }

    pub fn handle_vote(&mut self, from: &NodeName, trial: Option<u64>, ballot: Ballot) {
        if trial == self.trial() {
            self.ballots.insert(from.clone(), ballot);
        }
    }

    /// Goes on as far as it can. If it has won, it returns the new leader's first entry.
    pub fn advance(&mut self, now: Moment, local: &mut Local) -> Option<Entry> {
        match &self.stage {
            Stage::Trial(_) => self.judge_trial(now, local),
            Stage::Claim(term, all) if local.backing(*term).is_some() => {
                let stage = Stage::Unanimous(all.clone());
                local.enter(*term, Some(local.name.clone()));
                self.canvass(now, local, stage);
            }
            Stage::Claim(term, _) => local.ask_cloud(*term, start_of(*term)),
            _ if local.disk != Disk::Current => {}
            Stage::Election => return self.judge_election(now, local),
            Stage::Unanimous(all) => {
                return (all.is_subset(&self.ayes(|_| true))).then(|| self.refound(local, all));
            }
        }
        None
    }

    fn trial(&self) -> Option<u64> {
        match self.stage {
            Stage::Trial(number) => Some(number),
            _ => None,
        }
    }

    fn canvass(&mut self, now: Moment, local: &mut Local, stage: Stage) {
        let own = Ballot {
            is_aye: true,
            disk: local.saved.disk,
            is_forgetful: local.is_forgetful,
        };
        (self.stage, self.began, self.has_asked_cloud) = (stage, now, false);
        self.ballots = BTreeMap::from([(local.name.clone(), own)]);
        let is_asked = |node: &&NodeName| match &self.stage {
            Stage::Trial(_) if local.cloud.is_some() => true,
            Stage::Unanimous(_) => true,
            _ => voters_of(local).is_some_and(|voters| voters.include(node)),
        };
        for node in Vec::from_iter(local.peers().filter(is_asked).cloned()) {
            local.send(&node, Body::Canvass(self.trial(), local.position()));
        }
    }

    fn ayes(&self, counts: impl Fn(&Ballot) -> bool) -> Bloc {
        let ayes = (self.ballots.iter()).filter(|(_, ballot)| ballot.is_aye && counts(ballot));
        Bloc::from_iter(ayes.map(|(node, ballot)| Voter {
            node: node.clone(),
            disk: ballot.disk,
        }))
    }

    fn judge_trial(&mut self, now: Moment, local: &mut Local) {
        let (ayes, term) = (self.ayes(|_| true), local.saved.term);
        let has_waited =
            now.since(self.began) >= HUBS_FIRST || self.ballots.len() >= local.members.len();
        let is_rivals_turn = (local.tie_break.as_ref()).is_some_and(|(tie_break, at)| {
            tie_break.vote != local.name && now.since(*at) < RIVALS_TURN
        });
        let may_ask_cloud = has_waited && !is_rivals_turn;
        let has_tie_break = may_ask_cloud && could_be_backed(local);
        if voters_of(local).is_some_and(|voters| voters.agree(&ayes, has_tie_break)) {
            let number = term.number.saturating_add(1);
            local.enter(Term { number, ..term }, Some(local.name.clone()));
            return self.canvass(now, local, Stage::Election);
        }
        let is_unopposed = self.ballots.values().all(|ballot| ballot.is_aye);
        let Some(cloud) = (local.cloud.as_ref()).filter(|_| may_ask_cloud && is_unopposed) else {
            return;
        };
        let missing = cloud.members.iter();
        let missing = missing.filter(|it| !self.ballots.contains_key(it) && !local.is_gone(it));
        self.is_founding = term.generation == 0;
        let may_miss = usize::from(self.is_founding) * cloud.members.len() / 2;
        if missing.count() <= may_miss {
            let term = Term {
                generation: term.generation.saturating_add(1),
                number: 1,
            };
            (self.stage, self.has_asked_cloud) = (Stage::Claim(term, ayes), true);
            local.ask_cloud(term, start_of(term));
        }
    }

    fn judge_election(&mut self, now: Moment, local: &mut Local) -> Option<Entry> {
        let (mut entry, term) = (Entry::clone(local.saved.entry.as_ref()?), local.saved.term);
        let (ayes, is_backed) = (self.ayes(|_| true), local.backing(term).is_some());
        if entry.voters.agree(&ayes, is_backed) {
            let remembering = self.ayes(|ballot| !ballot.is_forgetful);
            if !entry.voters.agree(&remembering, is_backed) {
                entry.ledger.doubt(Doubt::Renewals, term.generation);
            }
            return Some(entry);
        }
        let confirmed = local.tie_break.as_ref().map(|(it, _)| it);
        if now.since(self.began) >= HUBS_FIRST
            && entry.voters.agree(&ayes, true)
            && could_be_backed(local)
            && confirmed.is_none_or(|it| it.term < term)
        {
            self.has_asked_cloud = true;
            local.ask_cloud(term, confirmed.map_or(start_of(term), |it| it.position));
        }
        None
    }

    /// Each hub that is left has voted, so none has more of the log than this one.
    fn refound(&self, local: &Local, all: &Bloc) -> Entry {
        let mut entry = (local.saved.entry.as_deref().cloned()).unwrap_or_default();
        if !self.is_founding {
            (entry.ledger).doubt(Doubt::Holder, local.saved.term.generation);
        }
        entry.voters = Voters {
            current: voters::choose(&local.voter(), &[], all.iter().cloned(), false),
            outgoing: Some(Outgoing::AllOf(all.clone())),
        };
        entry
    }
}

/// Voters of an earlier generation have no say.
fn voters_of(local: &Local) -> Option<&Voters> {
    let entry = local.saved.entry.as_ref()?;
    (entry.position.term.generation == local.saved.term.generation).then_some(&entry.voters)
}

fn could_be_backed(local: &Local) -> bool {
    let confirmed = local.tie_break.as_ref().map(|(it, _)| it.position);
    local.cloud.is_some() && local.position() >= confirmed
}

fn start_of(term: Term) -> Position {
    Position {
        term: Term { number: 0, ..term },
        ..Position::default()
    }
}
