//! Keeps the spare pods that Deployments ask for, and tells each what it stands in for.

mod making;
mod survey;
mod views;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::standby::{Order, Plan, plan};
use holdfast_proto::names::{SPARE_INFIX, SPARE_LABEL, SPARE_RECORD};
use holdfast_proto::node_pool::SpareCounts;
use holdfast_proto::spares::SpareRecord;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Client;
use kube::runtime::watcher::Config;
use serde_json::json;
use tokio::task::JoinSet;

use self::making::{Failure, SpareRequest};
use self::survey::{Cluster, Site, Subject};
use self::views::{DeploymentView, Labels, SpareView, Unplaced};
use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::events::{Recorder, Remark};
use crate::following::Relists;
use crate::mirror::{self, Mirror};
use crate::model::{Model, Purpose};
use crate::reconcile::{Outcome, Request, Verb, status_patch};
use crate::view::namespace_of;

const PAUSE: Duration = Duration::from_secs(1);
/// Long enough for the watch to show the new pod.
const PAUSE_AFTER_MAKING: Duration = Duration::from_secs(5);
const PAUSE_AFTER_OBSTACLE: Duration = Duration::from_secs(30);
const MAKING_TIMEOUT: Duration = Duration::from_secs(30);
const MADE_AT_ONCE: usize = 8;
/// A pod's name is its host name, which has 63 characters at most.
const LONGEST_PREFIX: usize = 46;

pub struct Standby {
    leadership: Leadership,
    deployments: Mirror<DeploymentView>,
    spares: Mirror<SpareView>,
    unplaced: Mirror<Unplaced>,
    eager_services: Mirror<Labels>,
    maker: Maker,
    lane: Lane,
    recorder: Recorder,
    next_pass: Instant,
}

/// Makes spares side by side.
struct Maker {
    client: Client,
    running: JoinSet<(SpareRequest, Result<(), Failure>)>,
    /// Until when nothing is made, by the Deployment's UID and the pool.
    pauses: BTreeMap<(String, String), Instant>,
    /// By the Deployment's UID, with when to try again.
    obstacles: BTreeMap<String, (String, Instant)>,
}

impl Standby {
    pub fn start(client: &Client, leadership: Leadership, relists: &Relists) -> Self {
        let all = Config::default;
        Self {
            deployments: mirror::start(client, all(), relists, views::deployment),
            spares: mirror::start(client, all().labels(SPARE_LABEL), relists, views::spare),
            unplaced: mirror::start(
                client,
                all().fields("spec.nodeName="),
                relists,
                views::unplaced,
            ),
            eager_services: mirror::start(client, all(), relists, views::eager_service),
            maker: Maker {
                client: client.clone(),
                running: JoinSet::new(),
                pauses: BTreeMap::new(),
                obstacles: BTreeMap::new(),
            },
            lane: Lane::new(client.clone(), leadership.clone(), Duration::from_secs(5)),
            recorder: Recorder::start(client.clone()),
            next_pass: Instant::now(),
            leadership,
        }
    }

    /// Sends what is wanted now, and waits for nothing. It names the objects that are not yet as
    /// wanted, unless it has not looked.
    pub fn pass(&mut self, model: &Model, now: Moment) -> Option<Vec<String>> {
        self.lane.collect_and_log();
        self.maker.collect();
        if Instant::now() < self.next_pass || !model.is_complete() || !self.leadership.is_held() {
            return None;
        }
        self.next_pass = Instant::now() + PAUSE;
        let (deployments, spares) = (self.deployments.borrow(), self.spares.borrow());
        let (unplaced, services) = (self.unplaced.borrow(), self.eager_services.borrow());
        let cluster = Cluster {
            model,
            deployments: deployments.as_ref()?,
            spares: spares.as_ref()?,
            unplaced: unplaced.as_ref()?,
            eager_services: services.as_ref()?,
        };
        let (mut requests, mut warnings, mut counts) = (Vec::new(), Vec::new(), BTreeMap::new());
        if model.purpose == Purpose::Uninstall {
            let spares = cluster.spares.iter().filter(|it| !it.1.is_deleted);
            requests.extend(spares.map(|(key, spare)| deletion(namespace_of(key), spare)));
        }
        for subject in cluster
            .subjects(now)
            .filter(|_| model.purpose == Purpose::Run)
        {
            let (key, uid) = (subject.key, &subject.view.uid);
            let mut warn = |why: String| {
                warnings.push(Remark::warning::<Deployment>(key, uid, "NoSpare", why))
            };
            let mut obstacle = subject.obstacle.as_ref().cloned();
            for (pool, site) in &subject.pools {
                let plan = plan(&site.situation);
                requests.extend(changes(namespace_of(key), site, &plan));
                tally(counts.entry(*pool).or_default(), &subject, site, &plan);
                if let Some(why) = lack_of_room(site, &plan) {
                    warn(format!("It has no spare in pool {pool}: {why}"));
                }
                if let Some(order) = plan.create {
                    obstacle = obstacle.or(self.maker.offer(&subject, pool, site, order));
                }
            }
            if let Some(why) = obstacle {
                warn(format!("It can have no spare: {why}"));
            }
        }
        self.recorder.warn_once(warnings);
        requests.extend(totals(model, counts));
        let objects = requests.iter().map(|it| it.object.clone()).collect();
        requests.into_iter().for_each(|it| self.lane.offer(it));
        Some(objects)
    }
}

