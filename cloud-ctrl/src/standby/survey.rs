//! From what the watches see to each Deployment's situation in each pool.

use std::collections::BTreeMap;

use holdfast_core::Moment;
use holdfast_core::policy::{Hold, HubSign, PodReady, Verdict};
use holdfast_core::pool::NodeName;
use holdfast_core::standby::{Host, Original, Replica, Situation, Standing};
use jiff::Timestamp;

use super::views::{DeploymentView, Labels, SpareView, Unplaced, deployment_of};
use crate::model::Model;
use crate::view::namespace_of;
use crate::view::pod::Workload;

/// For this long, a pod that finds no node may have a spare's place.
const GIVES_WAY_FOR_SECONDS: i64 = 120;

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub model: &'a Model,
    pub deployments: &'a BTreeMap<String, DeploymentView>,
    pub spares: &'a BTreeMap<String, SpareView>,
    pub unplaced: &'a BTreeMap<String, Unplaced>,
    pub eager_services: &'a BTreeMap<String, Labels>,
}

/// A Deployment that asks for spares, or has some.
pub struct Subject<'a> {
    pub key: &'a str,
    pub view: &'a DeploymentView,
    /// Why it can have none anywhere.
    pub obstacle: Option<String>,
    pub pools: BTreeMap<&'a str, Site<'a>>,
    ready: usize,
    is_cramped: bool,
}

#[derive(Default)]
pub struct Site<'a> {
    pub situation: Situation,
    /// Also those that are being deleted.
    pub spares: Vec<&'a SpareView>,
}

/// By namespace and name.
type Subjects<'a> = BTreeMap<(&'a str, &'a str), Subject<'a>>;

impl<'a> Cluster<'a> {
    pub fn subjects(self, now: Moment) -> impl Iterator<Item = Subject<'a>> {
        let mut subjects = Subjects::new();
        for key in self
            .deployments
            .iter()
            .filter(|it| it.1.count != Ok(0))
            .map(|it| it.0)
        {
            self.subject(&mut subjects, key);
        }
        for (key, spare) in self.spares {
            let subject = self.subject(
                &mut subjects,
                &format!("{}/{}", namespace_of(key), spare.owner.0),
            );
            if let Some(subject) = subject.filter(|it| it.view.uid == spare.owner.1) {
                let site = subject.pools.entry(&spare.pool).or_default();
                site.spares.push(spare);
                site.situation
                    .spares
                    .extend((!spare.is_deleted).then(|| spare.spare.clone()));
            }
        }
        if !subjects.is_empty() {
            self.add_pods(now, &mut subjects);
        }
        let mut hosts = BTreeMap::new();
        subjects.into_values().map(move |mut subject| {
            // In several pools, the scheduler has other places for the pod.
            let is_cramped = subject.is_cramped && subject.pools.len() == 1;
            let count = subject
                .view
                .count
                .as_ref()
                .ok()
                .filter(|_| subject.obstacle.is_none());
            for (pool, site) in &mut subject.pools {
                let hosts = hosts.entry(*pool).or_insert_with(|| self.hosts(now, pool));
                site.situation = Situation {
                    count: count.copied().unwrap_or(0),
                    labels: subject.view.selected.clone(),
                    shortfall: subject.view.replicas.saturating_sub(subject.ready),
                    is_cramped,
                    hosts: hosts.clone(),
                    ..std::mem::take(&mut site.situation)
                };
            }
            subject
        })
    }

    fn subject<'s>(self, subjects: &'s mut Subjects<'a>, key: &str) -> Option<&'s mut Subject<'a>> {
        let (key, view) = self.deployments.get_key_value(key)?;
        let obstacle = || {
            let namespace = namespace_of(key);
            let mut services = self
                .eager_services
                .range(format!("{namespace}/")..format!("{namespace}0"));
            let selects = |selector: &Labels| {
                selector
                    .iter()
                    .all(|(key, it)| view.labels.get(key) == Some(it))
            };
            let (service, _) = services.find(|(_, selector)| selects(selector))?;
            Some(format!(
                "the Service {service} has publishNotReadyAddresses, and would call it while it waits"
            ))
        };
        Some(
            subjects
                .entry(key.split_once('/')?)
                .or_insert_with(|| Subject {
                    key,
                    view,
                    obstacle: view.count.clone().err().or_else(obstacle),
                    pools: BTreeMap::new(),
                    ready: 0,
                    is_cramped: false,
                }),
        )
    }

    fn add_pods(self, now: Moment, subjects: &mut Subjects<'a>) {
        for (key, pod) in self.model.pods.iter().filter(|it| it.1.state.active) {
            let Some(revision) = pod.owned_by(Workload::ReplicaSet) else {
                continue;
            };
            let Some(subject) = subjects.get_mut(&(namespace_of(key), deployment_of(revision)))
            else {
                continue;
            };
            let ready = pod.state.ready != PodReady::False;
            subject.ready += usize::from(ready && self.standing(now, &pod.node) != Standing::Lost);
            if let Some(pool) = self
                .model
                .nodes
                .get(&pod.node)
                .and_then(|it| it.pool(self.model.purpose))
            {
                let (node, uid) = (pod.node.as_str().into(), pod.uid.clone());
                subject
                    .pools
                    .entry(pool)
                    .or_default()
                    .situation
                    .replicas
                    .push(Replica {
                        pod: Original { node, uid, ready },
                        revision: revision.to_owned(),
                        created: pod.created,
                    });
            }
        }
        let oldest = Timestamp::now().as_second() - GIVES_WAY_FOR_SECONDS;
        for (key, pod) in self.unplaced.iter().filter(|it| it.1.created > oldest) {
            if let Some(subject) =
                subjects.get_mut(&(namespace_of(key), deployment_of(&pod.replica_set)))
            {
                subject.is_cramped = true;
            }
        }
    }

    fn hosts(self, now: Moment, pool: &str) -> BTreeMap<NodeName, Host> {
        let status = self.model.pools.get(pool).and_then(|it| it.status.as_ref());
        let names = status
            .iter()
            .flat_map(|status| &status.nodes)
            .map(|it| it.name.as_str());
        BTreeMap::from_iter(names.map(|name| {
            // A hub of release 0.1.0 says nothing on its lease, and starts no spare.
            let sign = self.model.leases.get(name).map(|lease| &lease.view.sign);
            let host = Host {
                standing: self.standing(now, name),
                has_hub: matches!(sign, Some(HubSign::Reports(_))),
            };
            (name.into(), host)
        }))
    }

    fn standing(self, now: Moment, node: &str) -> Standing {
        match self
            .model
            .judge
            .ruling(now, node)
            .map(|it| (it.verdict, it.away_since))
        {
            Some((Verdict::Connected, None)) => Standing::Settled,
            Some((Verdict::Lost(_) | Verdict::Held(Hold::AutonomousDead), _)) => Standing::Lost,
            _ => Standing::Unsure,
        }
    }
}
