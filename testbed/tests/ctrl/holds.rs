//! Holds, their limits and their undoing. The scenes mostly wait, so they run side by side.

use anyhow::{Context, Result, ensure};
use holdfast_proto::names::{AUTONOMY, LIFTED_TOLERATIONS, NODE_RECORD};
use holdfast_testbed::NodeSpec;
use serde_json::{Value, json};

use crate::caller::{GRANTS, LEASES, NODES, PODS, POOLS, is_ready, is_untouched, items};
use crate::stage::{Stage, tolerating};

#[tokio::test]
async fn each_kind_of_hold_keeps_what_it_should_and_no_longer() -> Result<()> {
    let stage = Stage::shared().await?;
    tokio::try_join!(
        async {
            autonomy_in_every_spelling(&stage)
                .await
                .context("spellings")
        },
        async { any_tolerations(&stage).await.context("tolerations") },
        async { a_witness_shows_death(&stage).await.context("witness") },
        async { out_of_service(&stage).await.context("out of service") },
        async { deleting_the_pool(&stage).await.context("pool deletion") },
    )?;
    Ok(())
}

/// One site at a time, as the brake stops the limits of sites that go dark together.
#[tokio::test]
async fn each_time_limit_ends_a_hold() -> Result<()> {
    let stage = Stage::own().await?;
    a_pools_limit(&stage, "brief", json!({"maxHold": "8s"}), "hold-expired").await?;
    a_pools_limit(
        &stage,
        "strict",
        json!({"autonomy": false}),
        "pool-autonomy-off",
    )
    .await?;
    stage.add_nodes("seconds", false, &["seconds"]).await?;
    annotate(
        &stage,
        "seconds",
        "node.openyurt.io/autonomy-duration",
        "6s",
    )
    .await?;
    stage.run_pod("seconds", "seconds", Value::Null).await?;
    stage.cluster.cut("seconds").await?;
    until_evicted(&stage, "seconds").await?;
    stage.until_reason("seconds", "NodeLost").await?;
    stage.cluster.stop().await
}

async fn annotate(stage: &Stage, node: &str, key: &str, value: &str) -> Result<Value> {
    stage
        .admin
        .patch(
            &format!("{NODES}/{node}"),
            json!({"metadata": {"annotations": {key: value}}}),
        )
        .await
}

/// On a cut-off node no kubelet finishes a deletion.
async fn until_evicted(stage: &Stage, pod: &str) -> Result<Value> {
    let evicted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string() && !is_ready(pod);
    stage
        .admin
        .until(
            &format!("{PODS}/{pod}"),
            "to be unready and evicted",
            evicted,
        )
        .await
}

/// A condition's time would show even a moment of unreadiness.
async fn check_kept(stage: &Stage, before: &Value) -> Result<Value> {
    let name = before["metadata"]["name"].as_str().unwrap_or_default();
    let now = stage.admin.get(&format!("{PODS}/{name}")).await?;
    let same = now["status"]["conditions"] == before["status"]["conditions"];
    ensure!(
        same && now["metadata"]["deletionTimestamp"].is_null(),
        "not kept: {now}"
    );
    Ok(now)
}

async fn autonomy_in_every_spelling(stage: &Stage) -> Result<()> {
    let kept = [
        ("ours", AUTONOMY, "true"),
        ("hours", AUTONOMY, "2h"),
        ("mistyped", AUTONOMY, "2 dys"),
        ("beta", "node.beta.openyurt.io/autonomy", "true"),
        ("binding", "apps.openyurt.io/binding", "true"),
        ("zero", "node.openyurt.io/autonomy-duration", "0"),
    ];
    let others = [("plain", AUTONOMY, "false")];
    let all: Vec<_> = kept.iter().chain(&others).collect();
    stage
        .add_nodes(
            "lone",
            false,
            &all.iter().map(|(node, ..)| *node).collect::<Vec<_>>(),
        )
        .await?;
    let mut pods = Vec::new();
    for (node, key, value) in all {
        annotate(stage, node, key, value).await?;
        pods.push(stage.run_pod(node, node, Value::Null).await?);
        stage.cluster.cut(node).await?;
    }
    stage.until_event("mistyped", "InvalidAutonomy").await?;

    // It was cut last, so by now stock Kubernetes would have evicted all.
    until_evicted(stage, "plain").await?;
    for path in [NODES, PODS, LEASES] {
        let object = stage.admin.get(&format!("{path}/plain")).await?;
        ensure!(
            !object["metadata"]["managedFields"]
                .to_string()
                .contains("holdfast-ctrl"),
            "touched: {object}"
        );
    }
    for ((node, ..), pod) in kept.iter().zip(&pods) {
        stage.until_reason(node, "NodeAutonomy").await?;
        check_kept(stage, pod).await?;
    }
    stage.cluster.heal("ours").await?;
    for path in [NODES, PODS, LEASES] {
        stage
            .admin
            .until(&format!("{path}/ours"), "to be as it was", is_untouched)
            .await?;
    }
    Ok(())
}

