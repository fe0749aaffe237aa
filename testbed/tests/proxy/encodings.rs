//! Offline, what was cached in one encoding is served in the other.

use anyhow::Result;
use serde_json::json;

use crate::client::{JSON, PROTOBUF};
use crate::edge::Edge;

#[tokio::test]
async fn gets_lists_and_watches_are_served_in_the_encoding_that_was_not_cached() -> Result<()> {
    let edge = Edge::start("encodings").await?;
    for name in ["a", "b"] {
        edge.config_map(name, json!({"name": name}), 3000).await?;
        let secret = json!({"metadata": {"name": name}, "stringData": {"key": name}});
        edge.create("secrets", secret).await?;
    }
    let cases = [("configmaps", PROTOBUF, JSON), ("secrets", JSON, PROTOBUF)];
    for (resource, cached, _) in cases {
        edge.pod
            .accepting(cached)
            .get(&edge.path(resource))
            .await?
            .ok();
    }
    edge.cut().await?;
    let mut watches = Vec::new();
    for (resource, _, asked) in cases {
        let (client, all) = (edge.pod.accepting(asked), edge.path(resource));
        let direct = edge.directly(&client);
        let (served, truth) = (
            client.get(&format!("{all}/a")).await?,
            direct.get(&format!("{all}/a")).await?,
        );
        assert_eq!(
            (served.header("content-type"), served.header("warning")),
            (Some(asked), None)
        );
        assert_eq!(served.ok(), truth.ok());
        let (served, truth) = (client.get(&all).await?.ok(), direct.get(&all).await?.ok());
        assert_eq!(
            (&served["kind"], &served["items"]),
            (&truth["kind"], &truth["items"])
        );
        let streaming = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
        let mut watch = client
            .watch(&format!(
                "{all}?{streaming}&fieldSelector=metadata.name%3Db"
            ))
            .await?;
        assert_eq!(
            [watch.expect().await?, watch.expect().await?],
            ["ADDED b", "END"]
        );
        edge.delete(&format!("{resource}/b")).await?;
        watches.push(watch);
    }
    edge.heal().await?;
    for watch in &mut watches {
        assert_eq!(watch.expect().await?, "DELETED b");
    }
    edge.finish().await
}

#[tokio::test]
async fn kubectl_reads_offline_what_only_the_kubelet_has_read() -> Result<()> {
    let edge = Edge::start("kubectl").await?;
    edge.bound_pod("till").await?;
    let own = "/api/v1/pods?fieldSelector=spec.nodeName%3Dkubectl";
    assert_eq!(
        edge.kubelet()?.accepting(PROTOBUF).get(own).await?.names(),
        ["till"]
    );
    let kubectl = async |arguments: &str| {
        let mut kubectl = edge.cluster.command(&edge.name, "kubectl");
        let output = kubectl.args(arguments.split(' ')).output().await?;
        anyhow::ensure!(output.status.success(), "{output:?}");
        anyhow::Ok(String::from_utf8(output.stdout)?)
    };
    kubectl("api-resources").await?;
    edge.cut().await?;
    let table = kubectl("get pods -A --field-selector spec.nodeName=kubectl").await?;
    assert!(table.contains("till"), "{table}");
    let image = kubectl("get pod -n kubectl till -o jsonpath={.spec.containers[0].image}").await?;
    assert_eq!(image, "holdfast.local/busybox:1");
    edge.finish().await
}
