//! A cloud that is restored from a backup, will not list, or has no hubs at a site.

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::{CLOUD_DELEGATE, DELEGATED_BY, NO_HUB_SEEN, NO_WITNESS};
use holdfast_testbed::{CLOUD, Process};
use serde_json::{Value, json};

use crate::caller::{LEASES, NODES, PODS, POOLS, eventually, is_ready, items};
use crate::stage::Stage;

const REPLICAS: [Process; 2] = [Process::Ctrl(0), Process::Ctrl(1)];
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/holdfast-ctrl";

#[tokio::test]
async fn leases_are_renewed_after_a_restore_and_before_all_is_listed() -> Result<()> {
    let stage = Stage::own().await?;
    stage.add_nodes("dark", true, &["dark"]).await?;
    let pod = stage.run_pod("well", "dark", Value::Null).await?;
    stage.cluster.cut("dark").await?;
    stage.until_reason("dark", "PoolDisconnected").await?;
    follows_a_restore(&stage).await.context("restore")?;
    renews_with_no_list_of_pods(&stage)
        .await
        .context("no list")?;
    let now = stage.admin.get(&format!("{PODS}/well")).await?;
    ensure!(is_ready(&now) && now["status"] == pod["status"], "{now}");
    stage.cluster.stop().await
}

async fn on_cloud(stage: &Stage, script: &str) -> Result<()> {
    let mut command = stage.cluster.command(CLOUD, "sh");
    let output = command.args(["-ec", script]).output().await?;
    ensure!(output.status.success(), "{output:?}");
    Ok(())
}

async fn renewed_at(stage: &Stage) -> Result<Value> {
    let read = || async { stage.admin.get(&format!("{LEASES}/dark")).await };
    Ok(eventually("the lease to be read", read).await?["spec"]["renewTime"].take())
}

async fn until_renewed_after(stage: &Stage, earlier: &Value) -> Result<Value> {
    let is_later = |lease: &Value| {
        lease["spec"]["renewTime"].as_str() > earlier.as_str()
            && lease["metadata"]["annotations"][DELEGATED_BY] == CLOUD_DELEGATE
    };
    let path = format!("{LEASES}/dark");
    stage.admin.until(&path, "to be renewed", is_later).await
}

async fn follows_a_restore(stage: &Stage) -> Result<()> {
    let cluster = &stage.cluster;
    cluster.freeze(CLOUD, Process::Etcd).await?;
    on_cloud(stage, "cp -a /run/etcd /run/backup").await?;
    cluster.thaw(CLOUD, Process::Etcd).await?;
    // So many that the restored etcd does not reach these versions again while the test runs.
    for nth in 0..1500 {
        let label = json!({"metadata": {"labels": {"nth": nth.to_string()}}});
        stage.admin.patch(&format!("{NODES}/anchor"), label).await?;
    }
    until_renewed_after(stage, &renewed_at(stage).await?).await?;
    let latest = renewed_at(stage).await?;

    cluster.kill(CLOUD, Process::ApiServer).await?;
    cluster.kill(CLOUD, Process::Etcd).await?;
    on_cloud(stage, "rm -r /run/etcd; mv /run/backup /run/etcd").await?;
    cluster.start_process(CLOUD, Process::Etcd).await?;
    cluster.start_process(CLOUD, Process::ApiServer).await?;
    until_renewed_after(stage, &latest).await?;
    stage.add_pool_of("later", &["later-1"]).await.map(drop)
}

async fn renews_with_no_list_of_pods(stage: &Stage) -> Result<()> {
    let mut rules = stage.admin.get(ROLE).await?["rules"].take();
    ensure!(items(&rules[0]["resources"]).contains(&json!("pods")));
    rules[0]["resources"] = json!(["nodes"]);
    stage.admin.patch(ROLE, json!({"rules": rules})).await?;
    for replica in REPLICAS {
        stage.cluster.kill(CLOUD, replica).await?;
    }
    let before = renewed_at(stage).await?;
    for replica in REPLICAS {
        stage.cluster.start_process(CLOUD, replica).await?;
    }
    until_renewed_after(stage, &before).await?;
    ensure!(stage.metric(0, "synced").await? == 0);
    Ok(())
}

#[tokio::test]
async fn a_member_with_no_hub_is_no_witness() -> Result<()> {
    let stage = Stage::shared().await?;
    stage.add_nodes("bare", true, &["bare-1", "bare-2"]).await?;
    stage.run_pod("bare", "bare-2", Value::Null).await?;
    let is_broken = |pool: &Value| pool["status"]["mesh"]["state"] == "Broken";
    let pool = format!("{POOLS}/bare");
    stage.admin.until(&pool, "to be broken", is_broken).await?;
    let metric = r#"mesh_broken{pool="bare"}"#;
    eventually("the metric", || async {
        ensure!(stage.metric(0, metric).await? == 1);
        Ok(())
    })
    .await?;

    stage.cluster.cut("bare-2").await?;
    stage.until_reason("bare-2", "PoolDisconnected").await?;
    // A witness would have needed six renewals.
    let lease = format!("{LEASES}/bare-1");
    for _ in 0..10 {
        let last = stage.admin.get(&lease).await?;
        let is_renewed = |now: &Value| now["spec"] != last["spec"];
        let now = stage
            .admin
            .until(&lease, "to be renewed", is_renewed)
            .await?;
        ensure!(now["metadata"]["annotations"][NO_WITNESS] == NO_HUB_SEEN);
    }
    stage.until_reason("bare-2", "PoolDisconnected").await?;
    ensure!(is_ready(&stage.admin.get(&format!("{PODS}/bare")).await?));
    stage.cluster.remove_site("bare").await
}

#[tokio::test]
async fn renewals_do_not_queue_among_ordinary_requests() -> Result<()> {
    const LEVELS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations";
    const OWN: &str =
        "/apis/coordination.k8s.io/v1/namespaces/holdfast-system/leases/holdfast-ctrl";
    let stage = Stage::shared().await?;
    let account = "system:serviceaccount:holdfast-system:holdfast-ctrl";
    let lease = format!("{LEASES}/anchor");
    for (user, group, path, level) in [
        (
            "holdfast:hub:anchor",
            "holdfast:hubs",
            lease.as_str(),
            "node-high",
        ),
        (account, "system:serviceaccounts", &lease, "node-high"),
        (account, "system:serviceaccounts", OWN, "leader-election"),
        (account, "system:serviceaccounts", NODES, "workload-high"),
    ] {
        let wanted = stage.admin.get(&format!("{LEVELS}/{level}")).await?;
        eventually(&format!("{user} to get {path} at {level}"), || async {
            let request = http::Request::get(path)
                .header("impersonate-user", user)
                .header("impersonate-group", group);
            let answer = stage.admin.0.send(request.body(Vec::new().into())?).await?;
            let given = answer.headers().get("x-kubernetes-pf-prioritylevel-uid");
            ensure!(given.and_then(|it| it.to_str().ok()) == wanted["metadata"]["uid"].as_str());
            Ok(())
        })
        .await?;
    }
    Ok(())
}
