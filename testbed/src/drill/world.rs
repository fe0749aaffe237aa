//! The cluster at one moment of a history: what the API server shows, and what is really so.

use std::collections::{BTreeMap, BTreeSet};

use super::file::{Action, Agent, Verb};
use super::history::{Call, Event, HubState, LeaseState, NodeState, PodState, PoolState};
use crate::Limit;

#[derive(Clone, Debug, Default)]
pub(super) struct World {
    pub hosts: BTreeMap<String, Host>,
    pub nodes: BTreeMap<String, NodeState>,
    pub leases: BTreeMap<String, LeaseState>,
    pub pods: BTreeMap<String, PodState>,
    pub slices: BTreeMap<String, BTreeMap<String, String>>,
    pub pools: BTreeMap<String, PoolState>,
    pub hubs: BTreeMap<String, HubState>,
    /// Whether the latest of each call was answered.
    pub answers: BTreeMap<Call, bool>,
    /// The nodes whose candidates took or renewed the site Lease with their latest call.
    pub holders: BTreeSet<String>,
    /// The tolerations that each pod was created with.
    pub first_tolerations: BTreeMap<String, BTreeSet<String>>,
    pub retired: BTreeSet<String>,
    /// The workload's size, once the drill has started.
    pub replicas: Option<usize>,
}

/// What the drill has done to a node.
#[derive(Clone, Debug, Default)]
pub(super) struct Host {
    pub pool: Option<String>,
    pub off: bool,
    pub cut: bool,
    pub link: Link,
    pub split: bool,
    pub stopped: BTreeSet<Agent>,
    pub clock_offset: i64,
}

/// What is wrong with an uplink, apart from a cut.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Link {
    pub slow: bool,
    pub drops_large_packets: bool,
    pub answers_errors: bool,
}

impl Host {
    /// Whether its kubelet's heartbeat reaches a running hub.
    pub fn alive(&self) -> bool {
        !self.off && self.stopped.is_empty()
    }

    pub fn connected(&self) -> bool {
        self.alive() && !self.cut && !self.link.answers_errors
    }

    pub fn runs(&self, agent: Agent) -> bool {
        !self.off && !self.stopped.contains(&agent)
    }

    fn undergo(&mut self, action: &Action) {
        match action {
            Action::Cut => self.cut = true,
            Action::Heal => (self.cut, self.link) = (false, Link::default()),
            Action::Slow { .. } | Action::Limit(_) => {
                (self.cut, self.link.answers_errors) = (false, false);
                match action {
                    Action::Limit(Limit::PacketBytes(_)) => self.link.drops_large_packets = true,
                    _ => self.link.slow = true,
                }
            }
            Action::AnswerWith { .. } => {
                (self.cut, self.link) = (false, Link::default());
                self.link.answers_errors = true;
            }
            Action::PowerOff => self.off = true,
            Action::PowerOn | Action::Reboot => {
                self.off = false;
                self.stopped.clear();
            }
            Action::Signal(Verb::Kill | Verb::Freeze, agent) => {
                self.stopped.insert(*agent);
            }
            Action::Signal(_, agent) => {
                self.stopped.remove(agent);
            }
            Action::Split => self.split = true,
            Action::SetClock { seconds } => self.clock_offset = *seconds,
            Action::Move { pool } => self.pool.clone_from(pool),
            _ => {}
        }
    }
}

impl World {
    /// Returns whether the event was news.
    pub fn apply(&mut self, event: &Event) -> bool {
        match event {
            Event::Node(name, state) => return put(&mut self.nodes, name, state),
            Event::Lease(name, state) => return put(&mut self.leases, name, state),
            Event::Slice(name, state) => return put(&mut self.slices, name, state),
            Event::Pool(name, state) => return put(&mut self.pools, name, state),
            Event::Hub(name, state) => return put(&mut self.hubs, name, state),
            Event::Pod(name, state) => {
                match state {
                    Some(pod) if !self.pods.contains_key(name) => self
                        .first_tolerations
                        .insert(name.clone(), pod.tolerations.clone()),
                    Some(_) => None,
                    None => self.first_tolerations.remove(name),
                };
                return put(&mut self.pods, name, state);
            }
            Event::Joined { node, pool } => {
                self.hosts.insert(
                    node.clone(),
                    Host {
                        pool: pool.clone(),
                        ..Host::default()
                    },
                );
            }
            Event::Called(call, answered) => {
                self.answers.insert(call.clone(), *answered);
            }
            Event::Asked(exchange) => {
                self.holders.remove(&exchange.client);
                (self.holders).extend(exchange.is_won().then(|| exchange.client.clone()));
            }
            Event::Started { replicas } => self.replicas = Some(*replicas),
            Event::Began(action, nodes) => self.begin(action, nodes),
            Event::Retired(pod) => {
                self.retired.insert(pod.clone());
            }
            // What the hub said before its restart no longer counts.
            Event::Done(Action::Wipe | Action::SetClock { .. }, nodes) => {
                self.hubs.retain(|node, _| !nodes.contains(node));
            }
            Event::Done(..) | Event::Gap(_) => {}
        }
        true
    }

    fn begin(&mut self, action: &Action, nodes: &[String]) {
        self.hosts.retain(|name, host| {
            if matches!(action, Action::Split | Action::Rejoin) {
                host.split = false;
            }
            if nodes.contains(name) {
                host.undergo(action);
            }
            !(*action == Action::Remove && nodes.contains(name))
        });
    }

    /// The pods on a node that are not being deleted.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = (&String, &PodState)> {
        self.pods
            .iter()
            .filter(move |(_, pod)| pod.node == node && !pod.deleting)
    }

    /// The pods on a node that are ready endpoints.
    pub fn endpoints_on(&self, node: &str) -> BTreeSet<&String> {
        let endpoints = self.slices.values().flatten();
        endpoints
            .filter(|(_, on)| *on == node)
            .map(|(pod, _)| pod)
            .collect()
    }

    /// The members of a node's pool, but for itself, that have a running kubelet and an uplink.
    pub fn connected_peers(&self, node: &str) -> impl Iterator<Item = (&String, &Host)> {
        let pool = self.hosts.get(node).and_then(|host| host.pool.as_ref());
        self.hosts.iter().filter(move |(name, peer)| {
            let helps = peer.connected() && !peer.link.drops_large_packets;
            *name != node && pool.is_some() && peer.pool.as_ref() == pool && helps
        })
    }

    /// Whether a node's hub runs and says that it leads.
    pub fn leads(&self, node: &str) -> bool {
        self.hosts
            .get(node)
            .is_some_and(|host| host.runs(Agent::Hub))
            && self
                .hubs
                .get(node)
                .is_some_and(|hub| hub.leader.as_deref() == Some(node))
    }
}

fn put<T: Clone + PartialEq>(
    objects: &mut BTreeMap<String, T>,
    name: &str,
    state: &Option<T>,
) -> bool {
    let old = match state {
        Some(state) => objects.insert(name.to_owned(), state.clone()),
        None => objects.remove(name),
    };
    old != *state
}
