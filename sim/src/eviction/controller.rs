//! The cloud controller: the real judge and planner, and writes that race.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_core::policy::{
    Judge, NodeFacts, NodeReady, NodeState, PodReady, Renewal, Renewer, TaintWrite, Verdict, Write,
    plan_past_refusals, plan_taints, renew_time_step,
};

use super::Plant;
use super::api::{Lease, Node, POOLS};
use super::world::{Event, Ms, SECOND, World, moment};

/// Those with a number are for that run of the controller's watches.
pub enum ControllerEvent {
    Lease(u32, usize, Lease),
    Node(u32, usize, Node),
    Relist(u32),
    /// It holds if the object is still of this version.
    Write(usize, u64, Request),
}

pub enum Request {
    /// With this `renewTime`.
    Renew(i64),
    Probe,
    Taint(TaintWrite),
    Planned(Write<u32>),
}

#[derive(Default)]
pub struct Controller {
    pub running: bool,
    /// A standby sees everything and writes nothing.
    pub standby: bool,
    /// Its watches are stuck at a version that etcd has forgotten.
    pub is_blind: bool,
    /// It started while the API server was away, so its lists end only when that is back.
    pub awaits_lists: bool,
    pub run: u32,
    pub judge: Judge,
    /// Each lease as last seen, with the latest `renewTime` ever and when that was seen.
    pub leases: Vec<(Lease, (i64, Ms))>,
    pub nodes: Vec<(Node, NodeState)>,
    /// When the last event of each of the two watches arrives; a watch keeps its order.
    pub arrivals: [Ms; 2],
    /// When the election sent the request that the API server has not answered.
    pub round_began: Option<Ms>,
    /// The pods whose last write was refused.
    pub refused: BTreeSet<u32>,
}

impl World {
    pub fn controller_works(&self) -> bool {
        let controller = &self.controller;
        let is_blind = controller.is_blind && !self.planted(Plant::NoRelist);
        controller.running && !controller.standby && !is_blind && !self.is_api_away()
    }

    /// What the webhook says when the stock controller gives a node up.
    pub fn controller_vouches_for(&self, node: usize) -> bool {
        let (judge, name) = (&self.controller.judge, self.names[node].as_str());
        let is_asked = self.controller.running && !self.planted(Plant::NoVouching);
        is_asked && judge.vouches_for(moment(self.now), name)
    }

    pub fn handle_controller(&mut self, event: ControllerEvent) {
        let current = self.controller.run;
        match event {
            ControllerEvent::Lease(run, node, lease) if run == current => {
                self.see_lease(node, lease, true);
            }
            ControllerEvent::Node(run, node, object) if run == current => {
                self.see_node(node, object);
            }
            ControllerEvent::Relist(run) if run == current => self.relist(),
            // A controller that has died may have sent a write, or not.
            ControllerEvent::Write(node, version, request)
                if self.controller.running || self.rng.bool() =>
            {
                self.apply(node, version, request);
            }
            _ => {}
        }
    }

    fn apply(&mut self, node: usize, version: u64, request: Request) {
        match request {
            Request::Planned(Write::Tolerations(id, tolerations)) => {
                let first = self.api.nodes[node].pods.first_mut();
                if let Some(pod) = first.filter(|it| it.id == id && self.edges[node].refuses_pod) {
                    pod.restore_refused = tolerations.lifted.is_empty().then_some(self.now);
                    self.controller.refused.insert(id);
                    return;
                }
                self.controller.refused.remove(&id);
                self.write_pods(node, |pod| {
                    let is_meant = (pod.id, pod.version) == (id, version);
                    if is_meant {
                        pod.state.tolerations.clone_from(&tolerations);
                    }
                    is_meant
                });
            }
            Request::Planned(Write::PodReady(_, false)) if self.planted(Plant::NoUnready) => {}
            Request::Planned(Write::PodReady(id, ready)) => self.write_pods(node, |pod| {
                let is_meant = (pod.id, pod.version) == (id, version);
                if is_meant {
                    pod.state.ready = if ready {
                        PodReady::True
                    } else {
                        PodReady::Overridden
                    };
                }
                is_meant
            }),
            Request::Renew(_) | Request::Probe if self.api.leases[node].version != version => {}
            Request::Renew(time) => {
                self.tally.last_resorts += 1;
                self.write_lease(node, time, Renewer::Cloud);
            }
            Request::Probe => self.api.leases[node].is_probed = true,
            _ if self.api.nodes[node].version != version => {}
            Request::Planned(Write::Record { record: None, .. })
                if self.planted(Plant::KeepsRecord) => {}
            Request::Planned(Write::Record { record, excluded }) => {
                self.write_node(node, |it| (it.record, it.excluded) = (record, excluded));
            }
            Request::Planned(Write::NodeUnknown(reason)) => {
                self.write_node(node, |it| it.ready = NodeReady::Unknown(reason));
            }
            Request::Taint(write) => self.write_node(node, |object| {
                object.closed = write == TaintWrite::Close;
                object.tainted |= write == TaintWrite::Evict;
            }),
        }
    }

