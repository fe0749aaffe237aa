//! When a node's spares start and stop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::duty::{Duty, Original};
use crate::Moment;
use crate::pool::NodeName;
use crate::routing::{PodStatus, Register, Resident};

/// How long the originals must have served before a spare stops. It doubles with each death of
/// their node in the last [`FLAPS_COUNT_FOR`].
const HOLD: Duration = Duration::from_secs(30);
const MOST_DOUBLINGS: usize = 5;
const FLAPS_COUNT_FOR: Duration = Duration::from_secs(3600);
/// For every node to hear that the spare is not ready, and for its calls to end.
const DRAIN: Duration = Duration::from_secs(10);

/// How far a spare has come. One that has never run has no stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// It runs.
    Running,
    /// It runs, and is to get no new calls.
    Draining,
    /// It has run, and can again.
    Stopped,
}

/// What a hub sees of its site.
#[derive(Clone, Copy, Debug)]
pub struct Sight<'a> {
    /// The members that are dead.
    pub dead: &'a BTreeSet<NodeName>,
    /// What kubelets have said of their pods that the cloud may not have passed on.
    pub reports: &'a BTreeMap<NodeName, BTreeMap<String, PodStatus>>,
    /// The peers' pods, while the hub is cut off.
    pub registers: &'a BTreeMap<NodeName, Arc<Register>>,
    /// The label that tells a spare from an original.
    pub spare_label: &'a str,
}

/// The spares of one node.
#[derive(Debug, Default)]
pub struct Spares {
    stages: BTreeMap<String, Stage>,
    /// Since when each has not been needed, in its present stage.
    needless_since: BTreeMap<String, Moment>,
    dead: BTreeSet<NodeName>,
    /// When each node was found dead, or last seen so.
    deaths: BTreeMap<NodeName, Vec<Moment>>,
}

impl Sight<'_> {
    /// A peer that was connected for longer knows better than the duty which pods it has.
    fn originals(&self, namespace: &str, duty: &Duty) -> Vec<Original> {
        let is_original = |pod: &&Arc<Resident>| {
            let has = |(key, value)| pod.labels.get(key) == Some(value);
            (pod.namespace == namespace && !pod.terminating)
                && (duty.labels.iter().all(has) && !pod.labels.contains_key(self.spare_label))
        };
        let registers = self.registers.iter().filter(|_| !duty.labels.is_empty());
        let registers = BTreeMap::from_iter(registers);
        let listed = registers.iter().flat_map(|(node, register)| {
            let pods = register.residents.iter().filter(is_original);
            pods.map(|pod| Original {
                node: (*node).clone(),
                uid: pod.uid.clone(),
                ready: pod.ready,
            })
        });
        let unlisted = (duty.originals.iter()).filter(|it| !registers.contains_key(&it.node));
        listed.chain(unlisted.cloned()).collect()
    }

    fn serves(&self, pod: &Original) -> bool {
        let reported = || self.reports.get(&pod.node)?.get(&pod.uid)?.ready;
        !self.dead.contains(&pod.node) && reported().unwrap_or(pod.ready)
    }
}

impl Spares {
    /// Goes on from the stages that an earlier run stored.
    pub fn resume(stages: BTreeMap<String, Stage>) -> Self {
        Self {
            stages,
            ..Self::default()
        }
    }

    /// By the spare's UID.
    pub fn stages(&self) -> &BTreeMap<String, Stage> {
        &self.stages
    }

    /// `spares` are all that the node has, each with its UID and its namespace.
    pub fn handle_sight<'a>(
        &mut self,
        now: Moment,
        sight: Sight<'_>,
        spares: impl Iterator<Item = (&'a str, &'a str, &'a Duty)>,
    ) {
        self.count_deaths(now, sight.dead);
        let (stages, needless_since) = (
            std::mem::take(&mut self.stages),
            std::mem::take(&mut self.needless_since),
        );
        for (uid, namespace, duty) in spares {
            let originals = sight.originals(namespace, duty);
            let is_dead = |node: &NodeName| sight.dead.contains(node);
            let ahead = duty.ahead.iter().filter(|node| !is_dead(node)).count();
            let dead = originals.iter().filter(|it| is_dead(&it.node)).count();
            let serving = originals.iter().filter(|it| sight.serves(it)).count();
            let is_short = serving + ahead < duty.originals.len();
            let since = needless_since.get(uid).copied().unwrap_or(now);
            let (stage, since) = match stages.get(uid).copied() {
                Some(Stage::Running | Stage::Draining) if is_short => (Stage::Running, now),
                _ if is_short && dead > ahead => (Stage::Running, now),
                Some(Stage::Running) if now.since(since) >= self.hold(&originals) => {
                    (Stage::Draining, now)
                }
                Some(Stage::Draining) if now.since(since) >= DRAIN => (Stage::Stopped, now),
                Some(stage) => (stage, since),
                None => continue,
            };
            self.stages.insert(uid.to_owned(), stage);
            self.needless_since.insert(uid.to_owned(), since);
        }
    }

    fn count_deaths(&mut self, now: Moment, dead: &BTreeSet<NodeName>) {
        for node in dead {
            let deaths = self.deaths.entry(node.clone()).or_default();
            if self.dead.contains(node) || deaths.len() > MOST_DOUBLINGS {
                deaths.pop();
            }
            deaths.push(now);
        }
        self.dead.clone_from(dead);
        self.deaths.retain(|_, deaths| {
            deaths.retain(|at| now.since(*at) < FLAPS_COUNT_FOR);
            !deaths.is_empty()
        });
    }

    fn hold(&self, originals: &[Original]) -> Duration {
        let deaths = originals.iter().filter_map(|it| self.deaths.get(&it.node));
        HOLD * (1 << deaths.map(Vec::len).max().unwrap_or(1).saturating_sub(1))
    }
}
