//! A whole fleet goes dark at once, and the API server takes only so many writes a second.
//!
//! The judge and the planner are the controller's own. Stock Kubernetes marks the pods of a Ready
//! node unready once its lease has stood still for the node grace.

mod lane;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::{
    Covers, Judge, NodeFacts, NodeReady, NodeState, PodReady, PodState, Renewal, Renewer,
    Toleration, Tolerations, Write, pace, plan, plan_taints,
};

use holdfast_core::policy::pace::Class;

use self::lane::Lane;

const STEP: Duration = Duration::from_millis(10);
const HEARTBEAT: Duration = Duration::from_secs(10);
const NODE_GRACE: Duration = Duration::from_secs(50);
/// Until then, each kubelet renews its own lease.
const DARKNESS: Duration = Duration::from_secs(60);
const END: Duration = Duration::from_hours(2);
const NODES_PER_POOL: usize = 10;
const PODS_PER_NODE: usize = 10;

/// What became of the fleet.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Pods that stock Kubernetes marked unready.
    pub pods_unready: usize,
    /// The longest that a Ready node's lease stood still.
    pub longest_silence: Duration,
    /// From the darkness until every node was held and marked; `None` if the run ended first,
    /// which it does after two hours or soon after a pod turns unready.
    pub all_held_after: Option<Duration>,
    /// The controller's writes until then.
    pub writes: u64,
}

struct Node {
    name: String,
    state: NodeState,
    pods: Vec<(usize, PodState)>,
    renewed: Duration,
    is_closed: bool,
}

impl Node {
    /// Marking it is the last step, and no site comes back.
    fn is_held(&self) -> bool {
        matches!(self.state.ready, NodeReady::Unknown(Some(_)))
    }
}

enum Request {
    Renew(usize),
    /// To new pods, while its own are being lifted.
    Close(usize),
    Correct(usize, Write<usize>),
}

#[derive(Default)]
struct Fleet {
    now: Duration,
    judge: Judge,
    nodes: Vec<Node>,
    /// Renewals, and corrections.
    lanes: [Lane<Request>; 2],
    /// What the API server has been sent, with its lane. It takes them in order.
    sent: VecDeque<(usize, (lane::Object, Request))>,
    outcome: Outcome,
}

/// Runs `nodes` nodes, in pools of ten and with ten pods each, at `rate` writes a second.
pub fn run(nodes: u32, rate: NonZeroU32) -> Outcome {
    let mut fleet = Fleet::default();
    (0..nodes as usize).for_each(|nth| fleet.add_node(nth));
    let mut allowance = 0.0;
    while fleet.now < END
        && (fleet.outcome.pods_unready == 0 || fleet.now < DARKNESS + NODE_GRACE * 2)
    {
        fleet.now += STEP;
        if fleet.now.as_millis().is_multiple_of(pace::PASS.as_millis()) {
            fleet.heartbeats_and_stock();
            if fleet.pass() {
                fleet.outcome.all_held_after = Some(fleet.now.saturating_sub(DARKNESS));
                break;
            }
        }
        allowance += f64::from(rate.get()) * STEP.as_secs_f64();
        while allowance >= 1.0 {
            allowance -= 1.0;
            if !fleet.serve_one() {
                allowance = 0.0;
            }
        }
    }
    fleet.outcome
}

impl Fleet {
    fn moment(&self) -> Moment {
        Moment::after_origin(self.now)
    }

    fn add_node(&mut self, nth: usize) {
        let toleration = |covers| Toleration {
            covers,
            seconds: Some(300),
        };
        let pod = PodState {
            active: true,
            ready: PodReady::True,
            tolerations: Tolerations {
                entries: [Covers::NotReady, Covers::Unreachable]
                    .map(toleration)
                    .into(),
                lifted: Vec::new(),
            },
        };
        self.nodes.push(Node {
            name: format!("{nth:010}"),
            state: NodeState {
                ready: NodeReady::True,
                tainted: false,
                steady_since: self.moment(),
                excluded: false,
                record: None,
            },
            pods: (0..PODS_PER_NODE).map(|key| (key, pod.clone())).collect(),
            renewed: Duration::ZERO,
            is_closed: false,
        });
        self.show(nth);
    }

    fn show(&mut self, nth: usize) {
        let (now, node) = (self.moment(), &self.nodes[nth]);
        let facts = NodeFacts {
            pool: Some(format!("pool-{}", nth / NODES_PER_POOL)),
            ready_unknown: node.state.ready != NodeReady::True,
            record: node.state.record,
            ..NodeFacts::default()
        };
        self.judge.handle_node(now, &node.name, facts);
    }

