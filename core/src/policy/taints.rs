//! The taints that the controller sets itself.

use super::{NodeReady, NodeState, PodState, Reason, Recorded, Ruling, Verdict};

/// One change of a node's taints, on condition that the node is still as last seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaintWrite {
    /// Keeps new pods off a held node that cannot be marked NotReady, since that would evict a pod
    /// whose time limits are still in force.
    Close,
    /// Undoes [`Self::Close`].
    Reopen,
    /// Sets the stock NoExecute taint on a lost node. The stock controller sets one every 10 s in a
    /// zone, and each held node takes a turn in that queue. It also removes this one.
    Evict,
}

/// The change that may be made now, beside the writes of [`plan`](super::plan).
pub fn plan_taints<'a>(
    ruling: Ruling,
    node: &NodeState,
    is_closed: bool,
    pods: impl IntoIterator<Item = &'a PodState>,
) -> Option<TaintWrite> {
    let recorded = node.record.map(|record| record.state);
    match ruling.verdict {
        Verdict::Undecided => None,
        Verdict::Held(_) => {
            let is_open = node.ready == NodeReady::True && !is_closed;
            let is_limited = |pod: &PodState| pod.active && pod.tolerations.lift().is_some();
            (is_open
                && matches!(recorded, Some(Recorded::Held(_)))
                && pods.into_iter().any(is_limited))
            .then_some(TaintWrite::Close)
        }
        Verdict::Lost(loss) if !node.tainted => {
            let is_marked = node.ready == NodeReady::Unknown(Some(Reason::NodeLost));
            (is_marked && recorded == Some(Recorded::Lost(loss))).then_some(TaintWrite::Evict)
        }
        Verdict::Lost(_) | Verdict::Connected | Verdict::Unmanaged => {
            is_closed.then_some(TaintWrite::Reopen)
        }
    }
}
