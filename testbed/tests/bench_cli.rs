//! `holdfast-testbed bench` at a small size: that it measures, not what it finds.
#![cfg(test)]

use std::process::Output;

use serde_json::Value;
use tokio::process::Command;

async fn bench(args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast-testbed"));
    let command = command.arg("bench").args(args).kill_on_drop(true);
    command.output().await.unwrap()
}

#[tokio::test]
async fn the_default_parts_give_every_ratio() {
    let output = bench(&["--json", "--small", "--rounds", "1", "--span", "1s"]).await;
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    for key in [
        "cpu_per_get_vs_nginx",
        "cpu_per_event_vs_kubectl_proxy",
        "cpu_per_shared_event_vs_nginx",
        "p99_vs_direct",
        "rss_vs_kubectl_proxy",
        "offline_list_vs_direct",
        "growth_at_10x",
        "cni_add_vs_host_local",
    ] {
        assert!(
            report["ratios"][key].as_f64() > Some(0.0),
            "{key}: {report}"
        );
        assert!(report["figures"][key]["met"].is_null(), "{key} is judged");
    }
}

#[tokio::test]
async fn bad_arguments_are_named_before_anything_starts() {
    let other = ["--other", "127.0.0.1:8080"];
    let no_such_process = [&other[..], &["--other-pid", "2147483647", "--dir", "."]].concat();
    for (args, words) in [
        (&["cpu"][..], "possible values"),
        (&["--rounds", "0"], "--rounds"),
        (&["--span", "soon"], "like 90s or 30m"),
        (&other, "--other-pid"),
        (&no_such_process, "there is no process 2147483647"),
    ] {
        let output = bench(args).await;
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && log.contains(words), "{log}");
    }
}
