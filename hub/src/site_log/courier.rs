//! The log's writes to the cloud.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::site_log::{self, Ledger, Position};
use holdfast_proto::names::LEASE_NAMESPACE;
use holdfast_proto::node_pool::NodePool;
use holdfast_proto::site_leases::{LeaseReport, LeaseReportSpec, TieBreak};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cloud::{self, Failure};

const RENEWALS_EVERY: Duration = Duration::from_secs(30);
/// In case the cloud has lost the last report.
const REPEAT_EVERY: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

/// What the cloud is to learn from this hub.
#[derive(Clone)]
pub(super) struct Dispatch {
    pub pool: String,
    pub position: Position,
    pub ledger: Arc<Ledger>,
}

impl Dispatch {
    /// How long after `last` it is due.
    fn pause_after(&self, last: &Self) -> Duration {
        let news = |it: &Self| {
            let records = it.ledger.records.values();
            let held = records.map(|it| (it.claim.clone(), it.lease.holder.clone(), it.doubt));
            (it.ledger.grants.serial, Vec::from_iter(held))
        };
        match self.ledger.version == last.ledger.version {
            true => REPEAT_EVERY,
            false if news(self) == news(last) => RENEWALS_EVERY,
            false => Duration::ZERO,
        }
    }
}

pub(super) async fn report(
    client: watch::Receiver<Option<Client>>,
    mut dispatches: watch::Receiver<Option<Dispatch>>,
) -> Option<()> {
    let (mut last, mut is_refused) = (None::<(Instant, Dispatch)>, false);
    loop {
        let dispatch = dispatches.wait_for(Option::is_some).await.ok()?.clone()?;
        let due = (last.as_ref()).map(|(at, last)| *at + dispatch.pause_after(last));
        if let Some(due) = due.filter(|due| Instant::now() < *due) {
            tokio::select! {
                _ = dispatches.changed() => {}
                () = sleep_until(due) => {}
            }
            continue;
        }
        let reports = Api::<LeaseReport>::namespaced(client.borrow().clone()?, LEASE_NAMESPACE);
        let spec = LeaseReportSpec::of(dispatch.position, &dispatch.ledger);
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"spec": spec})));
        let sent = cloud::answer(reports.patch_metadata(&dispatch.pool, &params, &patch)).await;
        if let (Err(Failure::Refused(cause)), false) = (&sent, is_refused) {
            tracing::warn!(cause, "cannot tell the cloud who holds the site's Leases");
        }
        is_refused = matches!(sent, Err(Failure::Refused(_)));
        if sent.is_ok() {
            last = Some((Instant::now(), dispatch));
        }
        sleep(sent.map_or(PAUSE_AFTER_FAILURE, |_| PAUSE)).await;
    }
}

/// On condition that the pool is still as it was seen. The pool's watch shows whether it was.
pub(super) async fn break_tie(client: Client, pool: Arc<NodePool>, wanted: site_log::TieBreak) {
    let patch = Patch::Merge(json!({
        "metadata": {"resourceVersion": pool.resource_version()},
        "status": {"tieBreak": TieBreak::from(&wanted)},
    }));
    let (pools, name) = (Api::<NodePool>::all(client), pool.name_any());
    let sent = cloud::answer(pools.patch_status(&name, &PatchParams::default(), &patch)).await;
    if let Err(Failure::Refused(cause)) = sent {
        tracing::warn!(cause, "the cloud does not vote in the site's log");
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}
