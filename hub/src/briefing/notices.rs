//! Keeps the controller's eviction notice for peers, and what such notices say of this node.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use holdfast_proto::evictions::{EvictionNotice, MAX_EVICTED};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::cloud::{Cloud, WatchState};
use crate::identity::Trust;
use crate::journal::{Earlier, Journal};
use crate::pod_reports::Evicted;
use crate::uplink::Uplink;

/// By then the cloud's own deletions have reached the cache, and its copy on disk.
const FORGET_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Kept {
    /// As the cloud last had it, at a time when its changes applied.
    carried: Option<EvictionNotice>,
    evicted: Evicted,
}

pub(super) struct Notices {
    node_name: NodeName,
    trust: Arc<Trust>,
    kept: Kept,
    journal: Journal<Kept>,
    earlier: Earlier<Kept>,
    carried: watch::Sender<Option<EvictionNotice>>,
    evicted: watch::Sender<Arc<Evicted>>,
}

impl Notices {
    pub(super) async fn open(node_name: NodeName, file: PathBuf, trust: Arc<Trust>) -> Self {
        let (journal, mut earlier) = Journal::<Kept>::open(file, "the eviction notices").await;
        let kept = earlier.at_once().unwrap_or_default();
        Self {
            carried: watch::Sender::new(kept.carried.clone()),
            evicted: watch::Sender::new(Arc::new(kept.evicted.clone())),
            node_name,
            trust,
            kept,
            journal,
            earlier,
        }
    }

    pub(super) fn carried(&self) -> watch::Receiver<Option<EvictionNotice>> {
        self.carried.subscribe()
    }

    pub(super) fn evicted(&self) -> watch::Receiver<Arc<Evicted>> {
        self.evicted.subscribe()
    }

    /// A notice is taken from the cloud only over a link that has held, or a flicker would stop
    /// pods by way of a peer.
    pub(super) async fn run(
        mut self,
        mut cloud: Cloud,
        mut settled_uplink: watch::Receiver<Uplink>,
        mut heard: mpsc::Receiver<EvictionNotice>,
    ) {
        let mut forget_at = None;
        loop {
            let mut next = self.kept.clone();
            tokio::select! {
                Ok(()) = cloud.pool.changed() => {}
                Ok(()) = settled_uplink.changed() => {}
                Some(notice) = heard.recv() => self.learn(&notice, &mut next.evicted),
                Some(kept) = self.earlier.late() => next = kept,
                () = sleep_until(forget_at.unwrap_or_else(Instant::now)), if forget_at.is_some() => {
                    next.evicted.clear();
                }
                else => return,
            }
            let is_settled = *settled_uplink.borrow() == Uplink::Up;
            forget_at = (is_settled && !next.evicted.is_empty())
                .then(|| forget_at.unwrap_or(Instant::now() + FORGET_AFTER));
            let pool = cloud.pool.borrow();
            if is_settled && pool.watch_state == WatchState::Current {
                let status = pool.object.as_ref().and_then(|pool| pool.status.as_ref());
                next.carried = status.and_then(|status| status.evictions.clone());
            }
            drop(pool);
            self.keep(next);
        }
    }

    fn learn(&self, notice: &EvictionNotice, evicted: &mut Evicted) {
        let Some(mut statement) = self.trust.verify_notice(notice) else {
            return tracing::warn!("a peer's eviction notice is not the controller's; ignoring it");
        };
        let uids = statement.pods.remove(self.node_name.as_str());
        for uid in uids.into_iter().flatten() {
            if !evicted.contains_key(&uid) && evicted.len() < MAX_EVICTED {
                tracing::info!(uid, "the cloud has evicted a pod of this node; stopping it");
                evicted.insert(uid, statement.at.0);
            }
        }
    }

    fn keep(&mut self, next: Kept) {
        if next.carried != self.kept.carried {
            self.carried.send_replace(next.carried.clone());
        }
        if next.evicted != self.kept.evicted {
            self.evicted.send_replace(Arc::new(next.evicted.clone()));
        }
        if next != self.kept {
            self.journal.save(Some(next.clone()));
            self.kept = next;
        }
    }
}
