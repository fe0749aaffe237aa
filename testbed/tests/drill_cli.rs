//! The `drill` and `soak` commands as an operator meets them. `drill --all` runs the drills.
#![cfg(test)]

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use holdfast_testbed::{CLOUD, Cluster, Process, wait};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

fn testbed(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast-testbed"));
    command.args(args).kill_on_drop(true);
    command
}

async fn run(args: &[&str]) -> Output {
    testbed(args).output().await.unwrap()
}

/// A drill on two nodes with no Holdfast.
fn stock_drill(folder: &Path, name: &str, steps: &str) -> String {
    let path = folder.join(name);
    let text = format!(
        "version: 1\ntopology: {{nodes: 2, holdfast: false}}\nsteps: [{steps}]\nexpect:\n  - the pods on edge-1 are kept\n  - the pods on edge-2 are kept\n"
    );
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_shown_drill_is_a_file_that_can_be_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my drill.yaml");
    for show in [
        &["drill", "--show", "node-partition"][..],
        &["soak", "--seed", "7", "--show"],
    ] {
        std::fs::write(&path, run(show).await.stdout).unwrap();
        let listed = run(&["drill", "--list", "--json", path.to_str().unwrap()]).await;
        let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
        assert_eq!(listed["drills"][0]["name"], "my drill");
    }
    let all = String::from_utf8(run(&["drill", "--list"]).await.stdout).unwrap();
    assert!(
        all.lines().any(|line| line.starts_with("pool-partition ")),
        "{all}"
    );
}

#[tokio::test]
async fn bad_input_gets_one_line_before_anything_starts() {
    let folder = tempfile::tempdir().unwrap();
    let misspelt = stock_drill(folder.path(), "misspelt.yaml", "cutt edge-2");
    for (argument, expected) in [
        (
            &*misspelt,
            "misspelt.yaml, line 3: `cutt edge-2` is not a step; did you mean `cut NODES`?",
        ),
        ("node-partion", "did you mean `node-partition`?"),
        ("absent.yaml", "cannot read absent.yaml"),
        (folder.path().to_str().unwrap(), "give a drill file"),
    ] {
        let output = run(&["drill", "baseline", argument]).await;
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            error.contains(expected) && error.lines().count() == 1,
            "{error}"
        );
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    }
}

#[tokio::test]
async fn a_broken_expectation_or_a_fault_with_no_effect_fails_and_keeps_the_evidence() {
    let folder = tempfile::tempdir().unwrap();
    let evicts = stock_drill(
        folder.path(),
        "evicts.yaml",
        "cut edge-2, await edge-2 is evicted",
    );
    let futile = stock_drill(folder.path(), "futile.yaml", "kill the hub on edge-2");
    let output = run(&["drill", "--json", &evicts, &futile]).await;
    let timeline = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{timeline}");

    let report: Value = serde_json::from_slice(&output.stdout).expect(&timeline);
    for (drill, line, reason) in [(0, 6, "edge-2: pod workload-"), (1, 3, "no effect")] {
        let verdicts = report["drills"][drill]["verdicts"].as_array().unwrap();
        let failed: Vec<_> = verdicts
            .iter()
            .filter(|verdict| verdict["outcome"] == "failed")
            .collect();
        assert_eq!(failed.len(), 1, "{timeline}");
        assert_eq!(failed[0]["line"], line, "{timeline}");
        assert!(
            failed[0]["reason"].as_str().unwrap().contains(reason),
            "{timeline}"
        );
    }

    // Nodes in no pool give each drill a control plane of its own.
    let logs = [0, 1].map(|drill| Path::new(report["drills"][drill]["logs"].as_str().unwrap()));
    let kept = std::fs::read_to_string(logs[0].join("evicts.timeline.txt")).unwrap();
    assert!(kept.contains("edge-2 is NotReady"), "{kept}");
    assert!(logs[0].join("evicts.history.jsonl").is_file());
    for logs in logs {
        let dir = logs.parent().unwrap().to_str().unwrap();
        assert!(run(&["down", "--dir", dir]).await.status.success());
    }
}

#[tokio::test]
async fn ctrl_c_ends_the_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let steps = "report on cloud printenv KUBECONFIG, wait 10m";
    let drill = stock_drill(folder.path(), "long.yaml", steps);
    let mut child = testbed(&["drill", &drill])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let kubeconfig = loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if let Some((_, report)) = line.split_once(" TIME ") {
            break report.to_owned();
        }
    };
    let dir = Path::new(&kubeconfig).ancestors().nth(2).unwrap();
    let cluster = Cluster::attach(dir).unwrap();
    let api_server = || cluster.process(CLOUD, Process::ApiServer);
    assert!(api_server().await.unwrap().running);
    kill(
        Pid::from_raw(child.id().unwrap().cast_signed()),
        Signal::SIGINT,
    )
    .unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(130));
    let ended = || async { Ok(api_server().await.err()) };
    wait::until("the cluster to end", Duration::from_secs(60), ended)
        .await
        .unwrap();
}
