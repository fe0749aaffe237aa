//! Weighs the renewals of all leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::trail::Trail;
use super::witness::time_to_delegate;
use super::{NodeFacts, PoolRules, Renewal, Renewer, Ruling, Verdict};
use crate::Moment;

/// Tells cut-off nodes from dead ones.
///
/// Call the `handle_*` methods as objects change, in the order of each watch; nodes, pools and
/// leases may come in any order. Once all three have been listed, call [`Self::poll_renewals`] and
/// [`Self::ruling`] several times a second. A standby makes only the `handle_*` calls.
#[derive(Debug, Default)]
pub struct Judge {
    trails: BTreeMap<String, Trail>,
    members: BTreeMap<String, BTreeSet<String>>,
    rules: BTreeMap<String, PoolRules>,
    settles: BTreeMap<String, Duration>,
}

impl Judge {
    /// A pool appeared or changed. A pool that the judge was not told of has the default rules.
    pub fn handle_pool(&mut self, pool: &str, rules: PoolRules) {
        self.rules.insert(pool.to_owned(), rules);
    }

    /// How long a held or lost member of a pool must renew its own lease before its absence is
    /// over. In a pool that the judge was not told this of, one renewal is enough.
    pub fn handle_settle(&mut self, pool: &str, settle: Duration) {
        self.settles.insert(pool.to_owned(), settle);
    }

    /// A pool is gone. Its members' facts change through [`Self::handle_node`].
    pub fn handle_pool_removed(&mut self, pool: &str) {
        self.rules.remove(pool);
        self.settles.remove(pool);
    }

    /// A node appeared or changed.
    pub fn handle_node(&mut self, now: Moment, node: &str, facts: NodeFacts) {
        self.leave_pool(node);
        if let Some(pool) = &facts.pool {
            let members = self.members.entry(pool.clone()).or_default();
            members.insert(node.to_owned());
        }
        self.trail(now, node).handle_facts(now, facts);
    }

    /// A node is gone.
    pub fn handle_node_removed(&mut self, node: &str) {
        self.leave_pool(node);
        self.trails.remove(node);
    }

    /// A list showed a renewal that had not been seen. Its age is unknown, so it proves nothing.
    pub fn handle_lease_listed(&mut self, now: Moment, node: &str, renewal: &Renewal) {
        self.trail(now, node).handle_listed(now, renewal);
    }

    /// The watch showed a lease's `renewTime` change, be it by this controller's own write.
    pub fn handle_renewal(&mut self, now: Moment, node: &str, renewal: &Renewal) {
        let pool = self.trails.get(node).and_then(Trail::pool);
        let settle = pool.and_then(|pool| self.settles.get(pool)).copied();
        self.trail(now, node)
            .handle_renewal(now, renewal, settle.unwrap_or_default());
        if let Renewer::Own { alive_peers, .. } = &renewal.by {
            self.hear_witness(now, node, alive_peers);
        }
    }

    /// A pod on the node is ready again, after a controller had made it unready. On a node that
    /// has been given up, only its kubelet does that.
    pub fn handle_pod_revived(&mut self, now: Moment, node: &str) {
        if let Some(trail) = self.trails.get_mut(node) {
            trail.handle_kubelet_write(now);
        }
    }

    /// A lease is gone.
    pub fn handle_lease_removed(&mut self, now: Moment, node: &str) {
        match self.trails.get_mut(node) {
            Some(trail) if trail.facts.is_some() => trail.handle_lease_removed(now),
            _ => self.handle_node_removed(node),
        }
    }

    /// The watch on leases broke, so renewals may have been missed.
    pub fn handle_gap(&mut self, now: Moment) {
        for trail in self.trails.values_mut() {
            trail.restart_evidence(now);
        }
    }

    /// The nodes whose leases the controller must renew now, each on condition that it is still as
    /// last seen. A node comes up again a second later unless a renewal is seen. Those that have
    /// waited longest come first, since the API server may not take them all.
    pub fn poll_renewals(&mut self, now: Moment) -> Vec<String> {
        for trail in self.trails.values_mut() {
            trail.drop_stale_finding(now);
        }
        let due = self.trails.iter().filter(|(_, trail)| {
            trail.is_renewal_due(now)
                && self.is_managed(trail)
                && !matches!(self.verdict(now, trail), Some(Verdict::Lost(_)))
        });
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|(_, trail)| trail.last_renewed);
        let due: Vec<String> = due.into_iter().map(|(node, _)| node.clone()).collect();
        for node in &due {
            self.trail(now, node).handle_renewal_attempt(now);
        }
        due
    }

    /// The ruling on a node; `None` if the node is unknown.
    pub fn ruling(&self, now: Moment, node: &str) -> Option<Ruling> {
        let trail = self.trails.get(node)?;
        Some(Ruling {
            verdict: self.verdict(now, trail)?,
            away_since: trail.away_since(),
        })
    }

    fn is_managed(&self, trail: &Trail) -> bool {
        let facts = trail.facts.as_ref();
        facts.is_some_and(|facts| facts.pool.is_some() || facts.autonomy != super::Autonomy::None)
    }

    fn verdict(&self, now: Moment, trail: &Trail) -> Option<Verdict> {
        let pool = trail.pool();
        let rules = pool.map(|pool| self.rules.get(pool).copied().unwrap_or_default());
        let verdict = trail.verdict(now, rules, || {
            let members = pool.and_then(|pool| self.members.get(pool));
            let mut peers = members
                .into_iter()
                .flatten()
                .filter_map(|peer| self.trails.get(peer));
            peers.any(|peer| peer.run.is_open(now, peer.interval))
        });
        verdict.map(|verdict| match verdict {
            // Else the controller and the kubelet would undo each other's writes until it renews.
            Verdict::Lost(_) if trail.is_stirring(now) => Verdict::Undecided,
            verdict => verdict,
        })
    }

    fn hear_witness(&mut self, now: Moment, witness: &str, alive_peers: &[String]) {
        let pool = self.trails.get(witness).and_then(Trail::pool);
        let Some(members) = pool.and_then(|pool| self.members.get(pool)) else {
            return;
        };
        for peer in alive_peers.iter().filter(|peer| members.contains(*peer)) {
            if let Some(trail) = self.trails.get_mut(peer) {
                trail.handle_life(now);
            }
        }
        for peer in members {
            let both = self.trails.get(witness).zip(self.trails.get(peer));
            let outlasted = both.is_some_and(|(witness, peer)| {
                let span = time_to_delegate(witness.interval.max(peer.interval));
                witness.run.outlasts(peer.last_life, span, witness.interval)
            });
            if outlasted && let Some(trail) = self.trails.get_mut(peer) {
                trail.convict(now);
            }
        }
    }

    fn trail(&mut self, now: Moment, node: &str) -> &mut Trail {
        let entry = self.trails.entry(node.to_owned());
        entry.or_insert_with(|| Trail::new(now))
    }

    fn leave_pool(&mut self, node: &str) {
        if let Some(pool) = self.trails.get(node).and_then(Trail::pool)
            && let Some(members) = self.members.get_mut(pool)
        {
            members.remove(node);
            if members.is_empty() {
                self.members.remove(pool);
            }
        }
    }
}
