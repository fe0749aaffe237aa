//! One node's history, and the verdict that follows from it.

use std::time::Duration;

use super::witness::{Run, patience, time_to_delegate};
use super::{Autonomy, Hold, Loss, NodeFacts, PoolRules, Recorded, Renewal, Renewer, Verdict};
use crate::Moment;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// How much later than the interval a healthy kubelet's renewal may be seen.
const JITTER: Duration = Duration::from_secs(1);
/// Added to the interval between the controller's renewals; the rest of the node grace is left for
/// a standby to take over.
const CLOUD_SLACK: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

/// Who renewed the lease last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Last {
    NoLease,
    /// The node, at an unknown time.
    OwnListed,
    Own,
    /// A peer; `again` if the renewal before was not the node's either.
    Peer {
        again: bool,
    },
    /// The controller, ever since this moment.
    Cloud {
        since: Moment,
    },
}

#[derive(Debug)]
pub(super) struct Trail {
    /// `None` while only the lease is known.
    pub facts: Option<NodeFacts>,
    pub interval: Duration,
    pub run: Run,
    /// The last sign of life, or the moment from which one could have been seen.
    pub last_life: Moment,
    /// When anybody's renewal was last seen, or the node was first.
    pub last_renewed: Moment,
    last: Last,
    last_own: Moment,
    /// The first of the unbroken own renewals that end with `last_own`.
    back_since: Moment,
    away_since: Option<Moment>,
    /// When its kubelet was last seen to undo what a loss had written.
    stirred: Option<Moment>,
    /// A loss that, once recorded, only a sign of life overturns.
    finding: Option<Loss>,
    /// When a witness last bore it out.
    convicted: Moment,
    renew_at: Moment,
}

impl Trail {
    pub fn new(now: Moment) -> Self {
        Self {
            facts: None,
            interval: DEFAULT_INTERVAL,
            run: Run::default(),
            last_life: now,
            last_renewed: now,
            last: Last::NoLease,
            last_own: now,
            back_since: now,
            away_since: None,
            stirred: None,
            finding: None,
            convicted: now,
            renew_at: now,
        }
    }

    pub fn pool(&self) -> Option<&str> {
        self.facts.as_ref()?.pool.as_deref()
    }

    pub fn away_since(&self) -> Option<Moment> {
        self.away_since
    }

    pub fn handle_facts(&mut self, now: Moment, facts: NodeFacts) {
        if self.pool() != facts.pool.as_deref() {
            self.restart_evidence(now);
        }
        let known = self.facts.as_ref().and_then(|facts| facts.record);
        // Only its kubelet makes a node's condition known again, and may do so before it renews.
        if !facts.ready_unknown && self.facts.as_ref().is_some_and(|old| old.ready_unknown) {
            self.handle_life(now);
            self.handle_kubelet_write(now);
        }
        // The leader has seen a sign of life that this replica may have missed.
        if known.is_some_and(|old| old.state.finding().is_some())
            && facts.record.is_none_or(|new| !new.state.gives_up())
        {
            self.finding = None;
        }
        let news = facts.record.filter(|record| Some(*record) != known);
        self.facts = Some(facts);
        if news.is_some() {
            self.adopt_record();
        }
    }

    /// Takes over what another controller concluded, as far as the lease does not contradict it.
    /// A finding is only made on a lease that the controller renewed last, so any other renewer
    /// has been there since.
    fn adopt_record(&mut self) {
        let Some(record) = self.facts.as_ref().and_then(|facts| facts.record) else {
            return;
        };
        if record.state == Recorded::Returning || matches!(self.last, Last::Own | Last::OwnListed) {
            return;
        }
        self.away_since = Some(record.since);
        if matches!(self.last, Last::Peer { .. }) {
            return;
        }
        self.finding = record.state.finding().or(self.finding);
    }

