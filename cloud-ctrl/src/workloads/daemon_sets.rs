//! Rolls a DaemonSet out in the stock controller's place, so that no held node stops it.
//!
//! Its strategy becomes `OnDelete`, and its `rollingUpdate` settings stay where they are.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::policy::{PodReady, Verdict};
use holdfast_core::rollout::{Place, to_replace};
use holdfast_proto::names::{ORIGINAL_STRATEGY, ROLLOUT, SKIP_HELD};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use crate::events::Remark;
use crate::model::{Model, Purpose};
use crate::reconcile::{Outcome, Request, Verb, pod_path};
use crate::view::pod::{PodView, REVISION_HASH, Workload};
use crate::view::{annotation, controller, namespace_of, version};

const ROLLING: &str = "RollingUpdate";
/// A node that gets no new pod in this time no longer wants one.
const REPLACED_WITHIN: Duration = Duration::from_secs(300);

pub struct DaemonSetView {
    uid: String,
    version: String,
    /// Whether it asks to skip held nodes, or why it cannot.
    skips: Result<bool, String>,
    is_rolling: bool,
    is_taken_over: bool,
    /// Its template's generation, once the stock controller has seen that.
    generation: Option<String>,
    desired: usize,
    max_unavailable: usize,
    min_ready_seconds: i64,
}

pub struct Revision {
    owner_uid: String,
    number: i64,
    hash: String,
}

#[derive(Default)]
pub struct Rollouts {
    /// By DaemonSet and node: the pod that was chosen, until its successor is available.
    replacing: BTreeMap<(String, String), (String, Instant)>,
}

type Pods<'a> = BTreeMap<&'a str, (&'a str, &'a PodView)>;

impl DaemonSetView {
    pub fn of(set: DaemonSet) -> Option<Self> {
        let (metadata, spec, status) = (&set.metadata, set.spec?, set.status.unwrap_or_default());
        let (asked, original) = (
            annotation(metadata, ROLLOUT),
            annotation(metadata, ORIGINAL_STRATEGY),
        );
        asked.or(original)?;
        let (strategy, desired): (_, usize) = (
            spec.update_strategy?,
            status.desired_number_scheduled.try_into().ok()?,
        );
        let limit = strategy
            .rolling_update
            .and_then(|it| it.max_unavailable)
            .unwrap_or(IntOrString::Int(1));
        let (is_zero, max_unavailable) = match limit {
            IntOrString::Int(count) => (count == 0, count.try_into().ok()?),
            IntOrString::String(share) => {
                let percent: usize = share.trim_end_matches('%').parse().ok()?;
                (percent == 0, (percent * desired).div_ceil(100))
            }
        };
        let generation = annotation(metadata, "deprecated.daemonset.template.generation");
        Some(Self {
            skips: match asked.map(str::trim) {
                None => Ok(false),
                Some(SKIP_HELD) if is_zero => Err(format!(
                    "{ROLLOUT} needs a maxUnavailable above 0, and cannot surge"
                )),
                Some(SKIP_HELD) => Ok(true),
                Some(_) => Err(format!("{ROLLOUT} can only be {SKIP_HELD:?}")),
            },
            is_rolling: strategy.type_.as_deref() == Some(ROLLING),
            is_taken_over: original.is_some(),
            generation: generation
                .filter(|_| status.observed_generation == metadata.generation)
                .map(str::to_owned),
            min_ready_seconds: spec.min_ready_seconds.unwrap_or(0).into(),
            version: version(metadata),
            uid: metadata.uid.clone()?,
            desired,
            max_unavailable,
        })
    }
}

impl Revision {
    pub fn of(revision: ControllerRevision) -> Option<Self> {
        Some(Self {
            owner_uid: controller(&revision.metadata, "DaemonSet")?.uid.clone(),
            number: revision.revision,
            hash: revision.metadata.labels?.remove(REVISION_HASH)?,
        })
    }
}

impl Rollouts {
    pub fn plan(
        &mut self,
        model: &Model,
        now: Moment,
        (sets, revisions): (
            &BTreeMap<String, DaemonSetView>,
            &BTreeMap<String, Revision>,
        ),
        warnings: &mut Vec<Remark>,
    ) -> Vec<Request> {
        self.replacing.retain(|(set, node), (_, since)| {
            sets.contains_key(set) && model.is_in_reach(node) && since.elapsed() < REPLACED_WITHIN
        });
        let mut requests = Vec::new();
        for (key, set) in sets {
            let warning = set.skips.clone().err();
            warnings.extend(warning.map(|why| {
                Remark::warning::<DaemonSet>(key, &set.uid, "RolloutNotTakenOver", why)
            }));
            let skips = set.skips == Ok(true) && model.purpose == Purpose::Run;
            let newest = revisions
                .values()
                .filter(|it| it.owner_uid == set.uid)
                .max_by_key(|it| it.number);
            match (skips, set.is_rolling, set.is_taken_over) {
                (true, true, _) => requests.push(strategy(key, set, "OnDelete", Some(ROLLING))),
                (false, _, true) => requests.push(strategy(key, set, ROLLING, None)),
                (true, false, true) => requests.extend(
                    newest
                        .and_then(|it| self.replace(model, now, (key, set), &it.hash))
                        .into_iter()
                        .flatten(),
                ),
                (_, _, false) => {}
            }
        }
        requests
    }

