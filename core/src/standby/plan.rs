//! Which spares one Deployment should have in one pool.

use std::collections::{BTreeMap, BTreeSet};

use super::duty::{Duty, Original};
use crate::pool::NodeName;

/// How much the cloud knows of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has been connected for long enough to have said what runs on it.
    Settled,
    /// It is away, or only just back. A spare on it may be running.
    Unsure,
    /// Its pods go.
    Lost,
}

/// A member of the pool.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    /// How much the cloud knows of it.
    pub standing: Standing,
    /// Whether its hub would start a spare.
    pub has_hub: bool,
}

/// One of the Deployment's own pods in the pool, unless it is being deleted.
#[derive(Clone, Debug)]
pub struct Replica {
    /// The pod.
    pub pod: Original,
    /// Its ReplicaSet.
    pub revision: String,
    /// When it was created, in seconds.
    pub created: i64,
}

/// What the cloud last heard of a spare. The further on, the sooner it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    /// It has run, and its hub has stopped it.
    Stopped,
    /// The scheduler finds no node for it.
    Unschedulable,
    /// It lacks a node, an image, a volume or an address.
    Preparing,
    /// It could start now.
    Waiting,
    /// Its hub has started it.
    Running,
}

/// A spare that is not being deleted.
#[derive(Clone, Debug)]
pub struct Spare {
    /// Its name.
    pub name: String,
    /// Its node, once it has one.
    pub node: Option<NodeName>,
    /// The nodes that the scheduler was offered.
    pub among: BTreeSet<NodeName>,
    /// The ReplicaSet that it is a copy of.
    pub revision: String,
    /// How it is doing.
    pub condition: Condition,
    /// As stored.
    pub duty: Duty,
}

/// One Deployment in one pool.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    /// How many spares it asks for.
    pub count: usize,
    /// The labels that all its pods have.
    pub labels: BTreeMap<String, String>,
    /// How many ready replicas it lacks, in the whole cluster.
    pub shortfall: usize,
    /// A new pod of its own finds no node, perhaps for a spare's sake.
    pub is_cramped: bool,
    /// The pool's members.
    pub hosts: BTreeMap<NodeName, Host>,
    /// Its pods there.
    pub replicas: Vec<Replica>,
    /// Its spares there.
    pub spares: Vec<Spare>,
}

/// A spare to be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// The ReplicaSet to copy.
    pub revision: String,
    /// The nodes that it may have.
    pub among: BTreeSet<NodeName>,
    /// Its first duty.
    pub duty: Duty,
}

/// What to do now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// One at a time, so that no two get the same node.
    pub create: Option<Order>,
    /// By name.
    pub delete: Vec<String>,
    /// The duties that have changed, by the spare's name.
    pub duties: Vec<(String, Duty)>,
    /// How many spares the pool should have.
    pub wanted: usize,
    /// How many of those could start now.
    pub waiting: usize,
    /// One is missing, and each node that could have it has a pod of the Deployment.
    pub lacks_a_node: bool,
}