    pub fn handle_listed(&mut self, now: Moment, renewal: &Renewal) {
        self.set_interval(renewal);
        self.restart_evidence(now);
        // The lease may be about to run out, so wait no longer than a live renewer needs.
        self.renew_at = now + self.interval + JITTER;
        match renewal.by {
            Renewer::Own { .. } => {
                self.note_return(now);
                self.last = Last::OwnListed;
                self.last_own = now;
                self.away_since = None;
                self.finding = None;
            }
            Renewer::Peer => {
                self.last = Last::Peer { again: false };
                self.away_since.get_or_insert(now);
                self.finding = None;
            }
            Renewer::Cloud => {
                let since = *self.away_since.get_or_insert(now);
                self.last = Last::Cloud { since };
                self.renew_at = now;
            }
        }
    }

    pub fn handle_renewal(&mut self, now: Moment, renewal: &Renewal, settle: Duration) {
        self.set_interval(renewal);
        self.last_renewed = now;
        self.renew_at = now + patience(self.interval);
        match renewal.by {
            Renewer::Own { witness: true, .. } => self.run.extend(now, self.interval),
            _ => self.run.end(),
        }
        match renewal.by {
            Renewer::Own { .. } => {
                self.note_return(now);
                self.last = Last::Own;
                self.last_own = now;
                let has_settled = now.since(self.back_since) >= settle;
                self.away_since = self.start_of_hold().filter(|_| !has_settled);
                self.handle_life(now);
            }
            Renewer::Peer => {
                let again = self.away_since.is_some() && self.last != Last::Own;
                self.last = Last::Peer { again };
                self.away_since.get_or_insert(now);
                self.handle_life(now);
            }
            Renewer::Cloud => {
                if !matches!(self.last, Last::Cloud { .. }) {
                    self.last = Last::Cloud { since: now };
                }
                self.away_since.get_or_insert(now);
                self.renew_at = now + self.interval + CLOUD_SLACK;
            }
        }
    }

    fn renews_itself(&self, now: Moment) -> bool {
        matches!(self.last, Last::Own | Last::OwnListed)
            && now.since(self.last_own) <= patience(self.interval)
    }

    fn note_return(&mut self, now: Moment) {
        if !self.renews_itself(now) {
            self.back_since = now;
        }
    }

    /// When the absence began, if it was long enough to be recorded. The record outlasts a flicker,
    /// and so tells a controller that starts during one.
    fn start_of_hold(&self) -> Option<Moment> {
        let record = self.facts.as_ref()?.record?;
        let recorded = (record.state != Recorded::Returning).then_some(record.since);
        self.away_since.or(recorded)
    }

    pub fn handle_lease_removed(&mut self, now: Moment) {
        self.last = Last::NoLease;
        self.restart_evidence(now);
    }

    pub fn handle_life(&mut self, now: Moment) {
        self.last_life = now;
        self.finding = None;
    }

    pub fn handle_kubelet_write(&mut self, now: Moment) {
        let record = self.facts.as_ref().and_then(|facts| facts.record);
        if record.is_some_and(|record| record.state.gives_up()) {
            self.stirred = Some(now);
            self.handle_life(now);
        }
    }

    /// Its kubelet has reached the cloud, and its next renewal is not yet overdue.
    pub fn is_stirring(&self, now: Moment) -> bool {
        (self.stirred).is_some_and(|at| now.since(at) <= patience(self.interval))
    }

    pub fn restart_evidence(&mut self, now: Moment) {
        self.last_life = now;
        self.run.end();
    }

    fn set_interval(&mut self, renewal: &Renewal) {
        self.interval = renewal.interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    }

    /// Since when the node is known to be silent. The controller's renewal is conditional, so its
    /// success proves that no other renewal was missed.
    fn silent_since(&self, now: Moment) -> Option<Moment> {
        match self.last {
            Last::Cloud { since } => Some(since),
            Last::NoLease => Some(self.last_life + patience(self.interval)).filter(|at| *at <= now),
            _ => None,
        }
    }

    pub fn convict(&mut self, now: Moment) {
        if self.silent_since(now).is_some() {
            (self.finding, self.convicted) = (Some(Loss::Dead), now);
        }
    }

