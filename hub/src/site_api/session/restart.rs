//! Restarts a pod in place: the hub stops its containers, and the kubelet starts them again.

use std::time::Duration;

use futures::future::try_join_all;
use holdfast_proto::cri::{Container, ContainerState};
use holdfast_wire::json::{items, text};
use http::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::answer::Refusal;
use crate::site_api::own::runtime_uid;
use crate::site_api::runtime::{Runtime, name_of};

const LONGEST_GRACE: u64 = 600;
/// A kubelet that has not started a container by then is backing off.
const STARTS_WITHIN: Duration = Duration::from_secs(4);
/// Longer than the minute between a kubelet's looks at a pod.
const GIVE_UP_AFTER: Duration = Duration::from_secs(90);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// The latest runs of the containers to restart, or why the pod would not come back. `runs` are
/// newest first.
pub(super) fn plan(pod: &Value, runs: &[Container]) -> Result<Vec<Container>, String> {
    let spec = &pod["spec"];
    let policy = spec["restartPolicy"].as_str().unwrap_or("Always");
    if policy != "Always" {
        return Err(format!(
            "its restartPolicy is {policy}, so it would stay stopped"
        ));
    }
    if pod["metadata"]["deletionTimestamp"].is_string() || pod["status"]["phase"] == "Failed" {
        return Err("it has failed for good or is being deleted".into());
    }
    let inits = items(&spec["initContainers"]).map(|it| (it, it["restartPolicy"] != "Always"));
    let mut targets = Vec::new();
    for (container, runs_once) in inits.chain(items(&spec["containers"]).map(|it| (it, false))) {
        let name = text(&container["name"]);
        let Some(run) = runs.iter().find(|run| name_of(run) == name) else {
            continue;
        };
        let is_done = runs_once && run.state() == ContainerState::Exited && run.exit_code == 0;
        if is_done
            || container["restartPolicy"]
                .as_str()
                .is_some_and(|it| it != "Always")
        {
            continue;
        }
        targets.push(run.clone());
    }
    match targets.is_empty() {
        true => {
            Err("none of its containers has started yet; `kubectl describe pod` says why".into())
        }
        false => Ok(targets),
    }
}

/// Returns once each of `targets` has been started again.
pub(super) async fn carry_out(
    runtime: Runtime,
    pod: Value,
    targets: Vec<Container>,
) -> Result<(), Refusal> {
    let grace = pod["spec"]["terminationGracePeriodSeconds"]
        .as_u64()
        .unwrap_or(30);
    let grace = Duration::from_secs(grace.min(LONGEST_GRACE));
    try_join_all(targets.iter().map(|run| runtime.stop(&run.id, grace))).await?;
    let stopped = Instant::now();
    loop {
        let runs = runtime.containers(runtime_uid(&pod)).await?;
        let runs_of = |target: &Container| {
            Vec::from_iter(runs.iter().filter(|run| name_of(run) == name_of(target)))
        };
        let is_new = |run: &Container, target: &Container| run.created_at > target.created_at;
        let has_started = |target: &&Container| {
            (runs_of(target).iter())
                .any(|run| is_new(run, target) && run.state() != ContainerState::Created)
        };
        let waiting = Vec::from_iter(targets.iter().filter(|target| !has_started(target)));
        let Some(first) = waiting.first() else {
            return Ok(());
        };
        if stopped.elapsed() > GIVE_UP_AFTER {
            let words = format!(
                "container {} is stopped, and the kubelet has not started it again; `kubectl describe pod` says why",
                name_of(first)
            );
            return Err(Refusal::stated(StatusCode::GATEWAY_TIMEOUT, words));
        }
        // The kubelet backs off from the end of a container's last run, and not if there is none.
        for target in waiting.iter().filter(|_| stopped.elapsed() > STARTS_WITHIN) {
            let runs = runs_of(target);
            if !runs.iter().any(|run| is_new(run, target)) {
                try_join_all(runs.iter().map(|run| runtime.remove(&run.id))).await?;
            }
        }
        sleep(LOOK_AGAIN).await;
    }
}

#[cfg(test)]
mod tests {
    use holdfast_proto::cri::ContainerName;
    use serde_json::json;

    use super::*;

    fn run(name: &str, state: ContainerState) -> Container {
        Container {
            id: name.into(),
            metadata: Some(ContainerName {
                name: name.into(),
                attempt: 0,
            }),
            state: state.into(),
            ..Container::default()
        }
    }

    #[test]
    fn only_what_the_kubelet_will_start_again_is_stopped() {
        let runs = [
            run("debugger", ContainerState::Running),
            run("till", ContainerState::Running),
            run("sidecar", ContainerState::Running),
            run("setup", ContainerState::Exited),
        ];
        let pod = json!({"spec": {
            "initContainers": [{"name": "setup"}, {"name": "sidecar", "restartPolicy": "Always"}],
            "containers": [{"name": "till", "imagePullPolicy": "Always"}],
        }});
        let targets = plan(&pod, &runs).unwrap();
        assert_eq!(
            Vec::from_iter(targets.iter().map(name_of)),
            ["sidecar", "till"]
        );

        let refusal = |change: Value, runs: &[Container]| {
            let mut pod = pod.clone();
            json_patch::merge(&mut pod, &change);
            plan(&pod, runs).unwrap_err()
        };
        assert!(refusal(json!({}), &[]).contains("has started yet"));
        assert!(refusal(json!({"spec": {"restartPolicy": "Never"}}), &runs).contains("Never"));
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        assert!(refusal(deleted, &runs).contains("deleted"));
    }
}
