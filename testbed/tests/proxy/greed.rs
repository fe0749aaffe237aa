//! One greedy pod locks no other out, and costs its node no proof of life.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use holdfast_testbed::{NodeSpec, wait};
use http_body_util::BodyExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::task::JoinSet;

use crate::client::text;
use crate::edge::{Edge, WAIT_TIMEOUT};
use crate::kubelet::lease_path;

#[tokio::test]
async fn idle_connections_and_open_watches_cost_only_their_own_caller() -> Result<()> {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let edge = Edge::start("shares").await?;
    let (greedy, maps) = (edge.account("greedy").await?, edge.path("configmaps"));
    let from = greedy.get(&maps).await?.version();
    let watch = format!("{maps}?watch=true&resourceVersion={from}");
    let mut modest = edge.pod.watch(&watch).await?;

    let connecting = stream::iter(0..1100).map(|_| greedy.connect());
    let idle: Vec<_> = connecting.buffered(16).try_collect().await?;
    assert_eq!(edge.pod.code(&maps).await?, 200);
    edge.config_map("new", json!({}), 1).await?;
    assert_eq!(modest.expect().await?, "ADDED new");
    assert!(
        edge.log()?
            .contains("an unidentified client at 169.254.2.1")
    );
    drop(idle);

    // Offline, so that the API server that all tests share need not hold them.
    edge.cut().await?;
    let (mut open, mut refused) = (Vec::new(), 0);
    for _ in 0..3 {
        let mut connection = greedy.connect().await?;
        for _ in 0..700 {
            let request = greedy.request("GET", &watch, Vec::new())?;
            match connection.send_request(request).await? {
                response if response.status() == 200 => open.push(response),
                response => refused += usize::from(response.status() == 429),
            }
        }
    }
    assert_eq!((open.len(), refused), (2048, 52));
    assert_eq!(edge.pod.code(&maps).await?, 200);
    let (name, refusal) = (
        "system:serviceaccount:shares:greedy",
        greedy.get(&maps).await?,
    );
    assert_eq!(
        (refusal.code, refusal.header("retry-after")),
        (429, Some("1"))
    );
    assert!(String::from_utf8_lossy(&refusal.body).contains(name));
    assert_eq!(edge.log()?.matches(name).count(), 1);
    drop(open);
    edge.until_code(&greedy, &maps, 200).await?;
    edge.finish().await
}

/// An unoptimized hub takes as long over these objects as a released one over ten times as many.
#[tokio::test]
async fn a_flood_of_offline_lists_does_not_get_the_node_found_lost() -> Result<()> {
    let edge = Edge::start_as(NodeSpec::new("flood-1", "flood")).await?;
    let peer = Edge::start_as(NodeSpec::new("flood-2", "flood")).await?;
    edge.cluster.wait_until_pooled("flood").await?;
    let (maps, admin) = (edge.path("configmaps"), edge.admin.connect().await?);
    let labels = serde_json::Map::from_iter((0..60).map(|n| (format!("label-{n}"), json!("x"))));
    let creating = stream::iter(0..1000).map(async |number| {
        let map = json!({"metadata": {"name": format!("map-{number}"), "labels": labels}});
        let request = edge.admin.request("POST", &maps, map.to_string().into())?;
        assert_eq!(admin.clone().send_request(request).await?.status(), 201);
        anyhow::Ok(())
    });
    creating.buffer_unordered(16).try_collect::<()>().await?;
    let modest = edge.account("modest").await?;
    let one = format!("{maps}/map-1");
    edge.pod.get(&maps).await?.ok();
    modest.get(&one).await?.ok();
    edge.cut().await?;

    let (connection, answered) = (edge.pod.connect().await?, Arc::new(AtomicUsize::new(0)));
    let mut flood = JoinSet::<Result<()>>::new();
    for number in 0..100 {
        let target = format!("{maps}?labelSelector=none%3D{number}");
        let (pod, mut connection, answered) =
            (edge.pod.clone(), connection.clone(), answered.clone());
        flood.spawn(async move {
            loop {
                let request = pod.request("GET", &target, Vec::new())?;
                let response = connection.send_request(request).await?;
                assert_eq!(response.status(), 200);
                response.into_body().collect().await?;
                answered.fetch_add(1, Relaxed);
            }
        });
    }
    // Its peer renews the lease only on a fresh proof, which has passed the kubelet's listener and
    // a roll call.
    let mut renewals = std::collections::BTreeSet::new();
    while renewals.len() < 10 {
        let renewed = wait::until("a delegated renewal", WAIT_TIMEOUT, || async {
            assert_eq!(peer.status("/pool/dead").await?, json!([]));
            let version = text(
                &edge.admin.get(&lease_path(&edge)).await?.ok(),
                "resourceVersion",
            );
            Ok(Some(version).filter(|version| !renewals.contains(version)))
        });
        let renewed = renewed.await?;
        renewals.insert(renewed);
        assert!(modest.get(&one).await?.is_cached());
    }
    let node = edge.admin.get(&edge.node_path()).await?.ok();
    assert!(
        !node["status"]["conditions"]
            .to_string()
            .contains("NodeLost")
    );
    assert!(flood.try_join_next().is_none() && answered.load(Relaxed) > 10);
    drop(flood);
    peer.finish().await?;
    edge.finish().await
}
