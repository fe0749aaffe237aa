//! How the rest of the hub reaches the log.

use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_core::site_log::{Grants, Ledger, Message, Operation, QUORUM_TIMEOUT, Reply};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

pub(super) enum Input {
    Operation(Operation, oneshot::Sender<Reply>),
    Message(NodeName, Message),
    /// This member's release has no log.
    Unable(NodeName),
}

#[derive(Clone, Debug)]
pub(crate) struct SiteLeases {
    pub(super) inbox: mpsc::Sender<Input>,
    /// What the site decides, by the newest word that this hub has.
    pub(crate) grants: watch::Receiver<Arc<Grants>>,
    /// The latest committed state to have reached this hub.
    pub(crate) ledger: watch::Receiver<Arc<Ledger>>,
    /// `None` while the site decides nothing.
    pub(crate) status: watch::Receiver<Option<LogStatus>>,
}

/// The log as one hub sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogStatus {
    pub(crate) leader: Option<NodeName>,
    pub(crate) voters: Vec<NodeName>,
    /// Each Lease's holder, by `namespace/name`.
    pub(crate) holders: std::collections::BTreeMap<String, String>,
}

impl SiteLeases {
    pub(crate) async fn ask(&self, operation: Operation) -> Reply {
        let (reply, replied) = oneshot::channel();
        let asking = async {
            let input = Input::Operation(operation, reply);
            self.inbox.send(input).await.ok()?;
            replied.await.ok()
        };
        // The log's own time-out waits for its disk.
        let reply = tokio::time::timeout(QUORUM_TIMEOUT + QUORUM_TIMEOUT / 4, asking).await;
        reply.ok().flatten().unwrap_or(Reply::Unavailable)
    }
}
