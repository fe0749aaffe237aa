//! A pod's row.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cell::{Column, NONE, age, or, since, time};
use crate::json::{condition, holds, items, text};

pub(super) const COLUMNS: &[Column] = &[
    ("Name", false),
    ("Ready", false),
    ("Status", false),
    ("Restarts", false),
    ("Age", false),
    ("IP", true),
    ("Node", true),
    ("Nominated Node", true),
    ("Readiness Gates", true),
];

/// How a pod is doing, in `kubectl`'s words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSummary {
    /// Such as `1/2`.
    pub ready: String,
    /// Such as `CrashLoopBackOff`.
    pub status: String,
    /// Such as `3 (20s ago)`.
    pub restarts: String,
}

impl PodSummary {
    /// Sums up a pod in JSON.
    pub fn of(pod: &Value, now: Timestamp) -> Self {
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let sidecars =
            || items(&spec["initContainers"]).filter(|it| it["restartPolicy"] == "Always");
        let is_sidecar = |container: &Value| sidecars().any(|it| it["name"] == container["name"]);
        let inits = items(&status["initContainerStatuses"]).as_slice();
        let is_serving = |it: &Value| is_sidecar(it) && it["started"] == true;
        let has_succeeded = |it: &Value| it["state"]["terminated"]["exitCode"] == 0;
        let blocker = (inits.iter()).position(|it| !has_succeeded(it) && !is_serving(it));
        let reached = &inits[..blocker.map_or(inits.len(), |index| index + 1)];

        let is_gated = condition(pod, "PodScheduled").is_some_and(|it| it["reason"] == GATED);
        let mut word = match blocker {
            Some(index) => initializing(&inits[index], index, items(&spec["initContainers"]).len()),
            None if is_gated => GATED.to_owned(),
            None => or(text(&status["reason"]), text(&status["phase"])).to_owned(),
        };
        let serves = |it: &&Value| !has_succeeded(it) && is_serving(it) && it["ready"] == true;
        let mut ready = reached.iter().filter(serves).count();
        let mut counted = Vec::from_iter(reached);
        if blocker.is_none() || holds(pod, "Initialized") {
            let containers = || items(&status["containerStatuses"]);
            let runs = |it: &&Value| it["ready"] == true && it["state"]["running"].is_object();
            let running = containers().filter(runs).count();
            ready += running;
            counted.retain(|it| is_sidecar(it));
            counted.extend(containers());
            word = containers().find_map(trouble).unwrap_or(word);
            if word == "Completed" && running > 0 {
                word = if holds(pod, "Ready") {
                    "Running"
                } else {
                    "NotReady"
                }
                .into();
            }
        }
        if pod["metadata"]["deletionTimestamp"].is_string() {
            if status["reason"] == "NodeLost" {
                word = "Unknown".into();
            } else if !matches!(text(&status["phase"]), "Succeeded" | "Failed") {
                word = "Terminating".into();
            }
        }
        let total = items(&spec["containers"]).len() + sidecars().count();
        Self {
            ready: format!("{ready}/{total}"),
            status: word,
            restarts: restarts(&counted, now),
        }
    }
}

const GATED: &str = "SchedulingGated";

pub(super) fn cells(pod: &Value, now: Timestamp) -> Value {
    let (summary, status) = (PodSummary::of(pod, now), &pod["status"]);
    let gates = items(&pod["spec"]["readinessGates"]);
    let open = (gates.clone()).filter(|gate| holds(pod, text(&gate["conditionType"])));
    let gates = match gates.len() {
        0 => NONE.to_owned(),
        all => format!("{}/{all}", open.count()),
    };
    json!([
        pod["metadata"]["name"],
        summary.ready,
        summary.status,
        summary.restarts,
        age(pod, now),
        or(text(&status["podIPs"][0]["ip"]), NONE),
        or(text(&pod["spec"]["nodeName"]), NONE),
        or(text(&status["nominatedNodeName"]), NONE),
        gates,
    ])
}

fn initializing(container: &Value, index: usize, all: usize) -> String {
    match trouble(container).filter(|word| word != "PodInitializing") {
        Some(word) => format!("Init:{word}"),
        None => format!("Init:{index}/{all}"),
    }
}

/// Why a container waits, or how it has ended.
fn trouble(container: &Value) -> Option<String> {
    let (waiting, end) = (
        &container["state"]["waiting"],
        &container["state"]["terminated"],
    );
    match (
        or(text(&waiting["reason"]), text(&end["reason"])),
        end["signal"].as_i64(),
    ) {
        ("", _) if !end.is_object() => None,
        ("", None | Some(0)) => Some(format!("ExitCode:{}", end["exitCode"])),
        ("", Some(signal)) => Some(format!("Signal:{signal}")),
        (reason, _) => Some(reason.to_owned()),
    }
}

fn restarts(containers: &[&Value], now: Timestamp) -> String {
    let counts = containers
        .iter()
        .filter_map(|it| it["restartCount"].as_i64());
    let count = counts.fold(0, i64::saturating_add);
    let ends =
        (containers.iter()).filter_map(|it| time(&it["lastState"]["terminated"]["finishedAt"]));
    match ends.max().filter(|_| count != 0) {
        Some(last) => format!("{count} ({} ago)", since(Some(last), now)),
        None => count.to_string(),
    }
}
