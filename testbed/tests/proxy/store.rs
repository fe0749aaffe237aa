//! Whatever happens to its disk, the hub starts, proxies and heartbeats, and serves nothing damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use holdfast_testbed::{NodeSpec, Process, wait};
use serde_json::json;

use crate::edge::{Edge, WAIT_TIMEOUT, spec};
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
    until_healthy(&edge).await?;
    assert!(state.join("cache/damaged").is_dir());
    edge.finish().await
}

#[tokio::test]
async fn a_full_or_read_only_disk_costs_neither_the_heartbeat_nor_the_cache() -> Result<()> {
    let edge = Edge::start("disk").await?;
    let maps = edge.path("configmaps");
    mount_cache(&edge, "8m").await?;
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
    until_healthy(&edge).await?;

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

/// Gives the hub an empty cache on a disk of its own.
async fn mount_cache(edge: &Edge, size: &str) -> Result<()> {
    edge.cluster.kill(&edge.name, Process::Hub).await?;
    let script = format!(
        r#"rm -r "$1/cache"; mkdir "$1/cache"; mount -t tmpfs -o size={size},nr_inodes=1000,mode=700 tmpfs "$1/cache""#
    );
    on_host(edge, &script).await?;
    edge.start_hub().await
}

async fn until_healthy(edge: &Edge) -> Result<()> {
    wait::until("the cache to be healthy", WAIT_TIMEOUT, || async {
        let cache = edge.status("/cache").await?;
        ensure!(cache["state"] == "healthy", "{cache}");
        Ok(Some(()))
    })
    .await
}

async fn names_after_an_offline_restart(edge: &Edge) -> Result<Vec<String>> {
    edge.cut().await?;
    edge.restart_hub().await?;
    Ok(edge.pod.get(&edge.path("configmaps")).await?.names())
}

#[tokio::test]
async fn after_a_full_disk_saving_resumes_in_the_room_that_sufficed_before() -> Result<()> {
    let edge = Edge::start("room").await?;
    let maps = edge.path("configmaps");
    mount_cache(&edge, "64m").await?;
    for number in 0..60 {
        edge.config_map(&format!("m{number}"), json!({}), 60_000)
            .await?;
    }
    edge.pod.get(&maps).await?.ok();
    edge.until_status("/cache/unsaved", json!(false)).await?;
    // 3 MiB are left, which is about the size of the cache.
    on_host(
        &edge,
        r#"cd "$1/cache"; head -c 3m /dev/zero > spare; ! cat /dev/zero > ballast"#,
    )
    .await?;
    edge.config_map("while-full", json!({}), 100).await?;
    let truth = edge.pod.get(&maps).await?.names();
    edge.until_status("/cache/state", json!("degraded")).await?;
    assert_eq!(edge.status("/cache/unsaved").await?, true);
    on_host(&edge, r#"rm "$1/cache/spare""#).await?;
    until_healthy(&edge).await?;
    assert_eq!(names_after_an_offline_restart(&edge).await?, truth);
    edge.finish().await
}

#[tokio::test]
async fn a_cache_that_has_turned_over_takes_the_room_of_its_old_database() -> Result<()> {
    let edge = Edge::start("turnover").await?;
    let maps = edge.path("configmaps");
    mount_cache(&edge, "64m").await?;
    for number in 0..4 {
        edge.config_map(&format!("old{number}"), json!({}), 900_000)
            .await?;
    }
    edge.pod.get(&maps).await?.ok();
    edge.until_status("/cache/unsaved", json!(false)).await?;
    on_host(
        &edge,
        r#"cd "$1/cache"; head -c 2300k /dev/zero > spare; ! cat /dev/zero > ballast"#,
    )
    .await?;
    for number in 0..4 {
        edge.delete(&format!("configmaps/old{number}")).await?;
    }
    for number in 0..8 {
        edge.config_map(&format!("new{number}"), json!({}), 60_000)
            .await?;
    }
    let truth = edge.pod.get(&maps).await?.names();
    edge.until_status("/cache/state", json!("degraded")).await?;
    on_host(&edge, r#"rm "$1/cache/spare""#).await?;
    until_healthy(&edge).await?;
    assert_eq!(names_after_an_offline_restart(&edge).await?, truth);
    edge.finish().await
}

#[tokio::test]
async fn saving_resumes_after_the_disk_has_failed_in_the_middle_of_a_batch() -> Result<()> {
    let edge = Edge::start("midbatch").await?;
    let maps = edge.path("configmaps");
    mount_cache(&edge, "64m").await?;
    edge.pod.get(&maps).await?.ok();
    edge.until_status("/cache/unsaved", json!(false)).await?;
    // The disk has room and takes one more file, but each large object needs one.
    on_host(&edge, r#"cd "$1/cache"; mkdir many; for n in $(seq 1000); do touch many/$n || break; done; rm many/1"#).await?;
    for name in ["a", "b", "c"] {
        edge.config_map(name, json!({}), 400_000).await?;
    }
    let truth = edge.pod.get(&maps).await?.names();
    edge.until_status("/cache/state", json!("degraded")).await?;
    on_host(&edge, r#"rm -r "$1/cache/many""#).await?;
    until_healthy(&edge).await?;
    assert_eq!(names_after_an_offline_restart(&edge).await?, truth);
    edge.finish().await
}

#[tokio::test]
async fn a_store_that_cannot_be_read_offline_serves_again_when_it_can() -> Result<()> {
    let edge = Edge::start("unread").await?;
    let maps = edge.path("configmaps");
    let truth = edge.pod.get(&maps).await?.names();
    edge.cut().await?;
    for file in ["cache.key", "cache/manifest", "cache/db-*/db"] {
        edge.until_status("/cache/unsaved", json!(false)).await?;
        edge.cluster.kill(&edge.name, Process::Hub).await?;
        on_host(
            &edge,
            &format!(r#"cd "$1"; f=$(echo {file}); mv $f kept; mkdir $f"#),
        )
        .await?;
        edge.start_hub().await?;
        assert_eq!(edge.status("/cache/state").await?, "degraded", "{file}");
        assert_eq!(edge.pod.code(&maps).await?, 401);
        on_host(
            &edge,
            &format!(r#"cd "$1"; f=$(echo {file}); rmdir $f; mv kept $f"#),
        )
        .await?;
        until_healthy(&edge).await?;
        assert_eq!(edge.pod.get(&maps).await?.names(), truth, "{file}");
    }
    edge.finish().await
}

#[tokio::test]
async fn a_watch_that_outgrows_the_cache_costs_only_its_own_view_and_is_named() -> Result<()> {
    let edge = Edge::start_as(NodeSpec {
        hub_config: json!({"cache": {"maxSizeMiB": 1}}),
        ..spec("greedy")
    })
    .await?;
    let (maps, services) = (edge.path("configmaps"), edge.path("services"));
    let modest = edge.account("modest").await?;
    let version = modest.get(&services).await?.version();
    let _quiet = modest
        .watch(&format!("{services}?watch=1&resourceVersion={version}"))
        .await?;
    let version = edge.pod.get(&maps).await?.version();
    let mut growing = edge
        .pod
        .watch(&format!("{maps}?watch=1&resourceVersion={version}"))
        .await?;
    for name in ["a", "b", "c", "d"] {
        edge.config_map(name, json!({}), 400_000).await?;
        growing.expect().await?;
    }
    edge.until_status("/cache/state", json!("degraded")).await?;
    let name = "system:serviceaccount:greedy:app";
    assert!(
        edge.status("/cache/cause")
            .await?
            .to_string()
            .contains(name)
    );
    let log = edge.log()?;
    let is_complaint = |line: &str| line.contains("over its share") && line.contains(name);
    assert!(log.lines().any(is_complaint), "{log}");
    edge.cut().await?;
    edge.restart_hub().await?;
    assert_eq!(
        [modest.code(&services).await?, edge.pod.code(&maps).await?],
        [200, 503]
    );
    assert_eq!(edge.status("/cache/state").await?, "degraded");
    edge.finish().await
}

#[tokio::test]
async fn a_lease_that_is_renewed_all_the_time_waits_to_be_saved_until_the_uplink_goes() -> Result<()>
{
    let edge = Edge::start("busy").await?;
    let leases = "/apis/coordination.k8s.io/v1/namespaces/busy/leases";
    let path = format!("{leases}/leader");
    edge.pod
        .call("POST", leases, &json!({"metadata": {"name": "leader"}}))
        .await?
        .ok();
    let renew = async || -> Result<serde_json::Value> {
        let mut lease = edge.pod.get(&path).await?.ok();
        lease["spec"]["holderIdentity"] = json!(fastrand::u64(..).to_string());
        Ok(edge.pod.call("PUT", &path, &lease).await?.ok())
    };
    // Each prompt save rewrites the manifest.
    let manifest = edge
        .cluster
        .hub_state_dir(&edge.name)
        .join("cache/manifest");
    wait::until(
        "a renewal to be saved the cheap way",
        WAIT_TIMEOUT,
        || async {
            let before = fs::read(&manifest)?;
            renew().await?;
            edge.until_status("/cache/unsaved", json!(false)).await?;
            Ok((fs::read(&manifest)? == before).then_some(()))
        },
    )
    .await?;
    let last = renew().await?;
    edge.cut().await?;
    edge.restart_hub().await?;
    assert_eq!(edge.pod.get(&path).await?.ok()["spec"], last["spec"]);
    edge.finish().await
}
