//! The planner is stopped between any two writes, and its successor may rule otherwise.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::at;
use crate::policy::{
    Covers, Hold, Loss, NodeReady, NodeState, PodReady, PodState, Reason, Ruling, TaintWrite,
    Toleration, Tolerations, Verdict, Write, plan, plan_past_refusals, plan_taints,
};

/// A node and its pods, with the part that the kubelet and the stock controller play.
#[derive(Clone, Debug, PartialEq)]
struct World {
    node: NodeState,
    pods: BTreeMap<usize, PodState>,
}

impl World {
    fn writes(&self, verdict: Verdict) -> Vec<Write<usize>> {
        let away_since = (verdict != Verdict::Connected).then_some(at(0));
        plan(
            at(100),
            Ruling {
                verdict,
                away_since,
            },
            &self.node,
            &self.pods,
        )
    }

    fn apply(&mut self, write: Write<usize>) {
        match write {
            Write::Record { record, excluded } => {
                (self.node.record, self.node.excluded) = (record, excluded)
            }
            Write::NodeUnknown(reason) => {
                (self.node.ready, self.node.tainted) = (NodeReady::Unknown(reason), true)
            }
            Write::Tolerations(key, next) => self.pods.get_mut(&key).unwrap().tolerations = next,
            Write::PodReady(key, true) => self.pods.get_mut(&key).unwrap().ready = PodReady::True,
            Write::PodReady(key, false) => {
                self.pods.get_mut(&key).unwrap().ready = PodReady::Overridden
            }
        }
    }

    fn finish(mut self, verdict: Verdict) -> Self {
        for _ in 0..100 {
            match self.writes(verdict).pop() {
                Some(write) => self.apply(write),
                None => return self,
            }
        }
        panic!("the planner does not come to rest on {self:?}");
    }

    /// Makes all writes but those to the first pod's tolerations, and gives the taint that is wanted.
    fn finish_past_refusal(&mut self, verdict: Verdict) -> Option<TaintWrite> {
        let ruling = Ruling {
            verdict,
            away_since: Some(at(0)),
        };
        let is_taken = |write: &Write<usize>| !matches!(write, Write::Tolerations(0, _));
        loop {
            let writes = plan_past_refusals(at(100), ruling, &self.node, self.pods.iter(), |key| {
                *key == 0
            });
            match writes.into_iter().find(is_taken) {
                Some(write) => self.apply(write),
                None => return plan_taints(ruling, &self.node, false, self.pods.values()),
            }
        }
    }

    fn reconnect(&mut self) {
        self.node.ready = NodeReady::True;
        for pod in self
            .pods
            .values_mut()
            .filter(|pod| pod.ready == PodReady::Overridden)
        {
            pod.ready = PodReady::True;
        }
    }

    /// For each pod and taint, how long the stock controller would wait; `None` is for ever.
    fn limits(&self) -> Vec<Option<i64>> {
        let limit = |pod: &PodState, taint| {
            let mut entries = pod.tolerations.entries.iter();
            let first = entries.find(|entry| [taint, Covers::Both].contains(&entry.covers));
            first.map_or(Some(0), |entry| entry.seconds)
        };
        let both = |pod| {
            [
                limit(pod, Covers::NotReady),
                limit(pod, Covers::Unreachable),
            ]
        };
        self.pods.values().flat_map(both).collect()
    }

    fn doomed(&self) -> bool {
        self.node.tainted && self.limits().iter().any(Option::is_some)
    }

    fn readiness(&self) -> Vec<bool> {
        self.pods
            .values()
            .map(|pod| pod.ready == PodReady::True)
            .collect()
    }

    fn is_clean(&self) -> bool {
        self.node.record.is_none()
            && !matches!(self.node.ready, NodeReady::Unknown(Some(_)))
            && self
                .pods
                .values()
                .all(|pod| pod.tolerations.lifted.is_empty())
    }
}

fn worlds() -> impl Strategy<Value = World> {
    let covers = prop::sample::select(vec![Covers::NotReady, Covers::Unreachable, Covers::Both]);
    let toleration = (covers, prop::option::of(0..3_i64))
        .prop_map(|(covers, seconds)| Toleration { covers, seconds });
    let pod =
        (prop::collection::vec(toleration, 0..4), any::<bool>()).prop_map(|(entries, ready)| {
            PodState {
                active: true,
                ready: if ready {
                    PodReady::True
                } else {
                    PodReady::False
                },
                tolerations: Tolerations {
                    entries,
                    lifted: Vec::new(),
                },
            }
        });
    (prop::collection::vec(pod, 0..4), any::<bool>()).prop_map(|(pods, excluded)| World {
        node: NodeState {
            ready: NodeReady::True,
            tainted: false,
            steady_since: at(0),
            excluded,
            record: None,
        },
        pods: pods.into_iter().enumerate().collect(),
    })
}