impl Maker {
    fn collect(&mut self) {
        let now = Instant::now();
        while let Some(Ok((job, made))) = self.running.try_join_next() {
            let (uid, pool) = (job.owner.1, job.pool);
            match made {
                Ok(()) => {
                    tracing::info!(
                        "made the spare {}/{} in pool {pool}",
                        job.namespace,
                        job.name
                    );
                    self.obstacles.remove(&uid);
                }
                Err(Failure::Obstacle(why)) => drop(
                    self.obstacles
                        .insert(uid.clone(), (why, now + PAUSE_AFTER_OBSTACLE)),
                ),
                Err(Failure::Passing) => {}
            }
            self.pauses.insert((uid, pool), now + PAUSE_AFTER_MAKING);
        }
        self.pauses.retain(|_, until| now < *until);
        self.obstacles
            .retain(|_, (_, until)| now < *until + MAKING_TIMEOUT);
    }

    /// Returns what stood in the way of the last try.
    fn offer(
        &mut self,
        subject: &Subject<'_>,
        pool: &str,
        site: &Site<'_>,
        order: Order,
    ) -> Option<String> {
        let (namespace, name) = subject.key.split_once('/')?;
        let (slot, now) = ((subject.view.uid.clone(), pool.to_owned()), Instant::now());
        let obstacle = self.obstacles.get(&slot.0).cloned();
        let is_free = self.running.len() < MADE_AT_ONCE && !self.pauses.contains_key(&slot);
        if is_free && obstacle.as_ref().is_none_or(|(_, until)| now >= *until) {
            // Until the watch shows it, a second try has the same name.
            let mut digest = DefaultHasher::new();
            (&slot, &order.revision, &order.among).hash(&mut digest);
            site.spares
                .iter()
                .for_each(|it| it.spare.name.hash(&mut digest));
            let prefix = name
                .get(..LONGEST_PREFIX)
                .unwrap_or(name)
                .trim_end_matches('.');
            let job = SpareRequest {
                namespace: namespace.to_owned(),
                owner: (name.to_owned(), slot.0.clone()),
                pool: slot.1.clone(),
                name: format!("{prefix}{SPARE_INFIX}{:010x}", digest.finish() >> 24),
                order,
            };
            self.pauses.insert(slot, now + MAKING_TIMEOUT);
            let client = self.client.clone();
            self.running.spawn(async move {
                let made = tokio::time::timeout(MAKING_TIMEOUT, making::make(&client, &job)).await;
                (job, made.unwrap_or(Err(Failure::Passing)))
            });
        }
        obstacle.map(|(why, _)| why)
    }
}

fn path(namespace: &str, spare: &SpareView) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{}", spare.spare.name)
}

/// It fails if the kubelet has said since that the spare runs.
fn deletion(namespace: &str, spare: &SpareView) -> Request {
    let told = format!("deleted the spare {namespace}/{}", spare.spare.name);
    Request::new(
        Verb::Delete,
        path(namespace, spare),
        &spare.version,
        json!({}),
    )
    .telling(Some(Outcome::Log(told)))
}

fn changes(namespace: &str, site: &Site<'_>, plan: &Plan) -> Vec<Request> {
    let changes = site.spares.iter().filter_map(|view| {
        let spare = &view.spare;
        if plan.delete.contains(&spare.name) {
            return Some(deletion(namespace, view));
        }
        let (_, duty) = plan.duties.iter().find(|it| it.0 == spare.name)?;
        let record = SpareRecord::new(spare.revision.clone(), spare.among.clone(), duty.clone());
        let patch = json!({"metadata": {"annotations": {SPARE_RECORD: record.text()}}});
        Some(Request::new(
            Verb::MergePatch,
            path(namespace, view),
            &view.version,
            patch,
        ))
    });
    changes.collect()
}

fn lack_of_room(site: &Site<'_>, plan: &Plan) -> Option<String> {
    let no_node =
        "no other node that is connected and has a current hub is without one of its pods";
    let refusal = site.spares.iter().find_map(|it| it.refusal.as_ref());
    (plan.lacks_a_node.then(|| no_node.to_owned()))
        .or(refusal.map(|why| format!("no other node fits. {why}")))
}

/// What a Deployment asks for and cannot have counts as missing.
fn tally(
    (wanted, waiting): &mut (usize, usize),
    subject: &Subject<'_>,
    site: &Site<'_>,
    plan: &Plan,
) {
    let is_refused = subject.obstacle.is_some() && !site.situation.replicas.is_empty();
    *wanted += if is_refused {
        *subject.view.count.as_ref().unwrap_or(&1)
    } else {
        plan.wanted
    };
    *waiting += plan.waiting;
}

fn totals(model: &Model, counts: BTreeMap<&str, (usize, usize)>) -> impl Iterator<Item = Request> {
    model.pools.iter().filter_map(move |(name, pool)| {
        let counts = counts.get(name.as_str()).filter(|(wanted, _)| *wanted > 0);
        let spares = counts.map(|(wanted, waiting)| SpareCounts {
            wanted: (*wanted).try_into().unwrap_or(i32::MAX),
            waiting: (*waiting).try_into().unwrap_or(i32::MAX),
            summary: format!("{waiting}/{wanted}"),
        });
        (pool.status.as_ref()?.spares != spares)
            .then(|| status_patch(name, pool, json!({"spares": spares})))
    })
}
