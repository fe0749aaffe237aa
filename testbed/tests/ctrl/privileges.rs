//! What the API server refuses hubs and nodes, each beside the like request that it allows.

use anyhow::Result;
use holdfast_proto::names::{
    AUTONOMY, DELEGATED_BY, DELEGATED_RENEW_TIME, LIFTED_TOLERATIONS, NO_WITNESS, NODE_RECORD,
    POOL_ANNOTATION, POOL_LABEL,
};
use serde_json::{Value, json};

use crate::caller::{LEASES, NODES, PODS, POOLS, eventually, refused};
use crate::stage::Stage;

const BY_RBAC: &str = "cannot ";

fn time(year: u32) -> String {
    format!("{year}-01-01T00:00:00.000000Z")
}

fn delegation(by: &str, year: u32) -> Value {
    json!({
        "metadata": {"annotations": {DELEGATED_BY: by, DELEGATED_RENEW_TIME: time(year)}},
        "spec": {"renewTime": time(year)},
    })
}

#[tokio::test]
async fn a_hub_can_only_delegate_openly_and_only_in_its_pool() -> Result<()> {
    let stage = Stage::shared().await?;
    stage.add_pool_of("near", &["near-1", "near-2"]).await?;
    stage.add_pool_of("far", &["far-1"]).await?;
    for node in ["near-2", "far-1"] {
        let spec =
            json!({"holderIdentity": node, "leaseDurationSeconds": 1200, "renewTime": time(2000)});
        let metadata = json!({"name": node, "annotations": {NO_WITNESS: "starting"}});
        stage
            .admin
            .post(LEASES, json!({"metadata": metadata, "spec": spec}))
            .await?;
    }
    let (hub, lease) = (stage.as_hub("near-1").await?, format!("{LEASES}/near-2"));
    eventually("a delegation", || {
        hub.patch(&lease, delegation("near-1", 2001))
    })
    .await?;

    let other_pool = format!("{LEASES}/far-1");
    refused(
        hub.patch(&other_pool, delegation("near-1", 2002)).await,
        BY_RBAC,
    )?;
    refused(hub.get(&other_pool).await, BY_RBAC)?;
    refused(hub.get(LEASES).await, BY_RBAC)?;
    refused(hub.delete(&lease).await, BY_RBAC)?;
    refused(
        hub.post(LEASES, json!({"metadata": {"name": "near-1"}}))
            .await,
        BY_RBAC,
    )?;

    let annotations = |annotations| json!({"metadata": {"annotations": annotations}});
    let (own_name, same_time, forward, only) = (
        "must name its own node",
        "must equal",
        "forward",
        "may change only",
    );
    for (change, words) in [
        (
            annotations(json!({DELEGATED_BY: null, DELEGATED_RENEW_TIME: null})),
            own_name,
        ),
        (annotations(json!({DELEGATED_BY: "near-2"})), own_name),
        (annotations(json!({DELEGATED_BY: "cloud-ctrl"})), own_name),
        (
            annotations(json!({DELEGATED_RENEW_TIME: time(2001)})),
            same_time,
        ),
        (annotations(json!({DELEGATED_RENEW_TIME: null})), same_time),
        (json!({"spec": {"renewTime": time(2001)}}), same_time),
        (json!({"spec": {"renewTime": null}}), same_time),
        (delegation("near-1", 2001), forward),
        (delegation("near-1", 2000), forward),
        (delegation("near-1", 9999), forward),
        (annotations(json!({NO_WITNESS: null})), only),
        (
            annotations(json!({"holdfast.dev/alive-peers": "near-1"})),
            only,
        ),
        (json!({"spec": {"leaseDurationSeconds": 4}}), only),
        (json!({"spec": {"holderIdentity": null}}), only),
        (json!({"spec": {"leaseTransitions": 1}}), only),
        (json!({"metadata": {"labels": {"a": "b"}}}), only),
        (
            json!({"metadata": {"finalizers": ["example.com/stay"]}}),
            only,
        ),
    ] {
        let mut patch = delegation("near-1", 2002);
        overlay(&mut patch, &change);
        refused(hub.patch(&lease, patch).await, words).map_err(|error| error.context(change))?;
    }
    hub.patch(&lease, delegation("near-1", 2002)).await?;

    // A member that is moved loses its old pool's leases, and gets its new pool's.
    let moved = json!({"metadata": {"labels": {POOL_LABEL: "far"}}});
    stage.admin.patch(&format!("{NODES}/near-1"), moved).await?;
    eventually("the right to end", || async {
        refused(hub.get(&lease).await, BY_RBAC)
    })
    .await?;
    eventually("the right to begin", || hub.get(&other_pool))
        .await
        .map(drop)
}

/// Merges like a merge patch, but keeps the nulls.
fn overlay(patch: &mut Value, change: &Value) {
    match change.as_object() {
        Some(fields) => fields
            .iter()
            .for_each(|(key, value)| overlay(&mut patch[key], value)),
        None => *patch = change.clone(),
    }
}

