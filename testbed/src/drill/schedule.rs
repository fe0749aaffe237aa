//! Runs drills side by side. Most share one control plane; those that would disturb it do not.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use console::Term;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::file::{Drill, Step};
use super::names::Names;
use super::report::DrillReport;
use super::timeline::Timeline;
use super::{runner, stage};
use crate::{Cluster, Options, Timings};

/// A control plane costs as much as this many drills on a shared one.
const JOBS_PER_CONTROL_PLANE: usize = 2;
/// The same, with real nodes.
const JOBS_PER_REAL_CLUSTER: usize = 4;

pub(super) struct Schedule<'a> {
    pub drills: &'a [Drill],
    pub timings: Timings,
    pub jobs: usize,
    pub term: Term,
    /// Held while a control plane or a site starts. That is the busiest part of a drill, and
    /// several at once would starve the drills that are under way.
    pub starting: Mutex<()>,
}

impl Schedule<'_> {
    /// The reports, in the order of the drills.
    pub async fn run(&self) -> Result<Vec<DrillReport>> {
        let mut order: Vec<_> = self.drills.iter().enumerate().collect();
        order.sort_by_key(|(_, drill)| Reverse(self.expected_length(drill)));
        let alone = |drill: &Drill| self.drills.len() == 1 || drill.needs_own_control_plane();
        let (apart, together): (Vec<_>, Vec<_>) =
            order.into_iter().partition(|(_, drill)| alone(drill));

        // One after the other: the kernel gives each testbed an equal share of the processors, so
        // beside two others the shared one would starve, and its API server stall.
        let mut reports = self.run_together(&together).await?;
        let (real, light): (Vec<_>, Vec<_>) = apart
            .into_iter()
            .partition(|(_, drill)| drill.has_real_nodes());
        reports.extend(self.run_apart(&light, JOBS_PER_CONTROL_PLANE).await?);
        reports.extend(self.run_apart(&real, JOBS_PER_REAL_CLUSTER).await?);
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    async fn run_together(&self, drills: &[(usize, &Drill)]) -> Result<Vec<(usize, DrillReport)>> {
        let Some((_, most_demanding)) = drills.iter().max_by_key(|(_, drill)| drill.holdfast)
        else {
            return Ok(Vec::new());
        };
        let cluster = &self.control_plane(most_demanding).await?;
        let runs = stream::iter(drills).map(|&(index, drill)| async move {
            (
                index,
                self.run_one(drill, cluster, Names::numbered(index + 1))
                    .await,
            )
        });
        let reports = runs.buffer_unordered(self.jobs).collect().await;
        cluster.stop().await?;
        Ok(reports)
    }

    async fn run_apart(
        &self,
        drills: &[(usize, &Drill)],
        jobs_each: usize,
    ) -> Result<Vec<(usize, DrillReport)>> {
        let runs = stream::iter(drills).map(|&(index, drill)| async move {
            let cluster = self.control_plane(drill).await?;
            let report = self.run_one(drill, &cluster, Names::default()).await;
            cluster.stop().await?;
            Ok((index, report))
        });
        runs.buffer_unordered(self.jobs.div_ceil(jobs_each))
            .try_collect()
            .await
    }

    async fn run_one(&self, drill: &Drill, cluster: &Cluster, names: Names) -> DrillReport {
        let turn = self.starting.lock().await;
        runner::run(drill, cluster, names, self.timeline(drill), turn).await
    }

    async fn control_plane(&self, drill: &Drill) -> Result<Cluster> {
        let _turn = self.starting.lock().await;
        self.term.write_line("starting a control plane")?;
        let mut options = Options {
            timings: self.timings,
            kubeadm: drill.kubeadm,
            login: drill.login,
            signing: drill.signing,
            ..Options::default()
        };
        if !drill.holdfast {
            options.controllers = 0;
        }
        Cluster::start(options).await
    }

    fn timeline(&self, drill: &Drill) -> Timeline {
        let width = self
            .drills
            .iter()
            .map(|drill| drill.name.len())
            .max()
            .unwrap_or_default();
        Timeline::new(
            self.term.clone(),
            (self.drills.len() > 1).then(|| format!("{:width$}", drill.name)),
        )
    }

    /// A guess, so that the long drills go first and the run has no long tail.
    fn expected_length(&self, drill: &Drill) -> Duration {
        let pace = stage::pace(self.timings);
        let lengths = drill.steps.iter().map(|step| match step.meaning {
            Step::Wait(span) => span.at(pace),
            Step::Await(_) | Step::Run { .. } => pace.grace / 3,
            _ => Duration::ZERO,
        });
        lengths.sum()
    }
}