    fn renew(&mut self, nth: usize, by: Renewer) {
        let (now, node, interval) = (self.moment(), &mut self.nodes[nth], HEARTBEAT);
        node.renewed = self.now;
        (self.judge).handle_renewal(now, &node.name, &Renewal { by, interval });
    }

    fn heartbeats_and_stock(&mut self) {
        let passes = HEARTBEAT.as_millis() / pace::PASS.as_millis();
        let turn = self.now.as_millis() / pace::PASS.as_millis() % passes;
        for nth in 0..self.nodes.len() {
            if self.now < DARKNESS && nth as u128 % passes == turn {
                let (witness, alive_peers) = (true, Vec::new());
                let by = Renewer::Own {
                    witness,
                    alive_peers,
                };
                self.renew(nth, by);
            }
            let node = &mut self.nodes[nth];
            if node.state.ready != NodeReady::True {
                continue;
            }
            let silence = self.now - node.renewed;
            self.outcome.longest_silence = self.outcome.longest_silence.max(silence);
            if silence > NODE_GRACE {
                node.state.ready = NodeReady::Unknown(None);
                for (_, pod) in &mut node.pods {
                    pod.ready = PodReady::Overridden;
                }
                self.outcome.pods_unready += node.pods.len();
                self.show(nth);
            }
        }
    }

    /// The controller's pass. Says whether every node is held, with nothing left to write.
    fn pass(&mut self) -> bool {
        let (now, [renewals, corrections]) = (self.moment(), &mut self.lanes);
        for nth in (self.judge.poll_renewals(now).iter()).flat_map(|name| name.parse()) {
            renewals.offer(now, ((nth, None), Class::default()), Request::Renew(nth));
        }
        let mut is_done = true;
        corrections.gives_way = self.judge.renewals_lag(now);
        let of_a_hold = Class {
            is_to_pod: false,
            can_wait: true,
        };
        for (nth, node) in self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_held())
        {
            if !corrections.has_room(of_a_hold) {
                return false;
            }
            let Some(ruling) = self.judge.ruling(now, &node.name) else {
                continue;
            };
            let states = node.pods.iter().map(|(_, pod)| pod);
            if plan_taints(ruling, &node.state, node.is_closed, states).is_some() {
                corrections.offer(now, ((nth, None), Class::default()), Request::Close(nth));
            }
            let pods = node.pods.iter().map(|(key, pod)| (key, pod));
            let writes = plan(now, ruling, &node.state, pods);
            is_done = false;
            for write in writes {
                let pod = match write {
                    Write::Tolerations(pod, _) | Write::PodReady(pod, _) => Some(pod),
                    Write::Record { .. } | Write::NodeUnknown(_) => None,
                };
                let class = Class::of(&write, ruling.verdict);
                corrections.offer(now, ((nth, pod), class), Request::Correct(nth, write));
            }
        }
        is_done
    }

    /// Says whether there was a write to take.
    fn serve_one(&mut self) -> bool {
        let now = self.moment();
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let started = std::iter::from_fn(|| lane.start_next(now));
            self.sent.extend(started.map(|write| (index, write)));
        }
        let Some((lane, (object, request))) = self.sent.pop_front() else {
            return false;
        };
        self.lanes[lane].finish(object);
        self.outcome.writes += 1;
        match request {
            Request::Renew(nth) => self.renew(nth, Renewer::Cloud),
            Request::Close(nth) => self.nodes[nth].is_closed = true,
            Request::Correct(nth, write) => self.apply(nth, write),
        }
        true
    }

    fn apply(&mut self, nth: usize, write: Write<usize>) {
        let Node { state, pods, .. } = &mut self.nodes[nth];
        match write {
            Write::Record { record, excluded } => {
                (state.record, state.excluded) = (record, excluded)
            }
            Write::NodeUnknown(reason) => state.ready = NodeReady::Unknown(reason),
            Write::Tolerations(pod, tolerations) => pods[pod].1.tolerations = tolerations,
            Write::PodReady(pod, true) => pods[pod].1.ready = PodReady::True,
            Write::PodReady(pod, false) => {
                pods[pod].1.ready = PodReady::Overridden;
                self.outcome.pods_unready += 1;
            }
        }
        self.show(nth);
    }
}
