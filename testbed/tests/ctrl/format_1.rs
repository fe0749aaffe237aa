//! This build's controller takes over a cluster with the records that the released one wrote.

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::{NODE_RECORD, POOL_LABEL};
use holdfast_testbed::{CLOUD, Process};
use serde_json::{Value, json};

use crate::caller::{NODES, PODS, POOLS, is_untouched, items};
use crate::stage::Stage;

const FIXTURE: &str = include_str!("../../../fixtures/format-1/cloud.json");
const ADDRESSES: &str = "/apis/holdfast.dev/v1alpha1/nodeaddresses";
const EXCLUSION: &str = "node.kubernetes.io/exclude-disruption";
const REPLICAS: [Process; 2] = [Process::Ctrl(0), Process::Ctrl(1)];

#[tokio::test]
async fn the_released_controllers_hold_is_undone_and_its_grants_are_kept() -> Result<()> {
    let released: Value = serde_json::from_str(FIXTURE)?;
    let stage = Stage::own().await?;
    stage.add_nodes("lan", false, &["edge-1", "edge-2"]).await?;
    for replica in REPLICAS {
        stage.cluster.kill(CLOUD, replica).await?;
    }
    restore(&stage, &released).await?;
    for replica in REPLICAS {
        stage.cluster.start_process(CLOUD, replica).await?;
    }

    let (admin, restored) = (&stage.admin, "to be as before the hold");
    let node = format!("{NODES}/edge-2");
    admin.until(&node, restored, is_untouched).await?;
    let pod = admin.get(&format!("{PODS}/held")).await?;
    let tolerations = items(&pod["spec"]["tolerations"]).iter();
    let limits = json!(Vec::from_iter(
        tolerations.map(|it| &it["tolerationSeconds"])
    ));
    ensure!(is_untouched(&pod) && limits == json!([30, 40, 50]), "{pod}");

    stage.until_members("site-1", &["edge-1", "edge-2"]).await?;

    // Its first addresses would be edge-1's, had their record not been read.
    admin
        .until(&format!("{ADDRESSES}/edge-2"), "to be made", |_| true)
        .await?;
    let wish =
        json!({"session": "new", "ipv4": {"used": 0, "warm": 0, "cooling": 0, "requested": 3}});
    let status = format!("{ADDRESSES}/edge-2/status");
    admin.patch(&status, json!({"status": wish})).await?;
    let granted = |record: &Value| items(&record["spec"]["granted"]).to_vec();
    let has_some = |record: &Value| !granted(record).is_empty();
    let newcomer = admin.until(&status, "to get addresses", has_some).await?;
    let kept = granted(&admin.get(&format!("{ADDRESSES}/edge-1")).await?);
    ensure!(kept == granted(&released["addresses"]), "{kept:?}");
    ensure!(
        granted(&newcomer).iter().all(|new| !kept.contains(new)),
        "{newcomer}"
    );
    Ok(())
}

async fn restore(stage: &Stage, released: &Value) -> Result<()> {
    let admin = &stage.admin;
    for (path, object) in [(POOLS, "pool"), (ADDRESSES, "addresses")] {
        let object = &released[object];
        let name = object["metadata"]["name"].as_str().context("no name")?;
        admin.post(path, object.clone()).await?;
        let status = json!({"status": object["status"]});
        admin
            .patch(&format!("{path}/{name}/status"), status)
            .await?;
    }
    let held = &released["nodes"]["held/pool-disconnected"];
    let records = [
        ("edge-1", json!({"labels": {POOL_LABEL: "site-1"}})),
        (
            "edge-2",
            json!({
                "labels": {POOL_LABEL: "site-1", EXCLUSION: held["labels"][EXCLUSION]},
                "annotations": {NODE_RECORD: held["annotations"][NODE_RECORD]},
            }),
        ),
    ];
    for (node, metadata) in records {
        let patch = json!({"metadata": metadata});
        admin.patch(&format!("{NODES}/{node}"), patch).await?;
    }
    let pod = &released["pod"];
    stage.run_pod("held", "edge-2", pod["spec"].clone()).await?;
    let patch = json!({"metadata": pod["metadata"]});
    let pod = admin.patch(&format!("{PODS}/held"), patch).await?;
    ensure!(!is_untouched(&pod), "the fixture has no record: {pod}");
    Ok(())
}
