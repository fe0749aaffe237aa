//! Keeps a new pod from the kubelet until it has seen a NoExecute taint go.
//!
//! The scheduler binds a waiting pod milliseconds after the taint is removed. The kubelet watches
//! its Node and its pods apart, and fails for good a pod that arrives first.

use std::time::Duration;

use holdfast_wire::Version;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::supervisor;

/// A kubelet that does not watch its Node gets its pods after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// From the hub's socket to the kubelet's own store of Nodes.
const INFORMER_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub(crate) struct TaintBarrier {
    removals: TaskTracker,
    /// The newest version of its Node that the kubelet has been sent.
    sent: watch::Sender<Version>,
}

/// Pods wait for as long as this lives.
pub(crate) struct Removal {
    _token: TaskTrackerToken,
    sent: watch::Receiver<Version>,
}

impl Default for TaintBarrier {
    fn default() -> Self {
        let (removals, sent) = (TaskTracker::new(), watch::Sender::default());
        // A closed tracker still gives out tokens, and can be waited for.
        removals.close();
        Self { removals, sent }
    }
}

impl TaintBarrier {
    /// Call it before the write: the pod can be here before the write's answer.
    pub(crate) fn begin_removal(&self) -> Removal {
        Removal {
            _token: self.removals.token(),
            sent: self.sent.subscribe(),
        }
    }

    pub(crate) fn note_node_sent(&self, version: Version) {
        self.sent.send_replace(version);
    }

    pub(crate) async fn until_pods_may_pass(&self) {
        let _ = timeout(2 * LONGEST_WAIT, self.removals.wait()).await;
    }
}

impl Removal {
    /// The Node is without the taint from `version` on.
    pub(crate) fn end_once_seen(mut self, version: Version) {
        supervisor::short_lived(async move {
            let _ = timeout(LONGEST_WAIT, self.sent.wait_for(|sent| *sent >= version)).await;
            sleep(INFORMER_DELAY).await;
            drop(self);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn pods_pass_once_the_kubelet_has_been_sent_the_node_without_its_taint() {
        let (barrier, version) = (TaintBarrier::default(), |it: &str| it.parse().unwrap());
        let is_open = || barrier.until_pods_may_pass().now_or_never().is_some();
        assert!(is_open());
        drop(barrier.begin_removal());
        assert!(is_open(), "a failed write holds nothing back");

        barrier.begin_removal().end_once_seen(version("7"));
        barrier.note_node_sent(version("6"));
        sleep(2 * INFORMER_DELAY).await;
        assert!(!is_open());
        barrier.note_node_sent(version("7"));
        timeout(LONGEST_WAIT / 2, barrier.until_pods_may_pass())
            .await
            .unwrap();
    }
}