const HELD: Verdict = Verdict::Held(Hold::Delegated);
const LOST: Verdict = Verdict::Lost(Loss::Dead);

/// Verdicts, each with the choices of the few writes that are made before the next.
fn histories() -> impl Strategy<Value = Vec<(Verdict, Vec<prop::sample::Index>)>> {
    let verdicts = vec![
        Verdict::Connected,
        Verdict::Undecided,
        HELD,
        Verdict::Held(Hold::PoolDisconnected),
        Verdict::Held(Hold::AutonomousDead),
        LOST,
        Verdict::Unmanaged,
    ];
    let choices = prop::collection::vec(any::<prop::sample::Index>(), 0..9);
    prop::collection::vec((prop::sample::select(verdicts), choices), 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_hold_stands_while_the_link_settles(start in worlds()) {
        let mut world = start.finish(HELD);
        world.reconnect();
        world.node.tainted = false;
        let settling = Ruling { verdict: Verdict::Connected, away_since: Some(at(0)) };
        prop_assert_eq!(plan(at(100), settling, &world.node, &world.pods), []);
    }

    #[test]
    fn any_half_done_work_is_harmless_and_can_be_finished(start in worlds(), history in histories()) {
        let mut world = start.clone();
        for (verdict, choices) in history {
            if verdict == Verdict::Connected {
                world.reconnect();
            }
            for choice in choices {
                let writes = world.writes(verdict);
                if writes.is_empty() {
                    world.node.tainted = world.node.ready != NodeReady::True;
                    continue;
                }
                let doomed = world.doomed();
                world.apply(choice.get(&writes).clone());
                let may_evict = matches!(verdict, Verdict::Lost(_) | Verdict::Unmanaged);
                prop_assert!(may_evict || doomed || !world.doomed(), "{verdict:?} left {world:?}");
            }
        }

        let held = world.clone().finish(HELD);
        prop_assert_eq!(held.node.ready, NodeReady::Unknown(Some(Reason::HeartbeatDelegated)));
        prop_assert!(held.node.excluded && !held.doomed());
        prop_assert_eq!(held.readiness(), start.readiness());

        let lost = world.clone().finish(LOST);
        prop_assert!(lost.node.tainted && lost.node.excluded && !lost.readiness().contains(&true));
        prop_assert_eq!(lost.limits(), start.limits());

        let handed_back = world.clone().finish(Verdict::Unmanaged);
        world.reconnect();
        world.node.tainted = false;
        for undone in [handed_back, world.finish(Verdict::Connected)] {
            prop_assert!(undone.is_clean());
            prop_assert_eq!(undone.limits(), start.limits());
            prop_assert_eq!(undone.node.excluded, start.node.excluded);
        }
    }

    #[test]
    fn a_refused_pod_neither_leaves_its_node_open_nor_is_evicted(mut world in worlds()) {
        let is_limited = world.pods.get(&0).is_some_and(|pod| pod.tolerations.lift().is_some());
        let taint = world.finish_past_refusal(HELD);
        prop_assert!(!world.doomed());
        prop_assert!(world.limits().iter().skip(2).all(Option::is_none));
        prop_assert_eq!(taint, is_limited.then_some(TaintWrite::Close));
        prop_assert_eq!(world.node.ready == NodeReady::True, is_limited);
    }

    #[test]
    fn a_refused_pod_does_not_keep_a_lost_nodes_other_pods(start in worlds()) {
        let mut world = start.clone().finish(HELD);
        world.finish_past_refusal(LOST);
        prop_assert!(!world.readiness().contains(&true));
        prop_assert!(world.limits().iter().skip(2).eq(start.limits().iter().skip(2)));
        world.node.tainted = false;
        prop_assert_eq!(world.finish_past_refusal(LOST), Some(TaintWrite::Evict));
    }

    #[test]
    fn a_mark_that_is_under_way_is_fenced_before_anything_is_restored(mut world in worlds()) {
        while let Some(write) = world.writes(HELD).pop().filter(|write| !matches!(write, Write::NodeUnknown(_))) {
            world.apply(write);
        }
        let writes = world.writes(Verdict::Connected);
        let only_the_node = matches!(writes[..], [Write::Record { record: Some(_), .. }]);
        prop_assert!(only_the_node, "{:?}", writes);
    }
}
