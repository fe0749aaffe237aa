//! From a ruling to the writes that carry it out.

use std::time::Duration;

use super::{
    Hold, NodeReady, NodeState, PodReady, PodState, Reason, Record, Recorded, Ruling, Verdict,
    Write,
};
use crate::Moment;

/// The stock controller watches nodes and pods separately. This long after a taint went, it knows.
const TAINT_SETTLES: Duration = Duration::from_secs(3);
/// A kubelet that has just started may report NotReady for this long without being ill.
const KUBELET_SETTLES: Duration = Duration::from_secs(30);
/// A returning kubelet may report Ready this long before it renews its lease.
const LEASE_FOLLOWS: Duration = Duration::from_secs(11);

/// The writes that may be made now for one node, in any order or in part.
///
/// Call it again when the ruling, the node or one of its pods changes, and every second while the
/// node has a record. A write that must wait for another is not returned until the other is seen.
pub fn plan<'a, K: Clone + 'a>(
    now: Moment,
    ruling: Ruling,
    node: &NodeState,
    pods: impl IntoIterator<Item = (&'a K, &'a PodState)>,
) -> Vec<Write<K>> {
    let mut plan = Plan {
        steady: now.since(node.steady_since),
        since: ruling
            .away_since
            .or(node.record.map(|record| record.since))
            .unwrap_or(now),
        node,
        pods: pods.into_iter().collect(),
        writes: Vec::new(),
    };
    match ruling.verdict {
        Verdict::Connected if ruling.away_since.is_some() => plan.settle(),
        Verdict::Connected => plan.heal(),
        Verdict::Undecided => plan.wait(),
        Verdict::Held(hold) => plan.hold(hold),
        Verdict::Lost(loss) => plan.lose(Recorded::Lost(loss)),
        Verdict::Unmanaged => plan.hand_back(),
    }
    plan.writes
}

/// Like [`plan`], but the node does not wait for pods whose writes the API server refuses. A held
/// one does, since marking it would evict them; [`plan_taints`](super::plan_taints) closes it instead.
pub fn plan_past_refusals<'a, K: Clone + 'a>(
    now: Moment,
    ruling: Ruling,
    node: &NodeState,
    pods: impl Iterator<Item = (&'a K, &'a PodState)> + Clone,
    is_refused: impl Fn(&K) -> bool,
) -> Vec<Write<K>> {
    let mut writes = plan(now, ruling, node, pods.clone());
    let is_stuck = |write: &Write<K>| match write {
        Write::Tolerations(key, _) | Write::PodReady(key, _) => is_refused(key),
        Write::Record { .. } | Write::NodeUnknown(_) => false,
    };
    if !matches!(ruling.verdict, Verdict::Held(_)) && writes.iter().any(is_stuck) {
        writes.retain(is_stuck);
        let others = pods.filter(|(key, _)| !is_refused(key));
        writes.extend(plan(now, ruling, node, others));
    }
    writes
}

struct Plan<'a, 'n, K> {
    steady: Duration,
    since: Moment,
    node: &'n NodeState,
    pods: Vec<(&'a K, &'a PodState)>,
    writes: Vec<Write<K>>,
}

impl<K: Clone> Plan<'_, '_, K> {
    fn hold(&mut self, hold: Hold) {
        self.record(Recorded::Held(hold));
        self.lift();
        let just_ready = self.node.ready == NodeReady::True && self.steady < LEASE_FOLLOWS;
        if self.writes.is_empty() && !just_ready {
            self.mark(Some(match hold {
                Hold::Delegated => Reason::HeartbeatDelegated,
                Hold::PoolDisconnected => Reason::PoolDisconnected,
                Hold::Autonomous | Hold::AutonomousDead => Reason::NodeAutonomy,
            }));
        }
        if hold != Hold::AutonomousDead {
            self.set_ready(PodReady::Overridden, true);
        } else if self.recorded() == Some(Recorded::Held(hold)) {
            self.set_ready(PodReady::True, false);
        }
    }

