//! The cloud controller: the real judge and planner, behind watches that lag and writes that race.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::policy::{
    Candidate, Judge, NodeFacts, NodeReady, NodeState, PodReady, Renewer, Write, choose_voters,
    plan,
};
use holdfast_core::pool::{Member, Roster};

use super::Plant;
use super::api::{Lease, Node, POOLS};
use super::world::{Event, Ms, World, moment};

pub enum ControllerEvent {
    Lease(u32, usize, Lease),
    Node(u32, usize, Node),
    Renew {
        node: usize,
        version: u64,
        time: i64,
    },
    Write {
        node: usize,
        version: u64,
        write: Write<u32>,
    },
}

#[derive(Default)]
pub struct Controller {
    pub running: bool,
    /// A standby sees everything and writes nothing.
    pub standby: bool,
    run: u32,
    judge: Judge,
    /// Each lease as last seen, and when.
    leases: Vec<(Lease, Ms)>,
    /// Each node as last seen, and when its readiness or taint changed.
    nodes: Vec<(Node, Ms)>,
    /// When the last event of each of the two watches arrives; a watch keeps its order.
    arrivals: [Ms; 2],
    epoch: u64,
}

fn facts(node: &Node) -> NodeFacts {
    NodeFacts {
        pool: node.pool.map(|pool| POOLS[pool].to_owned()),
        autonomy: node.autonomy,
        out_of_service: false,
        ready_unknown: matches!(node.ready, NodeReady::Unknown(_)),
        record: node.record,
    }
}

impl World {
    pub fn start_controller(&mut self) {
        let mut judge = Judge::default();
        // One renewal is a flicker, and the second ends a hold.
        for pool in POOLS {
            judge.handle_settle(pool, Duration::from_millis(self.timings.interval / 2));
        }
        for ((name, lease), node) in self.names.iter().zip(&self.api.leases).zip(&self.api.nodes) {
            judge.handle_lease_listed(moment(self.now), name.as_str(), &lease.renewal);
            judge.handle_node(moment(self.now), name.as_str(), facts(node));
        }
        self.controller = Controller {
            running: true,
            run: self.controller.run + 1,
            judge,
            leases: self
                .api
                .leases
                .iter()
                .map(|lease| (lease.clone(), self.now))
                .collect(),
            nodes: self
                .api
                .nodes
                .iter()
                .map(|node| (node.clone(), self.now))
                .collect(),
            epoch: self.controller.epoch,
            ..Controller::default()
        };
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
        let lag = if self.rng.u8(..50) == 0 {
            self.rng.u64(..800)
        } else {
            self.rng.u64(..40)
        };
        let arrival = &mut self.controller.arrivals[watch];
        *arrival = (*arrival).max(self.now + lag);
        let delay = *arrival - self.now;
        self.after(delay, Event::Controller(event));
    }

    pub fn handle_controller(&mut self, event: ControllerEvent) {
        let (now, controller) = (self.now, &mut self.controller);
        match event {
            ControllerEvent::Lease(run, node, lease) if run == controller.run => {
                controller.judge.handle_renewal(
                    moment(now),
                    self.names[node].as_str(),
                    &lease.renewal,
                );
                controller.leases[node] = (lease, now);
            }
            ControllerEvent::Node(run, node, object) if run == controller.run => {
                controller.judge.handle_node(
                    moment(now),
                    self.names[node].as_str(),
                    facts(&object),
                );
                let (seen, steady_since) = &controller.nodes[node];
                let steady = (seen.ready, seen.tainted) == (object.ready, object.tainted);
                controller.nodes[node] = (object, if steady { *steady_since } else { now });
            }
            ControllerEvent::Renew {
                node,
                version,
                time,
            } if self.api.leases[node].version == version => {
                self.tally.last_resorts += 1;
                self.write_lease(node, time, Renewer::Cloud);
            }
            // A controller that has died may have sent a write, or not.
            ControllerEvent::Write {
                node,
                version,
                write,
            } if controller.running || self.rng.bool() => {
                self.apply(node, version, write);
            }
            _ => {}
        }
    }