async fn any_tolerations(stage: &Stage) -> Result<()> {
    const EXCLUDE: &str = "node.kubernetes.io/exclude-disruption";
    stage.add_nodes("varied", true, &["varied"]).await?;
    let node = format!("{NODES}/varied");
    stage
        .admin
        .patch(
            &node,
            json!({"metadata": {"labels": {EXCLUDE: "operator"}}}),
        )
        .await?;
    let wildcard = json!([{"key": "other", "operator": "Exists"}, {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]);
    // These match neither taint, but keep the API server from adding its defaults.
    let mismatch = |taint| json!({"key": format!("node.kubernetes.io/{taint}"), "value": "never"});
    let none = json!([mismatch("not-ready"), mismatch("unreachable")]);
    let mut pods = vec![
        stage
            .run_pod("varied-zero", "varied", tolerating(0))
            .await?,
        stage
            .run_pod(
                "varied-wildcard",
                "varied",
                json!({"tolerations": wildcard}),
            )
            .await?,
    ];
    let intolerant = stage
        .run_pod("varied-none", "varied", json!({"tolerations": none}))
        .await?;

    stage.cluster.cut("varied").await?;
    stage.until_reason("varied", "PoolDisconnected").await?;
    stage.until_event("varied", "PoolDisconnected").await?;
    let late = stage
        .add_pod("varied-late", "varied", tolerating(30))
        .await?;
    let lifted = |pod: &Value| {
        items(&pod["spec"]["tolerations"])
            .iter()
            .all(|it| it["tolerationSeconds"].is_null())
    };
    for pod in ["zero", "wildcard", "none", "late"] {
        stage
            .admin
            .until(
                &format!("{PODS}/varied-{pod}"),
                "to have no time limit",
                lifted,
            )
            .await?;
    }
    stage
        .admin
        .until(&format!("{POOLS}/varied"), "to count it", |pool| {
            pool["status"]["silent"] == 1
        })
        .await?;

    stage.cluster.heal("varied").await?;
    let released =
        |node: &Value| is_ready(node) && node["metadata"]["annotations"][NODE_RECORD].is_null();
    let healed = stage.admin.until(&node, "to be released", released).await?;
    ensure!(healed["metadata"]["labels"][EXCLUDE] == "operator");
    let running = stage
        .admin
        .until(&format!("{PODS}/varied-late"), "to run", is_ready)
        .await?;
    pods.push(
        json!({"metadata": late["metadata"], "spec": late["spec"], "status": running["status"]}),
    );
    for before in &pods {
        let after = check_kept(stage, before).await?;
        ensure!(
            is_untouched(&after) && after["spec"] == before["spec"],
            "not restored: {after}"
        );
    }
    let after = check_kept(stage, &intolerant).await?;
    let added: Vec<_> = items(&after["spec"]["tolerations"])[2..]
        .iter()
        .map(|it| &it["tolerationSeconds"])
        .collect();
    ensure!(
        is_untouched(&after) && added == [0, 0],
        "not restored: {after}"
    );
    // The guard would hide an eviction that the tolerations let through; its attempt leaves an Event.
    let attempts = "/api/v1/namespaces/default/events?fieldSelector=reason=TaintManagerEviction";
    let attempts = stage.admin.get(attempts).await?.to_string();
    ensure!(
        !attempts.contains("Marking for deletion Pod default/varied"),
        "{attempts}"
    );
    Ok(())
}

async fn a_witness_shows_death(stage: &Stage) -> Result<()> {
    let dead = ["seen-1", "seen-2", "seen-3"];
    let names = dead.iter().chain(&["seen-autonomous", "seen-witness"]);
    let specs = Vec::from_iter(names.map(|name| NodeSpec::new(*name, "seen")));
    stage.cluster.add_nodes(&specs).await?;
    let is_whole =
        |pool: &Value| pool["status"]["members"] == 5 && pool["status"]["mesh"]["state"] == "Whole";
    stage
        .admin
        .until(&format!("{POOLS}/seen"), "to be whole", is_whole)
        .await?;
    annotate(stage, "seen-autonomous", AUTONOMY, "true").await?;
    for node in ["seen-autonomous"].iter().chain(&dead) {
        stage.run_pod(node, node, Value::Null).await?;
        stage.cluster.power_off(node).await?;
    }
    // Three nodes of five are more than the stock controller would evict in one zone.
    for node in dead {
        until_evicted(stage, node).await?;
        stage.until_event(node, "NodeLost").await?;
    }
    stage
        .until_reason("seen-autonomous", "NodeAutonomy")
        .await?;
    let pod = format!("{PODS}/seen-autonomous");
    let kept = stage
        .admin
        .until(&pod, "to be unready", |pod| !is_ready(pod))
        .await?;
    ensure!(kept["metadata"]["deletionTimestamp"].is_null(), "{kept}");
    let counted = |pool: &Value| pool["status"]["lost"] == 3 && pool["status"]["connected"] == 1;
    stage
        .admin
        .until(&format!("{POOLS}/seen"), "to count them", counted)
        .await
        .map(drop)
}

async fn a_pools_limit(stage: &Stage, name: &str, spec: Value, state: &str) -> Result<()> {
    stage.add_nodes(name, true, &[name]).await?;
    stage
        .admin
        .patch(&format!("{POOLS}/{name}"), json!({"spec": spec}))
        .await?;
    stage.run_pod(name, name, Value::Null).await?;
    stage.cluster.cut(name).await?;
    until_evicted(stage, name).await?;
    let node = stage.until_reason(name, "NodeLost").await?;
    ensure!(
        node["metadata"]["annotations"][NODE_RECORD]
            .to_string()
            .contains(state),
        "{node}"
    );
    stage.cluster.remove_site(name).await
}

async fn out_of_service(stage: &Stage) -> Result<()> {
    stage.add_nodes("retired", true, &["retired"]).await?;
    annotate(stage, "retired", AUTONOMY, "true").await?;
    stage
        .run_pod("retired", "retired", tolerating(3600))
        .await?;
    stage.cluster.power_off("retired").await?;
    stage.until_reason("retired", "PoolDisconnected").await?;
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"});
    stage
        .admin
        .patch(
            &format!("{NODES}/retired"),
            json!({"spec": {"taints": [taint]}}),
        )
        .await?;
    stage.until_reason("retired", "NodeLost").await?;
    stage.admin.until_gone(&format!("{PODS}/retired")).await
}

async fn deleting_the_pool(stage: &Stage) -> Result<()> {
    stage.add_nodes("closed", true, &["closed"]).await?;
    let before = stage.run_pod("closed", "closed", tolerating(3600)).await?;
    stage.cluster.cut("closed").await?;
    stage.until_reason("closed", "PoolDisconnected").await?;
    let pod = format!("{PODS}/closed");
    ensure!(
        stage.admin.get(&pod).await?["metadata"]["annotations"][LIFTED_TOLERATIONS].is_string()
    );

    stage.admin.delete(&format!("{POOLS}/closed")).await?;
    stage.until_reason("closed", "NodeStatusUnknown").await?;
    for path in [NODES, PODS, LEASES] {
        stage
            .admin
            .until(&format!("{path}/closed"), "to be as it was", is_untouched)
            .await?;
    }
    let after = stage.admin.get(&pod).await?;
    ensure!(
        after["spec"] == before["spec"] && !is_ready(&after),
        "{after}"
    );
    stage
        .admin
        .until_gone(&format!("{GRANTS}/roles/holdfast-pool-closed"))
        .await?;
    stage
        .admin
        .until_gone(&format!("{GRANTS}/rolebindings/holdfast-pool-closed"))
        .await
}