#[tokio::test]
async fn a_hub_can_report_only_itself_as_leader_and_change_no_node() -> Result<()> {
    let stage = Stage::shared().await?;
    stage.add_pool_of("led", &["led-1", "led-2"]).await?;
    stage.add_pool_of("foreign", &["foreign-1"]).await?;
    let (hub, status) = (stage.as_hub("led-1").await?, format!("{POOLS}/led/status"));
    let leader = |name| json!({"status": {"leader": name}});
    hub.get(&format!("{POOLS}/led")).await?;
    hub.patch(&status, leader("led-1")).await?;

    refused(
        hub.patch(&status, leader("led-2")).await,
        "only its own node",
    )?;
    refused(
        hub.patch(&status, json!({"status": {"leader": null}}))
            .await,
        "only its own node",
    )?;
    refused(
        hub.patch(&status, json!({"status": {"epoch": 1}})).await,
        "only status.leader",
    )?;
    refused(
        hub.patch(&status, json!({"status": {"nodes": []}})).await,
        "only status.leader",
    )?;
    let foreign = format!("{POOLS}/foreign/status");
    refused(hub.patch(&foreign, leader("led-1")).await, "its own pool")?;
    let joining = json!({"status": {"leader": "led-1", "nodes": [{"name": "led-1"}]}});
    refused(hub.patch(&foreign, joining).await, "its own pool")?;
    refused(
        hub.patch(
            &format!("{POOLS}/led"),
            json!({"spec": {"autonomy": false}}),
        )
        .await,
        BY_RBAC,
    )?;

    let labelled = json!({"metadata": {"labels": {"colour": "red"}}});
    let (node, other) = (stage.as_node("led-1").await?, format!("{NODES}/led-2"));
    refused(hub.patch(&other, labelled.clone()).await, "forbidden")?;
    refused(
        node.patch(&other, labelled.clone()).await,
        "not allowed to modify",
    )?;
    node.patch(&format!("{NODES}/led-1"), labelled)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_node_cannot_choose_its_pool() -> Result<()> {
    let stage = Stage::shared().await?;
    let in_row = json!({"key": "row", "operator": "In", "values": ["a", "b"]});
    let not_spare = json!({"key": "spare", "operator": "DoesNotExist"});
    let selector = json!({"matchLabels": {"shop": "7"}, "matchExpressions": [in_row, not_spare]});
    stage
        .add_pool("shop", json!({"nodeSelector": selector}))
        .await?;
    stage
        .add_node_object("shop-in", json!({"shop": "7", "row": "a"}))
        .await?;
    stage
        .add_node_object("shop-out", json!({"row": "a"}))
        .await?;
    let labels = |labels| json!({"metadata": {"labels": labels}});

    for (name, key) in [("other", "aisle"), ("spare", "shelf")] {
        let selector =
            json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["", "x"]}]});
        stage
            .add_pool(&format!("shop-{name}"), json!({"nodeSelector": selector}))
            .await?;
    }

    let (outsider, path) = (
        stage.as_node("shop-out").await?,
        format!("{NODES}/shop-out"),
    );
    let join = || labels(json!({"shop": "7"}));
    eventually("the API server to load the pools", || async {
        refused(
            outsider.patch(&format!("{path}?dryRun=All"), join()).await,
            "NodePool shop",
        )
    })
    .await?;
    refused(
        outsider.patch(&format!("{path}/status"), join()).await,
        "NodePool shop",
    )?;
    refused(
        outsider
            .patch(&path, labels(json!({POOL_LABEL: "shop"})))
            .await,
        "not allowed to modify labels",
    )?;
    outsider
        .patch(&path, labels(json!({"shop": "8", "aisle": "xx"})))
        .await?;
    eventually("the API server to load the other pools", || async {
        let dry_run = format!("{path}?dryRun=All");
        let joined = outsider.patch(&dry_run, labels(json!({"shelf": ""})));
        refused(joined.await, "NodePool shop-spare")
    })
    .await?;

    let (member, path) = (stage.as_node("shop-in").await?, format!("{NODES}/shop-in"));
    refused(
        member.patch(&path, labels(json!({"spare": "yes"}))).await,
        "NodePool shop",
    )?;
    refused(
        member.patch(&path, labels(json!({"row": null}))).await,
        "NodePool shop",
    )?;
    member.patch(&path, labels(json!({"row": "b"}))).await?;

    let newcomer = stage.as_node("shop-new").await?;
    let registration =
        json!({"metadata": {"name": "shop-new", "labels": {"shop": "7", "row": "a"}}});
    refused(
        newcomer.post(NODES, registration.clone()).await,
        "selfRegistration",
    )?;
    stage
        .admin
        .patch(
            &format!("{POOLS}/shop"),
            json!({"spec": {"selfRegistration": true}}),
        )
        .await?;
    eventually("a registration", || {
        newcomer.post(NODES, registration.clone())
    })
    .await?;
    stage
        .until_members("shop", &["shop-in", "shop-new"])
        .await
        .map(drop)
}

#[tokio::test]
async fn a_node_cannot_write_the_controllers_records_or_its_autonomy() -> Result<()> {
    let stage = Stage::shared().await?;
    stage.add_node_object("forger", Value::Null).await?;
    stage
        .add_pod(
            "forger",
            "forger",
            json!({"tolerations": [{"operator": "Exists"}]}),
        )
        .await?;
    let node = stage.as_node("forger").await?;
    let annotated = |key: &str| json!({"metadata": {"annotations": {key: "true"}}});
    for path in [
        format!("{NODES}/forger"),
        format!("{NODES}/forger/status"),
        format!("{PODS}/forger/status"),
    ] {
        node.patch(&path, annotated("example.com/note")).await?;
        for key in [
            NODE_RECORD,
            POOL_ANNOTATION,
            LIFTED_TOLERATIONS,
            AUTONOMY,
            "apps.openyurt.io/binding",
        ] {
            refused(
                node.patch(&path, annotated(key)).await,
                "a node may change neither",
            )?;
        }
    }
    let path = format!("{NODES}/forger");
    stage.admin.patch(&path, annotated(AUTONOMY)).await?;
    let removal = json!({"metadata": {"annotations": {AUTONOMY: null}}});
    refused(
        node.patch(&path, removal).await,
        "a node may change neither",
    )
}