/// Plans for one Deployment in one pool. It never deletes a spare that may be running.
pub fn plan(at: &Situation) -> Plan {
    let originals = at.originals();
    let is_calm = (originals.iter()).all(|it| at.standing(&it.node) == Standing::Settled);
    let has_pods = !originals.is_empty() || at.living().next().is_some();
    let wanted = if has_pods { at.count } else { 0 };
    let newest = at.living().filter(|it| it.pod.ready);
    let newest = newest.max_by_key(|it| (it.created, &it.revision));
    let taken = BTreeSet::from_iter(at.replicas.iter().map(|it| &it.pod.node));
    let is_fit = |spare: &Spare| {
        let is_placed = |node: &NodeName| at.hosts.contains_key(node) && !taken.contains(node);
        spare.condition == Condition::Running
            || (spare.node.as_ref().is_none_or(is_placed)
                && newest.is_none_or(|it| it.revision == spare.revision))
    };

    let is_lost = |spare: &&Spare| at.standing_of(spare) == Standing::Lost;
    let is_spent = |spare: &&Spare| {
        spare.condition == Condition::Stopped && at.standing_of(spare) == Standing::Settled
    };
    let mut kept = Vec::from_iter(at.spares.iter().filter(|it| !is_lost(it)));
    let mut delete = Vec::from_iter(kept.extract_if(.., |it| is_spent(&&**it) && is_calm));
    kept.sort_by_key(|it| (std::cmp::Reverse((it.condition, is_fit(it))), &it.name));
    let fit = Vec::from_iter(kept.iter().copied().filter(|it| is_fit(it)).take(wanted));

    let can_host = |(node, host): &(&NodeName, &Host)| {
        (host.standing == Standing::Settled && host.has_hub && !taken.contains(node))
            && !fit.iter().any(|it| it.node.as_ref() == Some(node))
    };
    let among = BTreeSet::from_iter(at.hosts.iter().filter(can_host).map(|it| it.0.clone()));
    let is_stuck = fit
        .iter()
        .any(|it| it.condition == Condition::Unschedulable);
    let are_ready = fit.len() == wanted && fit.iter().all(|it| it.condition >= Condition::Waiting);
    let gives_way = at.is_cramped && is_calm;
    let must_go = |spare: &Spare| match &spare.node {
        None => !is_among(spare, &fit) || spare.among != among || gives_way,
        _ if spare.condition == Condition::Running => false,
        _ if at.standing_of(spare) != Standing::Settled => false,
        _ if at.count == 0 || gives_way => true,
        _ if is_among(spare, &fit) || !is_calm => false,
        // An outdated spare is better than none, so it stays until its successor is ready.
        Some(node) => are_ready || taken.contains(node) || (is_stuck && among.contains(node)),
    };
    delete.extend(kept.extract_if(.., |spare| must_go(spare)));

    let mut duty = Duty {
        originals,
        ahead: Vec::new(),
        labels: at.labels.clone(),
    };
    let mut duties = Vec::new();
    for spare in &kept {
        if spare.duty != duty {
            duties.push((spare.name.clone(), duty.clone()));
        }
        let starts = spare
            .node
            .clone()
            .filter(|_| spare.condition >= Condition::Waiting);
        duty.ahead.extend(starts);
    }
    let is_missing = fit.len() < wanted;
    let may_create = is_missing && !gives_way && !among.is_empty() && delete.is_empty();
    let source = newest.filter(|_| may_create && kept.iter().all(|it| it.node.is_some()));
    let is_waiting = |it: &&&Spare| matches!(it.condition, Condition::Waiting | Condition::Stopped);
    Plan {
        lacks_a_node: is_missing && among.is_empty() && is_calm,
        create: source.map(|replica| Order {
            revision: replica.revision.clone(),
            among,
            duty,
        }),
        delete: delete.iter().map(|spare| spare.name.clone()).collect(),
        duties,
        wanted,
        waiting: kept.iter().filter(is_waiting).count().min(wanted),
    }
}

fn is_among(spare: &Spare, spares: &[&Spare]) -> bool {
    spares.iter().any(|it| it.name == spare.name)
}

impl Situation {
    /// A node that has left the pool says what runs on it as it did before.
    fn standing(&self, node: &NodeName) -> Standing {
        (self.hosts.get(node)).map_or(Standing::Settled, |host| host.standing)
    }

    fn standing_of(&self, spare: &Spare) -> Standing {
        (spare.node.as_ref()).map_or(Standing::Settled, |node| self.standing(node))
    }

    fn living(&self) -> impl Iterator<Item = &Replica> {
        (self.replicas.iter()).filter(|it| self.standing(&it.pod.node) != Standing::Lost)
    }

    /// Those that serve, and those that did and have not been replaced, here or elsewhere.
    fn originals(&self) -> Vec<Original> {
        let serving = self.living().filter(|it| it.pod.ready);
        let mut originals = Vec::from_iter(serving.map(|it| it.pod.clone()));
        let earlier = self.spares.iter().map(|spare| &spare.duty.originals[..]);
        let earlier = earlier.max_by_key(|it| it.len()).unwrap_or_default();
        let unreplaced = (earlier.len().saturating_sub(originals.len())).min(self.shortfall);
        let is_missing = |old: &&Original| originals.iter().all(|it| it.uid != old.uid);
        let mut missing = Vec::from_iter(earlier.iter().filter(is_missing).cloned());
        missing.sort_by_key(|it| self.standing(&it.node) == Standing::Settled);
        for pod in missing.into_iter().take(unreplaced) {
            let ready = false;
            originals.push(Original { ready, ..pod });
        }
        originals.sort();
        originals
    }
}
