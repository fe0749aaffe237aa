//! The NodePool resource: validation, membership and status.

use anyhow::{Result, ensure};
use holdfast_proto::names::{POOL_ANNOTATION, POOL_LABEL};
use holdfast_testbed::CLOUD;
use serde_json::{Value, json};

use crate::caller::{GRANTS, NODES, POOLS, is_untouched, items, refused};
use crate::stage::Stage;

#[tokio::test]
async fn a_bad_pool_is_refused_with_its_field() -> Result<()> {
    let stage = Stage::shared().await?;
    let term = |term| json!({"nodeSelector": {"matchExpressions": [term]}});
    for (spec, words) in [
        (json!({"maxHold": "3w"}), "spec.maxHold"),
        (json!({"maxHold": "0d"}), "spec.maxHold"),
        (json!({"fenceAfter": "soon"}), "spec.fenceAfter"),
        (json!({"maxHold": "0s"}), "spec.maxHold"),
        (json!({"maxHold": "-1h"}), "spec.maxHold"),
        (json!({"maxHold": 60}), "spec.maxHold"),
        (json!({"settle": "soon"}), "positive duration"),
        (json!({"autonomy": "off"}), "spec.autonomy"),
        (json!({"nodeSelector": {}}), "would take every node"),
        (
            json!({"nodeSelector": {"matchLabels": {"a": "not a value"}}}),
            "matchLabels",
        ),
        (term(json!({"key": "a", "operator": "Like"})), "operator"),
        (term(json!({"key": "a", "operator": "In"})), "need values"),
        (
            term(json!({"key": "a", "operator": "Exists", "values": ["b"]})),
            "take none",
        ),
    ] {
        refused(stage.add_pool("bad", spec).await, words)?;
    }
    refused(
        stage.add_pool(&"n".repeat(64), json!({})).await,
        "63 characters",
    )?;
    stage
        .add_pool(
            &"n".repeat(63),
            json!({"maxHold": "1h30m", "fenceAfter": "7d12h", "autonomy": false}),
        )
        .await
        .map(drop)
}

#[tokio::test]
async fn the_status_follows_the_members() -> Result<()> {
    let stage = Stage::shared().await?;
    let names = ["six-1", "six-2", "six-3", "six-4", "six-5", "six-6"];
    let (path, first) = (
        format!("{POOLS}/six"),
        stage.add_pool_of("six", &names).await?,
    );
    let voters = |pool: &Value| {
        items(&pool["status"]["nodes"])
            .iter()
            .filter(|node| node["voter"] == true)
            .count()
    };
    assert_eq!(voters(&first), 5);
    stage
        .admin
        .patch(
            &format!("{path}/status"),
            json!({"status": {"leader": "six-1"}}),
        )
        .await?;

    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.7"}, {"type": "Hostname", "address": "six-2"}]);
    stage
        .admin
        .patch(
            &format!("{NODES}/six-2/status"),
            json!({"status": {"addresses": addresses}}),
        )
        .await?;
    let moved = |pool: &Value| pool["status"]["nodes"][1]["addresses"] == json!(["192.0.2.7"]);
    let second = stage
        .admin
        .until(&path, "to have the address", moved)
        .await?;
    assert!(second["status"]["epoch"].as_i64() > first["status"]["epoch"].as_i64());
    assert_eq!(second["status"]["leader"], "six-1");

    let table = stage
        .cluster
        .command(CLOUD, "kubectl")
        .args(["get", "nodepool", "six"])
        .output()
        .await?;
    let table = String::from_utf8(table.stdout)?;
    let cells: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(
        cells[..8],
        [
            "NAME",
            "MEMBERS",
            "CONNECTED",
            "DELEGATED",
            "SILENT",
            "LOST",
            "LEADER",
            "MESH"
        ]
    );
    let row = table.lines().nth(1).unwrap();
    let cell = |column| {
        row[table.find(column).unwrap()..]
            .split(' ')
            .next()
            .unwrap()
    };
    assert_eq!((cell("MEMBERS"), cell("LEADER")), ("6", "six-1"));

    stage.admin.delete(&format!("{NODES}/six-1")).await?;
    let third = stage.until_members("six", &names[1..]).await?;
    assert_eq!(
        (voters(&third), &third["status"]["leader"]),
        (5, &Value::Null)
    );

    for name in &names[1..] {
        stage.admin.delete(&format!("{NODES}/{name}")).await?;
    }
    stage
        .admin
        .until_gone(&format!("{GRANTS}/roles/holdfast-pool-six"))
        .await
}

#[tokio::test]
async fn a_node_that_two_pools_select_is_in_one_and_says_so() -> Result<()> {
    let stage = Stage::shared().await?;
    let selector = json!({"nodeSelector": {"matchLabels": {"apps.openyurt.io/nodepool": "yurt"}}});
    stage.add_pool("yurt", selector).await?;
    stage
        .add_node_object("torn", json!({"apps.openyurt.io/nodepool": "yurt"}))
        .await?;
    let node = format!("{NODES}/torn");
    let told = |node: &Value| node["metadata"]["annotations"][POOL_ANNOTATION] == "yurt";
    stage.admin.until(&node, "to name its pool", told).await?;

    stage.add_pool("named", Value::Null).await?;
    stage
        .admin
        .patch(
            &node,
            json!({"metadata": {"labels": {POOL_LABEL: "named"}}}),
        )
        .await?;
    stage.until_members("named", &["torn"]).await?;
    stage.until_members("yurt", &[]).await?;
    let event = stage.until_event("torn", "PoolConflict").await?;
    ensure!(event["type"] == "Warning" && event["reportingComponent"] == "holdfast-ctrl");
    ensure!(
        event["message"]
            .to_string()
            .contains("narrow the selectors")
    );
    stage
        .admin
        .until(&node, "to lose the annotation", |node| !told(node))
        .await?;

    stage.admin.delete(&format!("{POOLS}/named")).await?;
    stage.until_members("yurt", &["torn"]).await?;
    stage.admin.delete(&format!("{POOLS}/yurt")).await?;
    stage
        .admin
        .until(&node, "to be as it was", is_untouched)
        .await
        .map(drop)
}