    /// A pod is current by its generation or its hash, so neither watch can be harmfully late.
    fn replace(
        &mut self,
        model: &Model,
        now: Moment,
        (key, set): (&str, &DaemonSetView),
        hash: &str,
    ) -> Option<Vec<Request>> {
        let (generation, mut pods) = (set.generation.as_ref()?, pods_in_reach(model, key));
        let ready_before = Timestamp::now().as_second() - set.min_ready_seconds;
        let is_available = |pod: &PodView| {
            pod.state.active
                && pod.state.ready == PodReady::True
                && (set.min_ready_seconds == 0 || pod.ready_since <= ready_before)
        };
        let missing = set.desired.saturating_sub(pods.len());
        let (mut places, mut requests, mut empty) = (Vec::new(), Vec::new(), 0);
        self.replacing.retain(|(of, node), (uid, _)| {
            let pod = pods.get(node.as_str()).filter(|_| of == key).copied();
            if of != key || pod.is_some_and(|(_, it)| it.uid != *uid) {
                return of != key;
            }
            requests.extend(
                pod.filter(|it| it.1.state.active)
                    .map(|(key, pod)| deletion(key, pod)),
            );
            empty += usize::from(pods.remove(node.as_str()).is_none());
            let pool = model.pool_of(node);
            places.push(Place {
                pool,
                is_steady: true,
                is_outdated: false,
                is_available: false,
            });
            true
        });
        let (first, pods) = (places.len(), Vec::from_iter(pods));
        places.extend(pods.iter().map(|(node, (_, pod))| {
            let revision = pod.owner.as_ref().and_then(|it| it.revision.as_deref());
            let ruling = model.judge.ruling(now, node);
            Place {
                pool: model.pool_of(node),
                is_steady: ruling
                    .is_some_and(|it| it.verdict == Verdict::Connected && it.away_since.is_none()),
                is_outdated: pod.state.active
                    && revision.is_some_and(|it| it.0 != hash && it.1 != *generation),
                is_available: is_available(pod),
            }
        }));
        for index in to_replace(&places, missing.saturating_sub(empty), set.max_unavailable) {
            let (node, (pod_key, pod)) = pods.get(index.checked_sub(first)?)?;
            self.replacing.insert(
                (key.to_owned(), (*node).to_owned()),
                (pod.uid.clone(), Instant::now()),
            );
            requests.push(deletion(pod_key, pod));
        }
        Some(requests)
    }
}

/// By node. One that is being deleted counts only until it has a successor.
fn pods_in_reach<'a>(model: &'a Model, set: &str) -> Pods<'a> {
    let (namespace, mut pods) = (namespace_of(set), Pods::new());
    let name = set.get(namespace.len() + 1..);
    for (key, pod) in model
        .pods
        .range(format!("{namespace}/")..format!("{namespace}0"))
    {
        if pod.owned_by(Workload::DaemonSet) == name
            && model.is_in_reach(&pod.node)
            && (pod.state.active || !pods.contains_key(&*pod.node))
        {
            pods.insert(&pod.node, (key, pod));
        }
    }
    pods
}

fn strategy(key: &str, set: &DaemonSetView, kind: &str, original: Option<&str>) -> Request {
    let path = format!(
        "/apis/apps/v1/namespaces/{}",
        key.replacen('/', "/daemonsets/", 1)
    );
    let patch = json!({"metadata": {"annotations": {ORIGINAL_STRATEGY: original}}, "spec": {"updateStrategy": {"type": kind}}});
    let told = format!("the DaemonSet {key} has the strategy {kind}");
    Request::new(Verb::MergePatch, path, &set.version, patch).telling(Some(Outcome::Log(told)))
}

fn deletion(key: &str, pod: &PodView) -> Request {
    let told = format!("deleted {key} on {} for its DaemonSet's rollout", pod.node);
    Request::new(Verb::Delete, pod_path(key), &pod.version, json!({}))
        .telling(Some(Outcome::Log(told)))
}
