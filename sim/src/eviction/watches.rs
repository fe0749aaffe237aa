//! What the controller sees: lists, watches that lag, and an API server that stops answering.

use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::policy::{NodeFacts, NodeReady, NodeState, PoolRules, Renewer};

use super::Plant;
use super::api::{Lease, Node, POOLS};
use super::controller::{Controller, ControllerEvent};
use super::world::{Event, Ms, SECOND, World, moment};

/// The election asks once a second, gives up after four, and finds three too slow.
const ROUND_TIMEOUT: Ms = 4 * SECOND;
const SLOW_ROUND: Ms = 3 * SECOND;

fn facts(node: &Node) -> NodeFacts {
    NodeFacts {
        pool: node.pool.map(|pool| POOLS[pool].to_owned()),
        autonomy: node.autonomy,
        out_of_service: false,
        ready_unknown: matches!(node.ready, NodeReady::Unknown(_)),
        record: node.record,
    }
}

fn state(node: &Node, old: Option<NodeState>, now: Moment) -> NodeState {
    let state = NodeState {
        ready: node.ready,
        tainted: node.tainted,
        steady_since: now,
        excluded: node.excluded,
        record: node.record,
    };
    state.after(old, now)
}

impl World {
    pub fn start_controller(&mut self) {
        let now = moment(self.now);
        let mut controller = Controller {
            running: true,
            awaits_lists: self.is_api_away(),
            run: self.controller.run + 1,
            ..Controller::default()
        };
        let rules = PoolRules {
            autonomy: self.setup.rules.autonomy && !self.planted(Plant::DarkIsLost),
            ..self.setup.rules
        };
        let judge = &mut controller.judge;
        for (pool, (known, deaf)) in POOLS.into_iter().zip(&self.api.meshes) {
            judge.handle_pool(pool, rules);
            // One renewal is a flicker, and the second ends a hold.
            judge.handle_settle(pool, Duration::from_millis(self.timings.interval / 2));
            let deaf =
                (deaf.iter()).map(|(witness, node, why)| (witness.as_str(), node.as_str(), *why));
            if !self.planted(Plant::NoMesh) {
                judge.handle_mesh(pool, known.iter().map(|name| name.as_str()), deaf);
            }
        }
        for ((name, lease), node) in self.names.iter().zip(&self.api.leases).zip(&self.api.nodes) {
            judge.handle_lease_listed(now, name.as_str(), &lease.renewal);
            judge.handle_node(now, name.as_str(), facts(node));
            controller
                .leases
                .push((lease.clone(), (lease.time, self.now)));
            controller
                .nodes
                .push((node.clone(), state(node, None, now)));
        }
        self.controller = controller;
    }

    pub fn show_controller_lease(&mut self, node: usize) {
        let lease = self.api.leases[node].clone();
        self.show(0, ControllerEvent::Lease(self.controller.run, node, lease));
    }

    pub fn show_controller_node(&mut self, node: usize) {
        let object = self.api.nodes[node].clone();
        self.show(1, ControllerEvent::Node(self.controller.run, node, object));
    }

    fn show(&mut self, watch: usize, event: ControllerEvent) {
        if self.controller.is_blind {
            return;
        }
        let longest = if self.rng.u8(..50) == 0 { 800 } else { 40 };
        let lag = self.rng.u64(..longest);
        let arrival = &mut self.controller.arrivals[watch];
        *arrival = (*arrival).max(self.now + lag);
        let delay = *arrival - self.now;
        self.after(delay, Event::Controller(event));
    }

    pub fn see_lease(&mut self, node: usize, lease: Lease, is_live: bool) {
        let (now, name) = (moment(self.now), self.names[node].as_str());
        let (judge, (old, latest)) = (
            &mut self.controller.judge,
            &mut self.controller.leases[node],
        );
        match is_live {
            _ if lease.time == old.time => {}
            true => {
                if matches!(lease.renewal.by, Renewer::Own { .. }) {
                    judge.handle_hub_sign(now, name, &lease.sign);
                }
                judge.handle_renewal(now, name, &lease.renewal);
            }
            false => judge.handle_lease_listed(now, name, &lease.renewal),
        }
        if lease.time > latest.0 {
            *latest = (lease.time, self.now);
        }
        *old = lease;
    }

    pub fn see_node(&mut self, node: usize, object: Node) {
        let (now, name) = (moment(self.now), self.names[node].as_str());
        let (judge, (old, old_state)) =
            (&mut self.controller.judge, &mut self.controller.nodes[node]);
        judge.handle_node(now, name, facts(&object));
        for pod in &object.pods {
            let before = old.pods.iter().find(|it| it.id == pod.id);
            if before.is_some_and(|it| pod.state.ready.revives(it.state.ready)) {
                judge.handle_pod_revived(now, name);
            }
        }
        *old_state = state(&object, Some(*old_state), now);
        *old = object;
    }

    /// The watches show nothing more, until the election notices that versions have gone back.
    pub fn blind_controller(&mut self) {
        self.controller.run += 1;
        self.controller.is_blind = true;
        let noticed = self.rng.u64(100..3 * SECOND);
        if !self.planted(Plant::NoRelist) {
            let relist = ControllerEvent::Relist(self.controller.run);
            self.after(noticed, Event::Controller(relist));
        }
    }

    pub fn relist(&mut self) {
        self.controller.is_blind = false;
        self.controller.judge.handle_gap(moment(self.now));
        for node in 0..self.names.len() {
            self.see_lease(node, self.api.leases[node].clone(), false);
            self.see_node(node, self.api.nodes[node].clone());
        }
    }

    /// The controller learns that the API server is away from its election's rounds.
    pub fn time_election_round(&mut self) {
        let (is_away, now) = (self.is_api_away(), self.now);
        let began = self.controller.round_began.take();
        let lasted = now.saturating_sub(began.unwrap_or(now));
        let has_failed = lasted >= if is_away { ROUND_TIMEOUT } else { SLOW_ROUND };
        if has_failed && !self.planted(Plant::NoGap) {
            self.controller.judge.handle_gap(moment(now));
        }
        let next = now + SECOND;
        self.controller.round_began =
            is_away.then(|| began.filter(|_| !has_failed).unwrap_or(next));
    }
}
