//! How the hub tells a dead uplink from a slow one, and finds another address.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use holdfast_testbed::{API_ADDRESSES, Impairment, NodeSpec};
use serde_json::json;
use tokio::sync::watch;

use crate::edge::{Edge, spec};

/// A load balancer on the node's loopback that can fall silent, as one with a dead backend does.
struct Balancer {
    silent: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
}

impl Balancer {
    async fn start(edge: &Edge, port: u16) -> Result<Self> {
        let listener = edge
            .cluster
            .listen(&edge.name, SocketAddr::from(([127, 0, 0, 1], port)))
            .await?;
        let balancer = Self {
            silent: watch::Sender::new(false),
            connections: Arc::default(),
        };
        let (cluster, host, silent, connections) = (
            edge.cluster,
            edge.name.clone(),
            balancer.silent.subscribe(),
            balancer.connections.clone(),
        );
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::Relaxed);
                let (mut far, mut silent) = (
                    cluster.connect(&host, API_ADDRESSES[0]).await.unwrap(),
                    silent.clone(),
                );
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = silent.wait_for(|silent| *silent) => {}
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
                    }
                    std::future::pending().await
                });
            }
        });
        Ok(balancer)
    }
}

#[tokio::test]
async fn a_silent_address_is_left_for_another_unnoticed_by_clients() -> Result<()> {
    let hub_config = json!({"servers": ["https://127.0.0.1:7001", "127.0.0.1:7002"]});
    let edge = Edge::boot(NodeSpec {
        hub_config,
        ..spec("failover")
    })
    .await?;
    let first = Balancer::start(&edge, 7001).await?;
    edge.until_status("/servesPods", json!(true)).await?;
    let second = Balancer::start(&edge, 7002).await?;
    let maps = edge.path("configmaps");
    let from = edge.pod.get(&maps).await?.version();
    let mut watch = edge
        .pod
        .watch(&format!("{maps}?watch=true&resourceVersion={from}"))
        .await?;

    // Nothing is asked during this watch. One connection may still be on its way as it begins.
    let quiet = format!("{maps}?watch=true&resourceVersion={from}&timeoutSeconds=8");
    let mut quiet = edge.pod.watch(&quiet).await?;
    let connections =
        || first.connections.load(Ordering::Relaxed) + second.connections.load(Ordering::Relaxed);
    let before = connections();
    assert!(quiet.next().await?.is_none());
    assert!(connections() <= before + 1, "a healthy link was probed");
    assert_eq!(edge.status("/server").await?, "https://127.0.0.1:7001");

    first.silent.send_replace(true);
    edge.config_map("meanwhile", json!({}), 1).await?;
    let answer = edge.pod.get(&format!("{maps}/meanwhile")).await?;
    assert!(answer.code == 200 && !answer.is_cached());
    assert_eq!(watch.expect().await?, "ADDED meanwhile");
    assert_eq!(edge.status("/server").await?, "https://127.0.0.1:7002");
    edge.finish().await
}

#[tokio::test]
async fn neither_a_lossy_link_nor_a_slow_request_is_taken_for_an_outage() -> Result<()> {
    let edge = Edge::start("lossy").await?;
    let (kubelet, node) = (edge.kubelet()?, edge.node_path());
    // The API server waits three seconds for a version from the future, and then gives up.
    let slow = kubelet
        .get(&format!("{node}?resourceVersion=999999999"))
        .await?;
    assert_eq!(slow.code, 504);
    edge.cluster
        .slow(
            &edge.name,
            Impairment {
                round_trip: Duration::from_millis(600),
                loss: 0.05,
            },
        )
        .await?;
    for _ in 0..12 {
        let answer = kubelet.get(&node).await?;
        assert!(answer.code == 200 && !answer.is_cached());
    }
    assert!(!edge.log()?.contains("the uplink is down"));
    edge.finish().await
}
