//! One node's history.

mod weighing;

use std::time::Duration;

use super::mesh::Liveness;
use super::witness::{Run, overdue_after, time_to_delegate};
use super::{Loss, NodeFacts, Record, Recorded, Renewal, Renewer};
use crate::Moment;
use crate::hearing::unheard_after;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// How much later than the interval a healthy kubelet's renewal may be seen.
const JITTER: Duration = Duration::from_secs(1);
/// Added to the interval between the controller's renewals; the rest of the node grace is left for
/// a standby to take over.
const CLOUD_SLACK: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
/// A renewal may be seen this long after its node has died.
const LAG: Duration = Duration::from_secs(5);
/// A hub that has given up on the API server needs this long to find that it is back.
const FINDS_UPLINK: Duration = Duration::from_secs(8);
/// A hub that has been alive for this long has been called twice.
const TWO_CALLS: Duration = Duration::from_secs(4);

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
pub(super) struct NodeHistory {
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
    /// The first and the latest of an unbroken run of renewals by the node or its peers.
    lived: Option<(Moment, Moment)>,
    /// When the cloud itself was last known to be away.
    cloud_away: Option<Moment>,
    away_since: Option<Moment>,
    /// The first renewal by another since its own last one.
    replaced_since: Option<Moment>,
    /// When its kubelet was last seen to undo what a loss had written.
    stirred: Option<Moment>,
    /// A loss that, once recorded, only a sign of life overturns.
    finding: Option<Loss>,
    /// When a witness last bore it out.
    convicted: Moment,
    /// When a peer last said that it is alive.
    named_alive: Option<Moment>,
    /// When a list last showed a renewal that the watch had missed.
    relisted: Option<Moment>,
    /// The record that it had when it was first seen, and when that was.
    inherited: Option<(Record, Moment)>,
    renew_at: Moment,
}

impl NodeHistory {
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
            lived: None,
            cloud_away: None,
            away_since: None,
            replaced_since: None,
            stirred: None,
            finding: None,
            convicted: now,
            named_alive: None,
            relisted: None,
            inherited: None,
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
        if self.facts.is_none() {
            self.inherited = facts.record.map(|record| (record, now));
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
        self.note_renewer(now, renewal);
        self.restart_evidence(now);
        self.relisted = (self.last != Last::NoLease).then_some(now);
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
        self.note_renewer(now, renewal);
        if renewal.by != Renewer::Cloud {
            let run =
                (self.lived).filter(|(_, last)| now.since(*last) <= overdue_after(self.interval));
            self.lived = Some((run.map_or(now, |(first, _)| first), now));
        }
        if self.is_neglected(now) && self.last != Last::NoLease {
            self.cloud_away = Some(now);
        }
        self.last_renewed = now;
        self.renew_at = now + overdue_after(self.interval);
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
            && now.since(self.last_own) <= overdue_after(self.interval)
    }

    /// Whether even the controller's renewal is late.
    fn is_neglected(&self, now: Moment) -> bool {
        now.since(self.last_renewed) > overdue_after(self.interval) + CLOUD_SLACK
    }

    /// Whether a healthy node may have had no turn to renew since the cloud came back.
    fn is_excused(&self, now: Moment) -> bool {
        self.has_had_no_turn(now, self.cloud_away)
    }

    fn has_had_no_turn(&self, now: Moment, since: Option<Moment>) -> bool {
        since.is_some_and(|at| now.since(at) <= overdue_after(self.interval) + FINDS_UPLINK)
    }

    pub fn is_looked_after(&self, now: Moment) -> bool {
        !self.is_neglected(now) || self.is_excused(now)
    }

    /// For a peer's report, whose kubelet renews every `interval`.
    pub fn liveness(&self, now: Moment, interval: Duration) -> Liveness {
        let unheard_for = unheard_after(interval) - LAG;
        Liveness {
            lived_unheard: self.lived.is_some_and(|(first, last)| {
                now.since(first).min(unheard_for) >= now.since(last) + TWO_CALLS
            }),
            renews_itself: self.renews_itself(now),
        }
    }

    /// When the absence began, if nobody at its site renews the lease.
    pub fn dark_since(&self, now: Moment) -> Option<Moment> {
        let since = self.silent_since(now);
        let since = since.or(self.is_given_up().then_some(self.last_renewed))?;
        Some(self.away_since.unwrap_or(since))
    }

    pub fn handle_gap(&mut self, now: Moment) {
        self.restart_evidence(now);
        self.cloud_away = Some(now);
        // After a thaw, the stock controller may ask before the next tick.
        self.drop_stale_finding(now);
        // A delegate's write may land just after the node's own, and is then no absence.
        if self.has_had_no_turn(now, Some(self.last_own)) {
            self.replaced_since = None;
        }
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

    pub fn handle_named_alive(&mut self, now: Moment) {
        self.named_alive = Some(now);
        self.handle_life(now);
    }

    pub fn handle_kubelet_write(&mut self, now: Moment) {
        if self.is_given_up() {
            self.stirred = Some(now);
            self.handle_life(now);
        }
    }

    /// Its kubelet has reached the cloud, and its next renewal is not yet overdue.
    pub fn is_stirring(&self, now: Moment) -> bool {
        (self.stirred).is_some_and(|at| now.since(at) <= overdue_after(self.interval))
    }

    fn restart_evidence(&mut self, now: Moment) {
        self.last_life = now;
        self.run.end();
    }

    fn note_renewer(&mut self, now: Moment, renewal: &Renewal) {
        let is_own = matches!(renewal.by, Renewer::Own { .. });
        self.replaced_since = (!is_own).then(|| self.replaced_since.unwrap_or(now));
        self.interval = renewal.interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    }

    /// Since when the node is known to be silent. The controller's renewal is conditional, so its
    /// success proves that no other renewal was missed.
    fn silent_since(&self, now: Moment) -> Option<Moment> {
        match self.last {
            Last::Cloud { since } => Some(since),
            Last::NoLease => {
                Some(self.last_life + overdue_after(self.interval)).filter(|at| *at <= now)
            }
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
            && now.since(self.convicted) > overdue_after(self.interval)
        {
            self.finding.take_if(|finding| *finding == Loss::Dead);
        }
    }

    fn is_given_up(&self) -> bool {
        let record = self.facts.as_ref().and_then(|facts| facts.record);
        record.is_some_and(|record| record.state.gives_up())
    }

    /// Stock Kubernetes makes pods unready only as their node stops being Ready.
    pub fn lease_guards_pods(&self) -> bool {
        self.facts
            .as_ref()
            .is_some_and(|facts| !facts.ready_unknown)
    }

    /// Whether its pods are one interval from the shortest stock node grace.
    pub fn is_renewal_pressing(&self, now: Moment) -> bool {
        self.last != Last::NoLease
            && self.lease_guards_pods()
            && now.since(self.last_renewed) > self.interval + time_to_delegate(self.interval)
    }

    pub fn is_renewal_due(&self, now: Moment) -> bool {
        self.last != Last::NoLease && self.renew_at <= now
    }

    pub fn handle_renewal_attempt(&mut self, now: Moment) {
        self.renew_at = now + RETRY;
    }
}
