//! Whatever happens to its disk, the hub starts, proxies and heartbeats, and serves nothing damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use holdfast_testbed::{NodeSpec, Process};
use serde_json::json;

use crate::edge::{Edge, spec};
use crate::kubelet::renew;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

async fn on_host(edge: &Edge, script: &str) -> Result<()> {
    let mut shell = edge.cluster.command(&edge.name, "sh");
    let output = shell
        .args(["-ec", script, "sh"])
        .arg(edge.cluster.hub_state_dir(&edge.name))
        .output()
        .await?;
    ensure!(output.status.success(), "{script}: {output:?}");
    Ok(())
}

#[tokio::test]
async fn a_damaged_store_is_reported_set_aside_and_filled_again() -> Result<()> {
    let edge = Edge::start("damage").await?;
    let (maps, state) = (
        edge.path("configmaps"),
        edge.cluster.hub_state_dir(&edge.name),
    );
    edge.config_map("a", json!({}), 20_000).await?;
    let truth = edge.pod.get(&maps).await?.ok();
    for file in files(&state) {
        assert!(
            fs::metadata(&file).is_err() || fs::metadata(&file)?.permissions().mode() & 0o077 == 0,
            "{file:?}"
        );
    }
    edge.cut().await?;
    edge.until_status("/cache/unsaved", json!(false)).await?;
    edge.cluster.kill(&edge.name, Process::Hub).await?;
    for file in files(&state.join("cache"))
        .iter()
        .filter(|file| file.ends_with("db"))
        .chain([&state.join("local-ca")])
    {
        let bytes = fs::read(file)?;
        fs::write(file, &bytes[..bytes.len().min(2000) / 2])?;
    }
    let kubelet = edge.kubelet()?;
    edge.start_hub().await?;
    assert_eq!(edge.status("/cache/state").await?, "degraded");
    assert_eq!(edge.pod.code(&maps).await?, 401);
    assert_eq!(kubelet.code(&edge.node_path()).await?, 503);
    assert!(renew(&edge).await?);

    edge.heal().await?;
    assert_eq!(edge.pod.get(&maps).await?.ok()["items"], truth["items"]);
    edge.until_status("/cache/state", json!("healthy")).await?;
    assert!(state.join("cache/damaged").is_dir());
    edge.finish().await
}

#[tokio::test]
async fn a_full_or_read_only_disk_costs_neither_the_heartbeat_nor_the_cache() -> Result<()> {
    let edge = Edge::start("disk").await?;
    let maps = edge.path("configmaps");
    edge.cluster.kill(&edge.name, Process::Hub).await?;
    on_host(&edge, r#"rm -r "$1/cache"; mkdir "$1/cache"; mount -t tmpfs -o size=8m,mode=700 tmpfs "$1/cache""#).await?;
    edge.start_hub().await?;
    edge.pod.get(&maps).await?.ok();
    edge.until_status("/cache/unsaved", json!(false)).await?;

    on_host(&edge, r#"! head -c 9m /dev/zero > "$1/cache/ballast""#).await?;
    edge.config_map("while-full", json!({}), 900_000).await?;
    edge.pod.get(&maps).await?.ok();
    edge.until_status("/cache/state", json!("degraded")).await?;
    assert!(!renew(&edge).await?);
    edge.cut().await?;
    assert!(
        edge.pod
            .get(&maps)
            .await?
            .names()
            .contains(&"while-full".into())
    );
    on_host(&edge, r#"rm "$1/cache/ballast""#).await?;
    edge.until_status("/cache/state", json!("healthy")).await?;

    edge.cluster.kill(&edge.name, Process::Hub).await?;
    on_host(
        &edge,
        r#"mount -o remount,ro "$1/cache"; mount --rbind "$1" "$1"; mount -o remount,bind,ro "$1""#,
    )
    .await?;
    edge.start_hub().await?;
    edge.until_status("/cache/state", json!("degraded")).await?;
    assert!(
        edge.pod
            .get(&maps)
            .await?
            .names()
            .contains(&"while-full".into())
    );
    assert!(renew(&edge).await?);
    edge.heal().await?;
    assert!(!renew(&edge).await?);
    edge.finish().await
}

#[tokio::test]
async fn a_full_cache_passes_lists_on_and_keeps_the_kubelets_views() -> Result<()> {
    let edge = Edge::start_as(NodeSpec {
        hub_config: json!({"cache": {"maxSizeMiB": 1}}),
        ..spec("small")
    })
    .await?;
    let (kubelet, maps) = (edge.kubelet()?, edge.path("configmaps"));
    kubelet.get(&edge.node_path()).await?.ok();
    for name in ["a", "b"] {
        edge.config_map(name, json!({}), 900_000).await?;
        edge.pod.get(&format!("{maps}/{name}")).await?.ok();
    }
    assert_eq!(
        edge.pod.get(&maps).await?.names(),
        ["a", "b", "kube-root-ca.crt"]
    );
    assert!(edge.status("/cache/bytes").await?.as_u64().unwrap() <= 1 << 20);
    edge.cut().await?;
    for (target, code) in [
        (maps.clone(), 503),
        (format!("{maps}/a"), 503),
        (format!("{maps}/b"), 200),
    ] {
        assert_eq!(edge.pod.code(&target).await?, code, "{target}");
    }
    assert_eq!(kubelet.code(&edge.node_path()).await?, 200);
    edge.finish().await
}
