//! What the hub says of its pool: in its log, on its admin port and in the `NodePool`.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::pool::{Delegation, NodeName, PoolHub};
use holdfast_proto::node_pool::NodePool;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::delegate;
use super::wire::texts;
use crate::cloud::{Cloud, WatchState};

/// The pool as one hub sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteStatus {
    /// The pool's name, if the node is in one.
    pub name: Option<String>,
    /// The epoch of its roster.
    pub epoch: u64,
    /// Its members.
    pub members: Vec<String>,
    /// Its leader, while one is known.
    pub leader: Option<String>,
    /// The Raft term.
    pub term: u64,
    /// The members that the pool has agreed are dead.
    pub dead: Vec<String>,
    /// The members whose leases this hub renews.
    pub delegating_for: Vec<String>,
    /// The members whose hubs do not answer this one.
    #[serde(default)]
    pub unheard: Vec<String>,
}

impl SiteStatus {
    pub(crate) fn has_member(&self, node: &NodeName) -> bool {
        self.members.iter().any(|name| name == node.as_str())
    }

    pub(super) fn of(hub: &PoolHub, now: Moment, delegating_for: Vec<String>) -> Self {
        let Some(roster) = hub.roster() else {
            return Self::default();
        };
        Self {
            name: Some(roster.pool().to_owned()),
            epoch: roster.epoch(),
            members: roster
                .members()
                .iter()
                .map(|member| member.name.to_string())
                .collect(),
            leader: hub.leader().map(NodeName::to_string),
            term: hub.term().map_or(0, |(_, term)| term),
            dead: texts(hub.dead()),
            delegating_for,
            unheard: hub.unheard(now).map(NodeName::to_string).collect(),
        }
    }

    /// Takes on `next`, logs what changed, and says whether anything did.
    pub(super) fn become_and_log(&mut self, next: Self) -> bool {
        if (&self.name, &self.members) != (&next.name, &next.members) {
            tracing::info!(
                pool = next.name,
                members = next.members.len(),
                "the pool's members changed"
            );
        }
        if self.leader != next.leader {
            match &next.leader {
                Some(leader) => tracing::info!(leader, term = next.term, "the pool has a leader"),
                None => tracing::info!("the pool has no leader"),
            }
        }
        if self.dead != next.dead {
            tracing::info!(dead = ?next.dead, "the pool's verdict changed");
        }
        if self.unheard != next.unheard {
            tracing::info!(peers = ?next.unheard, "the hubs that this one cannot reach changed");
        }
        if self.delegating_for != next.delegating_for {
            tracing::info!(peers = ?next.delegating_for, "the leases that this hub renews changed");
        }
        std::mem::replace(self, next) != *self
    }
}

/// The latest renewals that this hub has tried.
#[derive(Debug, Default)]
pub(super) struct Delegations {
    /// Until when each counts as current, and whether it was stored.
    latest: BTreeMap<NodeName, (Moment, bool)>,
}

impl Delegations {
    pub fn record(
        &mut self,
        now: Moment,
        delegation: &Delegation,
        result: &Result<(), delegate::Error>,
    ) {
        if matches!(result, Err(delegate::Error::Overtaken)) {
            return;
        }
        let until = now + delegation.proof.interval + Duration::from_secs(6);
        let before = self
            .latest
            .insert(delegation.node.clone(), (until, result.is_ok()));
        if let Err(error) = result
            && before.is_none_or(|(_, stored)| stored)
        {
            tracing::warn!(peer = %delegation.node, %error, "cannot renew a peer's lease");
        }
    }

    pub fn current(&mut self, now: Moment) -> Vec<String> {
        self.latest.retain(|_, (until, _)| now < *until);
        let stored = self.latest.iter().filter(|(_, (_, stored))| *stored);
        stored.map(|(name, _)| name.to_string()).collect()
    }
}

/// Writes the hub's name into `status.leader` whenever it leads and the pool says otherwise.
pub(super) async fn report_leadership(
    me: NodeName,
    mut status: watch::Receiver<SiteStatus>,
    mut cloud: Cloud,
) {
    const PAUSE: Duration = Duration::from_secs(1);
    const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
    loop {
        let due = unreported(&me, &status.borrow_and_update(), &mut cloud);
        let client = cloud.client.borrow().clone();
        if let Some((pool, client)) = due.zip(client) {
            let patch = Patch::Merge(serde_json::json!({ "status": { "leader": me } }));
            let pools = Api::<NodePool>::all(client);
            let result = pools
                .patch_status(&pool, &PatchParams::default(), &patch)
                .await;
            let failed =
                result.inspect_err(|error| tracing::debug!(%error, "cannot report the leader"));
            tokio::time::sleep(failed.map_or(PAUSE_AFTER_FAILURE, |_| PAUSE)).await;
            continue;
        }
        tokio::select! {
            Ok(()) = status.changed() => {}
            Ok(()) = cloud.pool.changed() => {}
            else => return,
        }
    }
}

/// The pool's name, if it is this hub's turn to write to it.
fn unreported(me: &NodeName, status: &SiteStatus, cloud: &mut Cloud) -> Option<String> {
    let seen = cloud.pool.borrow_and_update();
    let pool = seen
        .object
        .as_ref()
        .filter(|_| seen.watch_state == WatchState::Current)?;
    let published = pool.status.as_ref()?;
    let leads = status.leader.as_deref() == Some(me.as_str())
        && published.epoch.unsigned_abs() == status.epoch;
    (leads && published.leader != status.leader).then(|| pool.name_any())
}
