//! The controller is stopped, frozen and uninstalled, on a cluster of its own.

use anyhow::{Context, Result, ensure};
use holdfast_testbed::{CLOUD, Process};
use serde_json::{Value, json};

use crate::caller::{
    GRANTS, LEASES, NODES, PODS, POOLS, condition, eventually, is_ready, is_untouched, refused,
};
use crate::guard::{REFUSAL, REGISTRATION, SECRET};
use crate::stage::{Stage, tolerating};

const LEADER_LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/holdfast-system/leases/holdfast-ctrl";
const REPLICAS: [Process; 2] = [Process::Ctrl(0), Process::Ctrl(1)];

#[tokio::test]
async fn it_catches_up_hands_over_fails_open_and_uninstalls() -> Result<()> {
    let stage = Stage::own().await?;
    stage.add_nodes("dark", true, &["dark"]).await?;
    stage.until_members("dark", &["dark"]).await?;
    let pod = stage.run_pod("well", "dark", tolerating(3600)).await?;
    repairs_readiness(&stage)
        .await
        .context("readiness repair")?;
    hands_over(&stage).await.context("hand-over")?;
    renews_with_no_leader(&stage).await.context("no leader")?;
    uninstalls(&stage, &pod).await.context("uninstall")?;
    stage.cluster.stop().await
}

async fn repairs_readiness(stage: &Stage) -> Result<()> {
    let with = |kind: &str, status: &str| json!({"type": kind, "status": status});
    let explained = json!({"type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady"});
    let never_ready = [
        (
            "failing",
            json!([
                with("ContainersReady", "False"),
                with("Ready", "False"),
                with("example.com/gate", "True")
            ]),
        ),
        (
            "gated",
            json!([
                with("ContainersReady", "True"),
                with("Ready", "False"),
                with("example.com/gate", "False")
            ]),
        ),
        (
            "gate-just-opened",
            json!([
                with("ContainersReady", "True"),
                explained,
                with("example.com/gate", "True")
            ]),
        ),
    ];
    for replica in REPLICAS {
        stage.cluster.kill(CLOUD, replica).await?;
    }
    stage.cluster.cut("dark").await?;
    let mut spec = tolerating(3600);
    spec["readinessGates"] = json!([{"conditionType": "example.com/gate"}]);
    for (name, conditions) in &never_ready {
        stage.add_pod(name, "dark", spec.clone()).await?;
        let status = json!({"status": {"phase": "Running", "conditions": conditions}});
        stage
            .admin
            .patch(&format!("{PODS}/{name}/status"), status)
            .await?;
    }
    let well = format!("{PODS}/well");
    stage
        .admin
        .until(&well, "to be marked by the stock controller", |pod| {
            !is_ready(pod)
        })
        .await?;

    for replica in REPLICAS {
        stage.cluster.start_process(CLOUD, replica).await?;
    }
    stage
        .admin
        .until(&well, "to be ready again", is_ready)
        .await?;
    stage.until_reason("dark", "PoolDisconnected").await?;
    let leader = leader(stage).await?;
    eventually("the controller to finish", || async {
        ensure!(stage.metric(leader, "outstanding_writes").await? == 0);
        Ok(())
    })
    .await?;
    for (name, _) in never_ready {
        let pod = stage.admin.get(&format!("{PODS}/{name}")).await?;
        ensure!(
            condition(&pod, "Ready")["status"] == "False",
            "{name} was made ready"
        );
    }
    Ok(())
}

async fn leader(stage: &Stage) -> Result<u8> {
    eventually("just one replica to lead", || async {
        let leading = [
            stage.metric(0, "leader").await?,
            stage.metric(1, "leader").await?,
        ];
        ensure!(leading[0] + leading[1] == 1);
        Ok(u8::from(leading[1] == 1))
    })
    .await
}

