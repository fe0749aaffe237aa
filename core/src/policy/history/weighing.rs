//! The verdict that follows from a node's history.

use std::time::Duration;

use super::{JITTER, Last, NodeHistory};
use crate::Moment;
use crate::policy::witness::{overdue_after, time_to_delegate};
use crate::policy::{Autonomy, BRAKE_LINGERS, Hold, Loss, NodeFacts, PoolRules, Recorded, Verdict};

impl NodeHistory {
    /// `rules` are those of its pool, and `witnessed` tells if some peer's run is open.
    pub fn verdict(
        &self,
        now: Moment,
        rules: Option<PoolRules>,
        witnessed: impl FnOnce() -> bool,
    ) -> Option<Verdict> {
        let verdict = self.weigh(now, rules, witnessed)?;
        // Bounded, or a cloud that keeps stumbling would leave a dark node open to new pods.
        let is_recent = |since: Moment| now.since(since) < overdue_after(self.interval) * 3;
        let may_be_healthy = self.is_excused(now)
            && self.last != Last::NoLease
            && self.replaced_since.is_none_or(is_recent)
            && !self.facts.as_ref()?.ready_unknown
            && (!self.is_given_up() || self.has_stirred_since_loss());
        Some(match verdict {
            Verdict::Held(Hold::AutonomousDead)
            | Verdict::Lost(Loss::Dead | Loss::OutOfService) => verdict,
            Verdict::Held(_) | Verdict::Lost(_) if may_be_healthy => Verdict::Undecided,
            // A list may be of a backup, in which a hold that has long ended looks overdue.
            _ if self.has_had_no_turn(now, self.relisted) => {
                self.braked(verdict).map_or(verdict, Verdict::Held)
            }
            _ => verdict,
        })
    }

    /// A lost node that came back just before the cloud went away still has its record.
    fn has_stirred_since_loss(&self) -> bool {
        let record = self.facts.as_ref().and_then(|facts| facts.record);
        (self.stirred.zip(record)).is_some_and(|(at, record)| record.since < at)
    }

    /// The hold that takes the place of a loss by a time limit, unless that has been carried out.
    pub fn braked(&self, verdict: Verdict) -> Option<Hold> {
        let is_timed = matches!(
            verdict,
            Verdict::Lost(Loss::HoldExpired | Loss::PoolAutonomyOff)
        );
        (is_timed && !self.is_given_up()).then(|| match (self.last, self.pool()) {
            (Last::Peer { .. }, _) => Hold::Delegated,
            (_, Some(_)) => Hold::PoolDisconnected,
            (_, None) => Hold::Autonomous,
        })
    }

    fn weigh(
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
            // The stock controller may have made its pods unready, which only a hold repairs.
            let is_wronged = facts.ready_unknown
                && (self.named_alive)
                    .is_some_and(|at| now.since(at) <= overdue_after(self.interval));
            let evidence_due =
                !is_wronged && now.since(since) < self.interval + time_to_delegate(self.interval);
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

    /// Together with the wait before it, this is about the stock node grace.
    fn grace(&self) -> Duration {
        self.interval * 3 + JITTER * 3
    }

    /// Whether it was found held past its time limit a short while ago. The controller
    /// before this one may have been braking, for sites that have returned since, or etcd restored.
    pub fn was_found_overdue(&self, now: Moment, rules: PoolRules) -> bool {
        self.inherited.is_some_and(|(record, seen)| {
            let limit = match record.state {
                Recorded::Held(Hold::PoolDisconnected) if !rules.autonomy => Some(self.grace()),
                Recorded::Held(Hold::Autonomous) => {
                    self.facts.as_ref().and_then(|it| match it.autonomy {
                        Autonomy::For(limit) => Some(limit),
                        Autonomy::None | Autonomy::Forever => None,
                    })
                }
                Recorded::Held(_) => rules.max_hold,
                Recorded::Lost(_) | Recorded::Returning => None,
            };
            now.since(seen) < BRAKE_LINGERS && limit.is_some_and(|it| seen.since(record.since) > it)
        })
    }

    fn pool_on_silence(
        &self,
        now: Moment,
        since: Moment,
        rules: Option<PoolRules>,
    ) -> Result<Hold, Loss> {
        let graced = now.since(since.max(self.last_life)) < self.grace();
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
}
