//! Weighs the renewals of all leases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::brake::{Brake, Site};
use super::history::NodeHistory;
use super::mesh::Mesh;
use super::pace::{CONCURRENCY, MAX_PENDING};
use super::witness::time_to_delegate;
use super::{DeafPair, HubSign, NodeFacts, PoolRules, Renewal, Renewer, Ruling, Verdict};
use crate::Moment;

/// Tells cut-off nodes from dead ones.
///
/// Call the `handle_*` methods as objects change, in the order of each watch; nodes, pools and
/// leases may come in any order. Once all three have been listed, call [`Self::poll_renewals`] and
/// [`Self::ruling`] several times a second. A standby makes only the `handle_*` calls,
/// [`Self::handle_tick`] among them.
#[derive(Debug, Default)]
pub struct Judge {
    histories: BTreeMap<String, NodeHistory>,
    members: BTreeMap<String, BTreeSet<String>>,
    rules: BTreeMap<String, PoolRules>,
    settles: BTreeMap<String, Duration>,
    meshes: BTreeMap<String, Mesh>,
    brake: Brake,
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

    /// Has the judge follow who can hear whom in a pool. The first call counts: it gives the
    /// members that an earlier controller knew, and its [`Self::deaf_pairs`]. In a pool that the
    /// judge was not told this of, all hear each other.
    pub fn handle_mesh<'a>(
        &mut self,
        pool: &str,
        known: impl IntoIterator<Item = &'a str>,
        deaf: impl IntoIterator<Item = DeafPair<'a>>,
    ) {
        self.meshes.entry(pool.to_owned()).or_insert_with(|| {
            let mut mesh = Mesh::recall(known, deaf);
            let members = self.members.get(pool).into_iter().flatten();
            members.for_each(|member| mesh.join(member));
            mesh
        });
    }

    /// A pool is gone. Its members' facts change through [`Self::handle_node`].
    pub fn handle_pool_removed(&mut self, pool: &str) {
        self.rules.remove(pool);
        self.settles.remove(pool);
        self.meshes.remove(pool);
    }

    /// A node appeared or changed.
    pub fn handle_node(&mut self, now: Moment, node: &str, facts: NodeFacts) {
        let known = self
            .histories
            .get(node)
            .and_then(|history| history.facts.as_ref());
        let has_moved = known.is_some_and(|known| known.pool != facts.pool);
        if has_moved {
            self.leave_pool(node);
        }
        if let Some(pool) = &facts.pool {
            if let Some(mesh) = self.meshes.get_mut(pool) {
                // What was recalled of it is from an earlier stay.
                if has_moved {
                    mesh.leave(node);
                }
                mesh.join(node);
            }
            let members = self.members.entry(pool.clone()).or_default();
            members.insert(node.to_owned());
        }
        self.history(now, node).handle_facts(now, facts);
    }

    /// A node is gone.
    pub fn handle_node_removed(&mut self, node: &str) {
        self.leave_pool(node);
        self.histories.remove(node);
    }

    /// A list showed a renewal that had not been seen. Its age is unknown, so it proves nothing.
    pub fn handle_lease_listed(&mut self, now: Moment, node: &str, renewal: &Renewal) {
        self.history(now, node).handle_listed(now, renewal);
    }

    /// What a node's own renewal shows of its hub. Call it just before [`Self::handle_renewal`].
    pub fn handle_hub_sign(&mut self, now: Moment, node: &str, sign: &HubSign) {
        if let Some(history) = self.histories.get(node)
            && let Some(pool) = history.pool()
            && let Some((mesh, members)) = self.meshes.get_mut(pool).zip(self.members.get(pool))
        {
            let liveness =
                |peer: &str| Some(self.histories.get(peer)?.liveness(now, history.interval));
            mesh.handle_sign(now, (node, members), sign, liveness);
        }
    }

    /// The watch showed a lease's `renewTime` change, be it by this controller's own write.
    pub fn handle_renewal(&mut self, now: Moment, node: &str, renewal: &Renewal) {
        let pool = self.histories.get(node).and_then(NodeHistory::pool);
        let settle = pool.and_then(|pool| self.settles.get(pool)).copied();
        self.history(now, node)
            .handle_renewal(now, renewal, settle.unwrap_or_default());
        if let Renewer::Own { alive_peers, .. } = &renewal.by {
            self.hear_witness(now, node, alive_peers);
        }
    }

    /// A pod on the node is ready again, after a controller had made it unready. On a node that
    /// has been given up, only its kubelet does that.
    pub fn handle_pod_revived(&mut self, now: Moment, node: &str) {
        if let Some(history) = self.histories.get_mut(node) {
            history.handle_kubelet_write(now);
        }
    }

    /// A lease is gone.
    pub fn handle_lease_removed(&mut self, now: Moment, node: &str) {
        match self.histories.get_mut(node) {
            Some(history) if history.facts.is_some() => history.handle_lease_removed(now),
            _ => self.handle_node_removed(node),
        }
    }

    /// The watch on leases broke, or the API server did not answer, so renewals may have been
    /// missed or could not be made.
    pub fn handle_gap(&mut self, now: Moment) {
        for history in self.histories.values_mut() {
            history.handle_gap(now);
        }
    }

    /// Time has passed. [`Self::poll_renewals`] does this too.
    pub fn handle_tick(&mut self, now: Moment) {
        for history in self.histories.values_mut() {
            history.drop_stale_finding(now);
        }
        let dark_since = |node: &String| self.histories.get(node)?.dark_since(now);
        let pools = self.members.iter().map(|(pool, members)| {
            let last_to_go = (members.iter()).try_fold(Moment::default(), |last, it| {
                Some(last.max(dark_since(it)?))
            });
            (Site::Pool(pool), last_to_go)
        });
        let lone = (self.histories.iter())
            .filter(|(_, history)| history.pool().is_none() && self.is_managed(history))
            .map(|(node, history)| (Site::Lone(node), history.dark_since(now)));
        let sites = Vec::from_iter(pools.chain(lone));
        self.brake.handle_sites(now, &sites);
    }

    /// The nodes whose leases the controller must renew now, each on condition that it is still as
    /// last seen. A node comes up again a second later unless a renewal is seen. The API server
    /// may not take them all, so there are no more than a lane holds: Ready nodes first, and of
    /// those the ones that have waited longest.
    pub fn poll_renewals(&mut self, now: Moment) -> Vec<String> {
        self.handle_tick(now);
        let mut due = Vec::from_iter(
            self.histories
                .iter()
                .filter(|(_, it)| it.is_renewal_due(now)),
        );
        due.sort_by_key(|(_, history)| (!history.lease_guards_pods(), history.last_renewed));
        let due = due
            .into_iter()
            .filter(|(node, it)| self.keeps_lease(now, node, it));
        let due = Vec::from_iter(due.take(MAX_PENDING).map(|(node, _)| node.clone()));
        for node in &due {
            self.history(now, node).handle_renewal_attempt(now);
        }
        due
    }

    /// Whether the API server is too slow for the renewals that keep pods ready. A few leases that
    /// cannot be written do not count.
    pub fn renewals_lag(&self, now: Moment) -> bool {
        let mut late = (self.histories.iter())
            .filter(|(node, it)| it.is_renewal_pressing(now) && self.keeps_lease(now, node, it));
        late.nth(CONCURRENCY).is_some()
    }

    /// The ruling on a node; `None` if the node is unknown.
    pub fn ruling(&self, now: Moment, node: &str) -> Option<Ruling> {
        let history = self.histories.get(node)?;
        Some(Ruling {
            verdict: self.verdict(now, node, history)?,
            away_since: history.away_since(),
        })
    }

    /// Whether only the brake keeps a node from being lost.
    pub fn is_braked(&self, now: Moment, node: &str) -> bool {
        self.histories.get(node).is_some_and(|history| {
            self.brake.spares(site_of(node, history))
                && (self.unbraked(now, node, history))
                    .is_some_and(|it| history.braked(it).is_some())
        })
    }

    /// Whether the stock controller would be wrong to give a node up: its lease is being kept
    /// fresh, or the cloud itself has just been away.
    pub fn vouches_for(&self, now: Moment, node: &str) -> bool {
        (self.histories.get(node))
            .is_some_and(|it| it.is_looked_after(now) && self.keeps_lease(now, node, it))
    }

    /// Whether a node's lease should have the probe that [`HubSign`] describes.
    pub fn wants_probe(&self, now: Moment, node: &str) -> bool {
        let pool = self.histories.get(node).and_then(NodeHistory::pool);
        (pool.and_then(|pool| self.meshes.get(pool))).is_some_and(|it| it.wants_probe(now, node))
    }

    /// The members of a pool that are no witnesses against others of them.
    pub fn deaf_pairs(&self, pool: &str) -> impl Iterator<Item = DeafPair<'_>> {
        let members = self.members.get(pool);
        let pairs = self.meshes.get(pool).into_iter().flat_map(Mesh::deaf_pairs);
        pairs.filter(move |(witness, node, _)| {
            members.is_some_and(|all| all.contains(*witness) && all.contains(*node))
        })
    }

    fn would_hear(&self, pool: &str, witness: &str, node: &str) -> bool {
        let mesh = self.meshes.get(pool).zip(self.members.get(pool));
        mesh.is_none_or(|(mesh, members)| mesh.would_hear(witness, node, members))
    }

    fn keeps_lease(&self, now: Moment, node: &str, history: &NodeHistory) -> bool {
        self.is_managed(history)
            && !matches!(self.verdict(now, node, history), Some(Verdict::Lost(_)))
    }

    fn is_managed(&self, history: &NodeHistory) -> bool {
        let facts = history.facts.as_ref();
        facts.is_some_and(|facts| facts.pool.is_some() || facts.autonomy != super::Autonomy::None)
    }

    fn verdict(&self, now: Moment, node: &str, history: &NodeHistory) -> Option<Verdict> {
        let verdict = self.unbraked(now, node, history)?;
        let hold = history.braked(verdict).filter(|_| {
            let rules = history
                .pool()
                .and_then(|pool| self.rules.get(pool))
                .copied();
            self.brake.spares(site_of(node, history))
                || history.was_found_overdue(now, rules.unwrap_or_default())
        });
        Some(hold.map_or(verdict, Verdict::Held))
    }

    fn unbraked(&self, now: Moment, node: &str, history: &NodeHistory) -> Option<Verdict> {
        let pool = history.pool();
        let rules = pool.map(|pool| self.rules.get(pool).copied().unwrap_or_default());
        let verdict = history.verdict(now, rules, || {
            let members = pool.and_then(|pool| self.members.get(pool));
            members.into_iter().flatten().any(|name| {
                (self.histories.get(name)).is_some_and(|peer| peer.run.is_open(now, peer.interval))
                    && pool.is_some_and(|pool| self.would_hear(pool, name, node))
            })
        });
        verdict.map(|verdict| match verdict {
            // Else the controller and the kubelet would undo each other's writes until it renews.
            Verdict::Lost(_) if history.is_stirring(now) => Verdict::Undecided,
            verdict => verdict,
        })
    }

    fn hear_witness(&mut self, now: Moment, witness: &str, alive_peers: &[String]) {
        let Some(pool) = self.histories.get(witness).and_then(NodeHistory::pool) else {
            return;
        };
        let pool = pool.to_owned();
        let Some(members) = self.members.get(&pool) else {
            return;
        };
        for peer in alive_peers.iter().filter(|peer| members.contains(*peer)) {
            if let Some(history) = self.histories.get_mut(peer) {
                history.handle_named_alive(now);
            }
        }
        for peer in members {
            let heard = (self.meshes.get(&pool)).and_then(|mesh| mesh.hears_since(witness, peer));
            let both = self.histories.get(witness).zip(self.histories.get(peer));
            let outlasted = both.is_some_and(|(witness, peer)| {
                let span = time_to_delegate(witness.interval.max(peer.interval));
                let silent_since = peer.last_life.max(heard.unwrap_or_default());
                witness.run.outlasts(silent_since, span, witness.interval)
            });
            if outlasted
                && self.would_hear(&pool, witness, peer)
                && let Some(history) = self.histories.get_mut(peer)
            {
                history.convict(now);
            }
        }
    }

    fn history(&mut self, now: Moment, node: &str) -> &mut NodeHistory {
        let entry = self.histories.entry(node.to_owned());
        entry.or_insert_with(|| NodeHistory::new(now))
    }

    fn leave_pool(&mut self, node: &str) {
        if let Some(pool) = self.histories.get(node).and_then(NodeHistory::pool)
            && let Some(members) = self.members.get_mut(pool)
        {
            if let Some(mesh) = self.meshes.get_mut(pool) {
                mesh.leave(node);
            }
            members.remove(node);
            if members.is_empty() {
                self.members.remove(pool);
            }
        }
    }
}

fn site_of<'a>(node: &'a str, history: &'a NodeHistory) -> Site<'a> {
    history.pool().map_or(Site::Lone(node), Site::Pool)
}
