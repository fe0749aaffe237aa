//! Readers that share a feed on one node, and watches that go through a relay.

use anyhow::{Result, ensure};
use holdfast_testbed::wait;
use serde_json::{Value, json};

use crate::client::{PROTOBUF, Watch};
use crate::edge::{Edge, WAIT_TIMEOUT};

#[tokio::test]
async fn each_reader_of_a_shared_feed_gets_its_own_selection_and_needs_its_own_right() -> Result<()>
{
    let edge = Edge::start("shared-feed").await?;
    let (maps, other) = (edge.path("configmaps"), edge.account("other").await?);
    let watch =
        |query: &str, version: &str| format!("{maps}?watch=1&resourceVersion={version}&{query}");
    let version = edge.pod.get(&maps).await?.version();
    let mut red = (other
        .accepting(PROTOBUF)
        .watch(&watch("labelSelector=colour%3Dred", &version)))
    .await?;
    let mut all = edge.pod.watch(&watch("", &version)).await?;
    let paint = async |name: &str, colour: &str| {
        let patch = json!({"metadata": {"labels": {"colour": colour}}});
        anyhow::Ok(
            edge.admin
                .call("PATCH", &format!("{maps}/{name}"), &patch)
                .await?
                .version(),
        )
    };
    edge.until_status("/sharedFeeds/0/from", json!("cloud"))
        .await?;
    edge.config_map("first", json!({"colour": "red"}), 1)
        .await?;
    for reader in [&mut red, &mut all] {
        assert_eq!(reader.expect().await?, "ADDED first");
    }
    edge.until_status("/sharedFeeds/0/readers", json!(2))
        .await?;

    // This one never reads, and falls behind by more than the feed keeps.
    let _slow: Watch = edge
        .pod
        .watch(&watch("", &paint("first", "blue").await?))
        .await?;
    assert_eq!(
        [red.expect().await?, all.expect().await?],
        ["DELETED first", "MODIFIED first"]
    );
    for _ in 0..12 {
        edge.config_map("large", Value::Null, 200_000).await?;
        edge.delete("configmaps/large").await?;
        assert_eq!(
            [all.expect().await?, all.expect().await?],
            ["ADDED large", "DELETED large"]
        );
    }
    let version = paint("first", "red").await?;
    assert_eq!(
        [red.expect().await?, all.expect().await?],
        ["ADDED first", "MODIFIED first"]
    );

    edge.unbind("other", &other).await?;
    assert_eq!(other.code(&watch("", &version)).await?, 403);
    assert_eq!(other.code(&format!("{maps}?resourceVersion=0")).await?, 403);
    wait::until("the open watch to lose its right", WAIT_TIMEOUT, || async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let touch =
            json!({"metadata": {"annotations": {"touched": fastrand::u64(..).to_string()}}});
        edge.admin
            .call("PATCH", &format!("{maps}/first"), &touch)
            .await?
            .ok();
        let readers = edge.status("/sharedFeeds/0/readers").await?;
        ensure!(
            edge.log()?.contains("has lost its right"),
            "it has {readers} readers"
        );
        Ok(Some(()))
    })
    .await?;
    while red.expect().await? != "ERROR 410" {}
    assert_eq!(all.expect().await?, "MODIFIED first");
    edge.finish().await
}

#[tokio::test]
async fn a_watch_goes_on_through_a_relay_and_writes_arrive() -> Result<()> {
    let [edge, peer] = Edge::pool(["relayed", "relaying"], json!({"relay": true})).await?;
    let maps = edge.path("configmaps");
    let version = edge.pod.get(&maps).await?.version();
    let mut watch = edge
        .pod
        .watch(&format!("{maps}?watch=1&resourceVersion={version}"))
        .await?;
    edge.cluster.cut(&edge.name).await?;
    edge.config_map("meanwhile", Value::Null, 1).await?;
    assert_eq!(watch.expect().await?, "ADDED meanwhile");
    assert_eq!(edge.status("/relayedBy").await?, "relaying");
    edge.pod
        .call("POST", &maps, &json!({"metadata": {"name": "through"}}))
        .await?
        .ok();
    assert_eq!(watch.expect().await?, "ADDED through");

    edge.cluster.heal(&edge.name).await?;
    edge.until_status("/relayedBy", Value::Null).await?;
    peer.until_status("/relayingFor", Value::Null).await?;
    edge.config_map("afterwards", Value::Null, 1).await?;
    assert_eq!(watch.expect().await?, "ADDED afterwards");
    assert!(
        !edge.log()?.contains("the uplink is down"),
        "{}",
        edge.log()?
    );
    peer.finish().await?;
    edge.finish().await
}