    fn apply(&mut self, node: usize, version: u64, write: Write<u32>) {
        let current = self.api.nodes[node].version == version;
        let plant = self.plant;
        match write {
            Write::Record { record, excluded } if current => self.write_node(node, |object| {
                object.record = record;
                object.excluded = excluded;
            }),
            Write::NodeUnknown(reason) if current => {
                self.write_node(node, |object| object.ready = NodeReady::Unknown(reason));
            }
            Write::Tolerations(id, tolerations) => self.write_pods(node, |pod| {
                let meant = (pod.id, pod.version) == (id, version);
                if meant {
                    pod.state.tolerations.clone_from(&tolerations);
                }
                meant
            }),
            Write::PodReady(id, ready) => self.write_pods(node, |pod| {
                let meant = (pod.id, pod.version) == (id, version)
                    && (ready || plant != Some(Plant::NoUnready));
                if meant {
                    pod.state.ready = if ready {
                        PodReady::True
                    } else {
                        PodReady::Overridden
                    };
                }
                meant
            }),
            Write::Record { .. } | Write::NodeUnknown(_) => {}
        }
    }

    pub fn controller_step(&mut self) {
        if !self.controller.running || self.controller.standby {
            return;
        }
        for name in self.controller.judge.poll_renewals(moment(self.now)) {
            let Some(node) = self
                .index_of(&name)
                .filter(|_| !self.planted(Plant::NoLastResort))
            else {
                continue;
            };
            let (lease, seen) = &self.controller.leases[node];
            let (version, time) = (
                lease.version,
                lease.time + 1 + (self.now - seen) as i64 * 900,
            );
            self.send(ControllerEvent::Renew {
                node,
                version,
                time,
            });
        }
        (0..self.names.len()).for_each(|node| self.carry_out_ruling(node));
        if self.now.is_multiple_of(500) {
            (0..POOLS.len()).for_each(|pool| self.publish_roster(pool));
        }
    }

    fn send(&mut self, write: ControllerEvent) {
        let delay = self.rng.u64(5..200);
        self.after(delay, Event::Controller(write));
    }

    fn carry_out_ruling(&mut self, node: usize) {
        let now = moment(self.now);
        let Some(ruling) = self.controller.judge.ruling(now, self.names[node].as_str()) else {
            return;
        };
        let (seen, steady_since) = &self.controller.nodes[node];
        let state = NodeState {
            ready: seen.ready,
            tainted: seen.tainted,
            steady_since: moment(*steady_since),
            excluded: seen.excluded,
            record: seen.record,
        };
        let shown = seen.pods.iter().filter(|_| !self.planted(Plant::NoLifting));
        let writes = plan(now, ruling, &state, shown.map(|pod| (&pod.id, &pod.state)));
        for write in writes {
            let seen = &self.controller.nodes[node].0;
            let version = match &write {
                Write::Tolerations(id, _) | Write::PodReady(id, _) => seen
                    .pods
                    .iter()
                    .find(|pod| pod.id == *id)
                    .map_or(0, |pod| pod.version),
                Write::Record { .. } | Write::NodeUnknown(_) => seen.version,
            };
            self.send(ControllerEvent::Write {
                node,
                version,
                write,
            });
        }
    }

    fn publish_roster(&mut self, pool: usize) {
        let previous = self.api.rosters[pool].as_deref();
        let in_pool = self
            .names
            .iter()
            .zip(&self.controller.nodes)
            .filter(|(_, (node, _))| node.pool == Some(pool));
        let candidates: Vec<Candidate<'_>> = in_pool
            .filter_map(|(name, _)| {
                Some(Candidate {
                    name: name.as_str(),
                    voter: previous
                        .and_then(|roster| roster.member(name))
                        .is_some_and(|member| member.voter),
                    verdict: self
                        .controller
                        .judge
                        .ruling(moment(self.now), name.as_str())?
                        .verdict,
                })
            })
            .collect();
        let voters = choose_voters(&candidates);
        let wanted = candidates
            .iter()
            .map(|candidate| (candidate.name, voters.contains(candidate.name)));
        let published = previous.iter().flat_map(|roster| roster.members());
        if wanted
            .clone()
            .eq(published.map(|member| (member.name.as_str(), member.voter)))
        {
            return;
        }
        let members = wanted.map(|(name, voter)| Member {
            name: name.into(),
            addresses: Vec::new(),
            voter,
        });
        let epoch = self.controller.epoch + 1;
        let roster = Roster::new(POOLS[pool].to_owned(), epoch, members.collect());
        self.trace(format_args!(
            "roster {epoch} of {}: voters {voters:?} of {}",
            POOLS[pool],
            candidates.len()
        ));
        self.controller.epoch = epoch;
        self.api.rosters[pool] = roster.ok().map(Arc::new);
    }
}
