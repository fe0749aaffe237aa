//! Warns of Jobs and CronJobs in a pool whose settings go wrong in an outage.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::batch::v1::{CronJob, Job};

use crate::events::Remark;
use crate::model::Model;
use crate::view::pod::Workload;
use crate::view::{controller, namespace_of};

const REASON: &str = "UnsafeInOutage";

pub struct JobView {
    uid: String,
    cron_job: Option<String>,
    /// Whether it replaces a pod that is being deleted, before it knows how that pod has ended.
    replaces_early: bool,
    /// Whether one more failed pod would not fail it.
    pub has_retries: bool,
}

pub struct CronJobView {
    uid: String,
    overlaps: bool,
}

impl JobView {
    pub fn of(job: Job) -> Option<Self> {
        let (spec, failed) = (job.spec?, job.status.and_then(|it| it.failed));
        Some(Self {
            cron_job: controller(&job.metadata, "CronJob").map(|it| it.name.clone()),
            replaces_early: spec.pod_replacement_policy.as_deref() != Some("Failed"),
            has_retries: spec.backoff_limit_per_index.or(spec.backoff_limit)
                > Some(failed.unwrap_or(0)),
            uid: job.metadata.uid?,
        })
    }
}

impl CronJobView {
    pub fn of(cron_job: CronJob) -> Option<Self> {
        Some(Self {
            overlaps: cron_job.spec?.concurrency_policy.as_deref() == Some("Allow"),
            uid: cron_job.metadata.uid?,
        })
    }
}

pub fn warnings(
    model: &Model,
    jobs: &BTreeMap<String, JobView>,
    cron_jobs: &BTreeMap<String, CronJobView>,
) -> Vec<Remark> {
    let mut warnings = BTreeSet::new();
    for (key, pod) in model.pods.iter().filter(|_| !jobs.is_empty()) {
        let in_namespace = |name: &str| format!("{}/{name}", namespace_of(key));
        let Some((job_key, job)) = pod
            .owned_by(Workload::Job)
            .and_then(|it| jobs.get_key_value(&in_namespace(it)))
        else {
            continue;
        };
        let Some(pool) = model.pool_of(&pod.node).and_then(|it| model.pools.get(it)) else {
            continue;
        };
        let cron_job = job
            .cron_job
            .as_ref()
            .and_then(|it| cron_jobs.get_key_value(&in_namespace(it)));
        let warning = |words: &str| match cron_job {
            Some((key, it)) => Remark::warning::<CronJob>(key, &it.uid, REASON, words.to_owned()),
            None => Remark::warning::<Job>(job_key, &job.uid, REASON, words.to_owned()),
        };
        if cron_job.is_some_and(|it| it.1.overlaps) {
            warnings.insert(warning("While its site is dark its runs pile up, and then start all at once. Set concurrencyPolicy: Forbid, and startingDeadlineSeconds."));
        }
        if job.replaces_early && (pool.rules.max_hold.is_some() || !pool.rules.autonomy) {
            warnings.insert(warning("Its pool evicts after a time, so a pod that has finished in the dark would run again. Set podReplacementPolicy: Failed."));
        }
    }
    warnings.into_iter().collect()
}
