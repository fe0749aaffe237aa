//! Hands labelled Leases to their pools, keeps the cloud's copies current, and takes them back.

mod grants;
mod hand_over;
mod views;
mod writes;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use holdfast_proto::names::LEASE_NAMESPACE;
use kube::Client;
use kube::runtime::watcher::Config;
use serde_json::json;

use self::grants::Publisher;
use self::hand_over::{Cluster, HandOver};
use self::views::{LeaseView, Marks, ReportView};
use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::events::Recorder;
use crate::following::Relists;
use crate::mirror::{self, Mirror};
use crate::model::{Model, Purpose};
use crate::reconcile::{Request, status_patch};

const PAUSE: Duration = Duration::from_millis(400);

pub struct SiteLeaseController {
    home: String,
    leadership: Leadership,
    namespaces: Mirror<Marks>,
    leases: Mirror<LeaseView>,
    reports: Mirror<ReportView>,
    publisher: Publisher,
    lane: Lane,
    recorder: Recorder,
    next_pass: Instant,
}

impl SiteLeaseController {
    /// `home` is the controller's own namespace.
    pub fn start(client: &Client, home: &str, leadership: Leadership, relists: &Relists) -> Self {
        let not_of_nodes =
            Config::default().fields(&format!("metadata.namespace!={LEASE_NAMESPACE}"));
        Self {
            home: home.to_owned(),
            namespaces: mirror::start(client, Config::default(), relists, views::namespace),
            leases: mirror::start(client, not_of_nodes, relists, views::lease),
            reports: mirror::start(client, Config::default(), relists, views::report),
            publisher: Publisher::default(),
            lane: Lane::new(client.clone(), leadership.clone(), Duration::from_secs(5)),
            recorder: Recorder::start(client.clone()),
            next_pass: Instant::now(),
            leadership,
        }
    }

    /// Sends what is wanted now, and waits for nothing. It names the objects that are not yet as
    /// wanted, unless it has not looked.
    pub fn pass(&mut self, model: &Model) -> Option<Vec<String>> {
        self.lane.collect_and_log();
        if Instant::now() < self.next_pass || !model.is_complete() || !self.leadership.is_held() {
            return None;
        }
        self.next_pass = Instant::now() + PAUSE;
        let (namespaces, leases, reports) = (
            self.namespaces.borrow(),
            self.leases.borrow(),
            self.reports.borrow(),
        );
        let cluster = Cluster {
            pools: &model.pools,
            namespaces: namespaces.as_ref()?,
            leases: leases.as_ref()?,
            reports: reports.as_ref()?,
            home: &self.home,
        };
        let requests = match model.purpose {
            Purpose::Run => {
                let mut plan = HandOver::plan(cluster);
                self.recorder.warn_once(plan.warnings);
                plan.requests.extend(self.publisher.plan(cluster));
                plan.requests
            }
            Purpose::Uninstall => undoing(cluster),
        };
        let objects = requests.iter().map(|it| it.object.clone()).collect();
        requests.into_iter().for_each(|it| self.lane.offer(it));
        Some(objects)
    }
}

/// The sites are told first. Nothing waits for a dark one.
fn undoing(cluster: Cluster<'_>) -> Vec<Request> {
    let withdrawals = cluster.pools.iter().filter_map(|(name, pool)| {
        let published = pool.status.as_ref()?.site_leases.as_ref();
        let record = grants::record(
            published.filter(|it| !it.grants.is_empty())?.serial,
            Vec::new(),
        );
        Some(status_patch(name, pool, json!({"siteLeases": record})))
    });
    let (withdrawals, pools) = (Vec::from_iter(withdrawals), &BTreeMap::new());
    match withdrawals.is_empty() {
        true => HandOver::plan(Cluster { pools, ..cluster }).requests,
        false => withdrawals,
    }
}
