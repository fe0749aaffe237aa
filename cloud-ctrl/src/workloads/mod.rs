//! Keeps ordinary work going around held nodes: rollouts, scale-downs, stranded pods and fencing.

mod daemon_sets;
mod fencing;
mod jobs;
mod replicas;
mod stranded;

use std::time::{Duration, Instant};

use holdfast_core::Moment;
use kube::Client;
use kube::runtime::watcher::Config;

use self::daemon_sets::{DaemonSetView, Revision, Rollouts};
use self::fencing::Fencing;
use self::jobs::{CronJobView, JobView};
pub use self::replicas::is_last_in_reach;
use crate::dispatch::Lane;
use crate::election::Leadership;
use crate::events::Recorder;
use crate::following::Relists;
use crate::mirror::{self, Mirror};
use crate::model::Model;
use crate::view::pod::REVISION_HASH;

const PAUSE: Duration = Duration::from_secs(1);

pub struct Workloads {
    leadership: Leadership,
    daemon_sets: Mirror<DaemonSetView>,
    revisions: Mirror<Revision>,
    jobs: Mirror<JobView>,
    cron_jobs: Mirror<CronJobView>,
    rollouts: Rollouts,
    fencing: Fencing,
    lane: Lane,
    recorder: Recorder,
    next_pass: Instant,
}

impl Workloads {
    pub fn start(client: &Client, leadership: Leadership, relists: &Relists) -> Self {
        let all = Config::default;
        Self {
            daemon_sets: mirror::start(client, all(), relists, DaemonSetView::of),
            revisions: mirror::start(client, all().labels(REVISION_HASH), relists, Revision::of),
            jobs: mirror::start(client, all(), relists, JobView::of),
            cron_jobs: mirror::start(client, all(), relists, CronJobView::of),
            rollouts: Rollouts::default(),
            fencing: Fencing::default(),
            lane: Lane::new(client.clone(), leadership.clone(), Duration::from_secs(5)),
            recorder: Recorder::start(client.clone()),
            next_pass: Instant::now(),
            leadership,
        }
    }

    /// Sends what is wanted now, and waits for nothing. It names the objects that are not yet as
    /// wanted, unless it has not looked.
    pub fn pass(&mut self, model: &Model, now: Moment) -> Option<Vec<String>> {
        for outcome in self.lane.collect() {
            outcome.tell(&self.recorder);
        }
        if Instant::now() < self.next_pass || !model.is_complete() {
            return None;
        }
        self.next_pass = Instant::now() + PAUSE;
        // The standby keeps the time of each loss too.
        let mut requests = self.fencing.plan(model, now);
        if !self.leadership.is_held() {
            return None;
        }
        let (sets, revisions) = (self.daemon_sets.borrow(), self.revisions.borrow());
        let (jobs, cron_jobs) = (self.jobs.borrow(), self.cron_jobs.borrow());
        let (sets, revisions, jobs) = (sets.as_ref()?, revisions.as_ref()?, jobs.as_ref()?);
        let mut warnings = jobs::warnings(model, jobs, cron_jobs.as_ref()?);
        requests.extend(
            self.rollouts
                .plan(model, now, (sets, revisions), &mut warnings),
        );
        requests.extend(replicas::deletion_costs(model));
        requests.extend(stranded::deletions(model, jobs));
        self.recorder.warn_once(warnings);
        let objects = requests.iter().map(|it| it.object.clone()).collect();
        requests.into_iter().for_each(|it| self.lane.offer(it));
        Some(objects)
    }
}