    /// A finding that could not be recorded, as while etcd is frozen, must be made anew: the node
    /// may have come back unseen.
    pub fn drop_stale_finding(&mut self, now: Moment) {
        let record = self.facts.as_ref().and_then(|facts| facts.record);
        if record.is_none_or(|record| record.state.finding().is_none())
            && now.since(self.convicted) > patience(self.interval)
        {
            self.finding.take_if(|finding| *finding == Loss::Dead);
        }
    }

    /// `rules` are those of its pool, and `witnessed` tells if some peer's run is open.
    pub fn verdict(
        &self,
        now: Moment,
        rules: Option<PoolRules>,
        witnessed: impl FnOnce() -> bool,
    ) -> Option<Verdict> {
        let facts = self.facts.as_ref()?;
        let own = self.renews_itself(now);
        if rules.is_none() && facts.autonomy == Autonomy::None {
            return Some(if own {
                Verdict::Connected
            } else {
                Verdict::Unmanaged
            });
        }
        let doubted =
            self.last == Last::OwnListed && (facts.record.is_some() || facts.ready_unknown);
        Some(if own && !doubted {
            Verdict::Connected
        } else if facts.out_of_service && !own {
            Verdict::Lost(Loss::OutOfService)
        } else if let Last::Peer { again } = self.last {
            let cut_off = again && now.since(self.last_own) >= time_to_delegate(self.interval);
            if cut_off || facts.ready_unknown {
                self.hold_or_lose(now, facts, rules, Ok(Hold::Delegated))
            } else {
                Verdict::Undecided
            }
        } else if let Some(since) = self.silent_since(now) {
            let by_pool = self.pool_on_silence(now, since, rules);
            let evidence_due = now.since(since) < self.interval + time_to_delegate(self.interval);
            let held_as_silent = matches!(
                facts.record.map(|record| record.state),
                Some(Recorded::Held(Hold::PoolDisconnected | Hold::Autonomous))
            );
            match self.hold_or_lose(now, facts, rules, by_pool) {
                Verdict::Held(_)
                    if by_pool.is_ok() && evidence_due && !held_as_silent && witnessed() =>
                {
                    Verdict::Undecided
                }
                verdict => verdict,
            }
        } else {
            Verdict::Undecided
        })
    }

    fn pool_on_silence(
        &self,
        now: Moment,
        since: Moment,
        rules: Option<PoolRules>,
    ) -> Result<Hold, Loss> {
        // Together with the patience before it, this is about the stock node grace.
        let graced = now.since(since.max(self.last_life)) < self.interval * 3 + JITTER * 3;
        match (self.finding, rules) {
            (Some(Loss::Dead), _) => Err(Loss::Dead),
            (_, Some(rules)) if rules.autonomy => Ok(Hold::PoolDisconnected),
            (None, Some(_)) if graced => Ok(Hold::PoolDisconnected),
            (_, Some(_)) => Err(Loss::PoolAutonomyOff),
            (_, None) => Err(Loss::HoldExpired),
        }
    }

    /// Applies the time limits. The node's own autonomy can outlast its pool's hold, not cut it short.
    fn hold_or_lose(
        &self,
        now: Moment,
        facts: &NodeFacts,
        rules: Option<PoolRules>,
        by_pool: Result<Hold, Loss>,
    ) -> Verdict {
        let away = now.since(self.away_since.unwrap_or(self.last_life));
        let pool_holds = rules.is_some_and(|rules| rules.max_hold.is_none_or(|limit| away < limit));
        let autonomous = match facts.autonomy {
            Autonomy::None => false,
            Autonomy::For(limit) => away < limit,
            Autonomy::Forever => true,
        };
        match by_pool {
            Ok(hold) if pool_holds => Verdict::Held(hold),
            Err(Loss::Dead) if autonomous => Verdict::Held(Hold::AutonomousDead),
            _ if autonomous => Verdict::Held(Hold::Autonomous),
            Ok(_) => Verdict::Lost(Loss::HoldExpired),
            Err(loss) => Verdict::Lost(loss),
        }
    }

    pub fn is_renewal_due(&self, now: Moment) -> bool {
        self.last != Last::NoLease && self.renew_at <= now
    }

    pub fn handle_renewal_attempt(&mut self, now: Moment) {
        self.renew_at = now + RETRY;
    }
}