    pub fn controller_step(&mut self) {
        let now = moment(self.now);
        if self.planted(Plant::NoBrake) {
            self.invent_connected_sites();
        }
        if !self.controller.running || self.controller.standby {
            return self.controller.judge.handle_tick(now);
        }
        for name in self.controller.judge.poll_renewals(now) {
            let node = self.index_of(&name);
            if let Some(node) = node.filter(|_| !self.planted(Plant::NoLastResort)) {
                let (lease, (latest, seen)) = &self.controller.leases[node];
                let step = renew_time_step(Duration::from_millis(self.now - seen));
                self.send(
                    node,
                    lease.version,
                    Request::Renew(latest + step.as_micros() as i64),
                );
            }
        }
        (0..self.names.len()).for_each(|node| self.carry_out_ruling(node));
        if self.now.is_multiple_of(500) {
            for pool in 0..POOLS.len() {
                self.publish_roster(pool);
                self.publish_mesh(pool);
            }
        }
    }

    fn invent_connected_sites(&mut self) {
        let (judge, now) = (&mut self.controller.judge, moment(self.now));
        let renewal = Renewal {
            by: Renewer::Peer,
            interval: Duration::from_secs(10),
        };
        for site in ["x", "y", "z"] {
            let facts = NodeFacts {
                pool: Some(site.into()),
                ..NodeFacts::default()
            };
            judge.handle_node(now, site, facts);
            judge.handle_renewal(now, site, &renewal);
        }
    }

    fn send(&mut self, node: usize, version: u64, request: Request) {
        let is_late = matches!(request, Request::Renew(_)) && self.planted(Plant::LateLastResort);
        let delay = self.rng.u64(5..200) + if is_late { 5 * SECOND } else { 0 };
        let write = ControllerEvent::Write(node, version, request);
        self.after(delay, Event::Controller(write));
    }

    fn carry_out_ruling(&mut self, node: usize) {
        let (now, name, controller) = (
            moment(self.now),
            self.names[node].as_str(),
            &self.controller,
        );
        let Some(ruling) = controller.judge.ruling(now, name) else {
            return;
        };
        let ((seen, state), (lease, _)) = (&controller.nodes[node], &controller.leases[node]);
        let mut pods = std::borrow::Cow::from(&seen.pods);
        match self.plant {
            Some(Plant::NoLifting) => pods.to_mut().clear(),
            Some(Plant::ReadiesAll) => (pods.to_mut().iter_mut())
                .filter(|pod| pod.state.ready == PodReady::False)
                .for_each(|pod| pod.state.ready = PodReady::Overridden),
            _ => {}
        }
        let shown = pods.iter().map(|pod| (&pod.id, &pod.state));
        let taint = plan_taints(
            ruling,
            state,
            seen.closed,
            shown.clone().map(|(_, pod)| pod),
        );
        let taint = taint.filter(|_| !self.planted(Plant::NoOwnTaints));
        let mut requests = Vec::from_iter(taint.map(|it| (seen.version, Request::Taint(it))));
        if ruling.verdict == Verdict::Connected && controller.judge.wants_probe(now, name) {
            requests.push((lease.version, Request::Probe));
        }
        let is_refused = |id: &u32| controller.refused.contains(id);
        for write in plan_past_refusals(now, ruling, state, shown, is_refused) {
            let version = match &write {
                Write::Tolerations(id, _) | Write::PodReady(id, _) => {
                    (pods.iter().find(|pod| pod.id == *id)).map_or(0, |pod| pod.version)
                }
                Write::Record { .. } | Write::NodeUnknown(_) => seen.version,
            };
            requests.push((version, Request::Planned(write)));
        }
        for (version, request) in requests {
            self.send(node, version, request);
        }
    }
}