async fn hands_over(stage: &Stage) -> Result<()> {
    let old = leader(stage).await?;
    let new = 1 - old;
    for path in ["/healthz", "/readyz"] {
        eventually(path, || async {
            ensure!(stage.ask_replica(new, path).await?.ends_with("\r\nok\n"));
            Ok(())
        })
        .await?;
    }
    let renewals = "lease_renewals_total";
    let standing_by = stage.metric(new, renewals).await?;
    let written = stage.metric(new, "writes_total").await?;
    let renewed_by_new = async |count: u64| {
        eventually("the new leader to renew the node's lease", || async {
            ensure!(stage.metric(new, renewals).await? >= standing_by + count);
            Ok(())
        })
        .await
    };
    let node = stage.admin.get(&format!("{NODES}/dark")).await?;
    stage.cluster.freeze(CLOUD, Process::Ctrl(old)).await?;
    renewed_by_new(1).await?;
    stage.cluster.thaw(CLOUD, Process::Ctrl(old)).await?;
    renewed_by_new(2).await?;
    ensure!(leader(stage).await? == new);
    // Neither replica had anything to change, so the hold's start is as it was.
    let after = stage.admin.get(&format!("{NODES}/dark")).await?;
    ensure!(
        after["metadata"]["annotations"] == node["metadata"]["annotations"],
        "{after}"
    );
    ensure!(
        stage.metric(new, "writes_total").await? == written,
        "the new leader writes at rest"
    );
    Ok(())
}

/// Taking the right to the leader's lease away stops the election, as a very slow API server does.
async fn renews_with_no_leader(stage: &Stage) -> Result<()> {
    let binding =
        "/apis/rbac.authorization.k8s.io/v1/namespaces/holdfast-system/rolebindings/holdfast-ctrl";
    stage.admin.delete(binding).await?;
    let both = async |name| anyhow::Ok(stage.metric(0, name).await? + stage.metric(1, name).await?);
    eventually("the leader's term to end", || async {
        ensure!(both("leader").await? == 0);
        Ok(())
    })
    .await?;
    let before = both("lease_renewals_total").await?;
    eventually("two more renewals", || async {
        ensure!(both("lease_renewals_total").await? >= before + 2);
        Ok(())
    })
    .await
}

async fn uninstall(stage: &Stage) -> Result<(bool, String)> {
    let output = stage
        .cluster
        .command(CLOUD, "holdfast-ctrl")
        .arg("uninstall")
        .output()
        .await?;
    Ok((output.status.success(), String::from_utf8(output.stderr)?))
}

#[tokio::test]
async fn it_refuses_to_uninstall_under_a_running_replica() -> Result<()> {
    let stage = &Stage::shared().await?;
    leader(stage).await?;
    let (done, said) = uninstall(stage).await?;
    ensure!(
        !done && said.contains("stop every replica") && said.lines().count() == 1,
        "{said}"
    );
    Ok(())
}

async fn uninstalls(stage: &Stage, before: &Value) -> Result<()> {
    refused(stage.try_eviction("well").await, REFUSAL)?;
    stage.cluster.kill(CLOUD, REPLICAS[0]).await?;
    refused(stage.try_eviction("well").await, REFUSAL).context("the second replica")?;
    stage.cluster.kill(CLOUD, REPLICAS[1]).await?;
    stage
        .try_eviction("well")
        .await
        .context("the guard must fail open")?;

    let (done, said) = uninstall(stage).await?;
    ensure!(done, "{said}");
    let node = stage.admin.get(&format!("{NODES}/dark")).await?;
    ensure!(
        is_untouched(&node) && condition(&node, "Ready")["reason"] == "NodeStatusUnknown",
        "{node}"
    );
    let pod = stage.admin.get(&format!("{PODS}/well")).await?;
    ensure!(
        is_untouched(&pod) && pod["spec"] == before["spec"] && !is_ready(&pod),
        "{pod}"
    );
    ensure!(is_untouched(
        &stage.admin.get(&format!("{LEASES}/dark")).await?
    ));
    ensure!(stage.admin.get(&format!("{POOLS}/dark")).await?["status"]["nodes"] == json!([]));
    let grants =
        ["roles", "rolebindings"].map(|kind| format!("{GRANTS}/{kind}/holdfast-pool-dark"));
    for path in [REGISTRATION, SECRET, LEADER_LEASE, &grants[0], &grants[1]] {
        refused(stage.admin.get(path).await, "not found")?;
    }
    Ok(())
}