    fn lose(&mut self, lost: Recorded) {
        // The record goes first, so that a successor finishes the job even if the pool is dark by
        // then. The label stays: several lost nodes would otherwise stop their zone's evictions.
        self.record(lost);
        if self.writes.is_empty() {
            self.set_ready(PodReady::True, false);
            self.mark(Some(Reason::NodeLost));
            self.restore();
        }
    }

    fn wait(&mut self) {
        if self.recorded().is_some_and(Recorded::gives_up) {
            self.record(Recorded::Returning);
        }
        if matches!(self.node.ready, NodeReady::Unknown(_)) {
            self.lift();
        }
        // Heard from since its loss, and away again before its kubelet could repair its pods.
        let returned = match self.recorded() {
            Some(state) => state == Recorded::Returning,
            None => self.node.ready == NodeReady::True,
        };
        if returned {
            self.set_ready(PodReady::Overridden, true);
        }
    }

    /// The link may go again, so a hold stands. The kubelet is not shown its pods yet, and so
    /// cannot repair their readiness.
    fn settle(&mut self) {
        self.wait();
        if self.writes.is_empty() && self.node.ready == NodeReady::True {
            self.set_ready(PodReady::Overridden, true);
        }
    }

    fn heal(&mut self) {
        let settled = match self.node.ready {
            NodeReady::True => !self.node.tainted && self.steady >= TAINT_SETTLES,
            NodeReady::False => self.steady >= KUBELET_SETTLES,
            NodeReady::Unknown(_) => false,
        };
        // A write that marks the node may still be under way. Once the record has changed, it fails.
        let fenced = matches!(self.recorded(), None | Some(Recorded::Returning));
        if settled && fenced {
            self.restore();
            if self.writes.is_empty() {
                self.forget();
            }
        } else if self.node.record.is_some() {
            self.record(Recorded::Returning);
            if matches!(self.node.ready, NodeReady::Unknown(_)) {
                self.lift();
            }
        }
    }

    /// Leaves the node as stock Kubernetes would have it by now.
    fn hand_back(&mut self) {
        let marked = matches!(self.node.ready, NodeReady::Unknown(Some(_)));
        let unknown = matches!(self.node.ready, NodeReady::Unknown(_));
        if marked || (unknown && self.node.record.is_some()) {
            self.set_ready(PodReady::True, false);
        }
        self.restore();
        if self.writes.is_empty() && marked {
            self.mark(None);
        }
        if self.writes.is_empty() {
            self.forget();
        }
    }

    fn recorded(&self) -> Option<Recorded> {
        self.node.record.map(|record| record.state)
    }

    fn owns_label(&self) -> bool {
        self.node.record.is_some_and(|record| record.excluded)
    }

    fn record(&mut self, state: Recorded) {
        let record = Some(Record {
            state,
            since: self.since,
            excluded: self.owns_label() || !self.node.excluded,
        });
        if record != self.node.record || !self.node.excluded {
            let excluded = true;
            self.writes.push(Write::Record { record, excluded });
        }
    }

    fn forget(&mut self) {
        if self.node.record.is_some() {
            self.writes.push(Write::Record {
                record: None,
                excluded: self.node.excluded && !self.owns_label(),
            });
        }
    }

    fn mark(&mut self, reason: Option<Reason>) {
        if self.node.ready != NodeReady::Unknown(reason) {
            self.writes.push(Write::NodeUnknown(reason));
        }
    }

    fn lift(&mut self) {
        for (key, pod) in self.pods.iter().filter(|(_, pod)| pod.active) {
            let lifted = pod.tolerations.lift();
            self.writes
                .extend(lifted.map(|next| Write::Tolerations((*key).clone(), next)));
        }
    }

    fn restore(&mut self) {
        for (key, pod) in &self.pods {
            let restored = pod.tolerations.restore();
            self.writes
                .extend(restored.map(|next| Write::Tolerations((*key).clone(), next)));
        }
    }

    fn set_ready(&mut self, from: PodReady, ready: bool) {
        for (key, pod) in &self.pods {
            if pod.ready == from && (pod.active || !ready) {
                self.writes.push(Write::PodReady((*key).clone(), ready));
            }
        }
    }
}
