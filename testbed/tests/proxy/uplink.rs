//! How the hub tells a dead uplink from a slow one, and finds another address.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_testbed::{
    API_ADDRESSES, Cluster, Impairment, Limit, NodeSpec, Options, Process, wait,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::edge::{Edge, WAIT_TIMEOUT, spec};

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

/// A cached object that takes several full packets.
async fn large_cached_object(edge: &Edge) -> Result<String> {
    edge.config_map("large", json!({}), 8000).await?;
    let path = edge.path("configmaps/large");
    assert_eq!(edge.pod.code(&path).await?, 200);
    Ok(path)
}

/// The cache answers, the status names `cause`, and further probes do not bring the uplink back.
async fn is_an_outage(edge: &Edge, cached: &str, cause: &str) -> Result<()> {
    let before = edge.status("/uplinkSince").await?;
    let answer = edge.pod.get(cached).await?;
    assert!(answer.code == 200 && answer.is_cached(), "{answer:?}");
    wait::until(cause, WAIT_TIMEOUT, || async {
        let problem = edge.status("/uplinkProblem").await?.to_string();
        ensure!(problem.contains(cause), "the problem is {problem}");
        Ok(Some(()))
    })
    .await?;
    let moment = |since: Value| serde_json::from_value::<Timestamp>(since);
    assert!(moment(edge.status("/uplinkSince").await?)? > moment(before)?);
    let returns = || anyhow::Ok(edge.log()?.matches("the uplink is up").count());
    let (returns_before, opened) = (returns()?, connections_opened(edge).await?);
    wait::until("three more probes", WAIT_TIMEOUT, || async {
        Ok((connections_opened(edge).await? >= opened + 3).then_some(()))
    })
    .await?;
    assert_eq!(returns()?, returns_before, "{}", edge.log()?);
    Ok(())
}

/// TCP connections from the node, less those that it made to itself.
async fn connections_opened(edge: &Edge) -> Result<u64> {
    let script = "/^Tcp: [0-9]/ { print $6 - $7 }";
    let mut awk = edge.cluster.command(&edge.name, "awk");
    let output = awk.args([script, "/proc/net/snmp"]).output().await?;
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

#[tokio::test]
async fn a_link_that_drops_large_packets_is_an_outage() -> Result<()> {
    let edge = Edge::start("mtu").await?;
    let cached = large_cached_object(&edge).await?;
    (edge.cluster.limit(&edge.name, Limit::PacketBytes(1400))).await?;
    is_an_outage(&edge, &cached, "the link drops large packets; check").await?;
    edge.heal().await?;
    assert!(!edge.pod.get(&cached).await?.is_cached());
    edge.finish().await
}

#[tokio::test]
async fn answers_that_nearly_fill_a_packet_do_not_pass_for_a_download() -> Result<()> {
    let edge = Edge::start("near-mtu").await?;
    edge.config_map("small", json!({}), 700).await?;
    let small = edge.path("configmaps/small");
    assert!((1000..1250).contains(&edge.pod.get(&small).await?.body.len()));
    (edge.cluster.limit(&edge.name, Limit::PacketBytes(1400))).await?;
    // The large answer holds up only the kubelet's connection.
    let kubelet = edge.kubelet()?;
    let down = wait::until("the uplink to be found down", WAIT_TIMEOUT, || async {
        edge.pod.get(&small).await?;
        Ok((edge.status("/uplink").await? == "down").then_some(()))
    });
    tokio::join!(kubelet.get("/api/v1"), down).1?;
    edge.finish().await
}

#[tokio::test]
async fn a_list_that_outlasts_the_servers_time_limit_arrives_at_the_second_attempt() -> Result<()> {
    let edge = Edge::start("overlong").await?;
    let large = edge.config_map("large", json!({}), 900_000).await?;
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    let demoted = edge.account_with("demoted", rule, "configmaps").await?;
    let thin = Limit::BitsPerSecond(1_000_000);
    edge.cluster.limit(&edge.name, thin).await?;
    // The limit is a minute, unless the client asks for less.
    let list = edge.path("configmaps?fieldSelector=metadata.name%3Dlarge&timeout=2s");
    for client in [&edge.pod, &demoted] {
        assert!(client.get(&list).await.is_err());
    }
    assert_eq!(
        edge.pod.get(&list).await?.ok()["items"][0]["data"],
        large["data"]
    );

    let role = edge
        .role_bindings()
        .replace("rolebindings", "roles/demoted");
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch"]});
    (edge
        .admin
        .call("PATCH", &role, &json!({"rules": [rule]}))
        .await?)
        .ok();
    let none = edge.path("configmaps?fieldSelector=metadata.name%3Dnone");
    edge.until_code(&edge.directly(&demoted), &none, 403)
        .await?;
    assert_eq!(demoted.code(&list).await?, 403);
    edge.finish().await
}

#[tokio::test]
async fn a_download_on_a_thin_link_is_not_broken() -> Result<()> {
    let edge = Edge::start("thin").await?;
    edge.config_map("large", json!({}), 100_000).await?;
    (edge.cluster.limit(&edge.name, Limit::BitsPerSecond(64_000))).await?;
    let large = edge.path("configmaps/large");
    let download = async {
        let answer = edge.pod.get(&large).await?;
        ensure!(answer.code == 200 && answer.body.len() > 100_000);
        Ok(())
    };
    // These wait behind the download, and so have the link tried.
    let meanwhile = async {
        for _ in 0..3 {
            ensure!(edge.kubelet()?.code("/livez").await? == 200);
        }
        Ok(())
    };
    tokio::try_join!(download, meanwhile)?;
    assert!(!edge.log()?.contains("the uplink is down"));
    edge.finish().await
}
#[tokio::test]
async fn an_address_that_only_errs_is_an_outage_and_one_that_only_refuses_ends_none() -> Result<()>
{
    let edge = Edge::start("erring").await?;
    let cached = large_cached_object(&edge).await?;
    for status in [503, 429] {
        edge.heal().await?;
        edge.cluster.answer_with(&edge.name, status).await?;
        is_an_outage(&edge, &cached, &format!("it answers {status}")).await?;
    }
    for status in [401, 403] {
        edge.cluster.answer_with(&edge.name, status).await?;
        let problem = json!(format!("https://{}: it answers {status}", API_ADDRESSES[0]));
        edge.until_status("/uplinkProblem", problem).await?;
    }
    edge.heal().await?;
    edge.finish().await
}

#[tokio::test]
async fn a_backend_that_errs_is_no_outage() -> Result<()> {
    let edge = Edge::start("backend").await?;
    let service = json!({"metadata": {"name": "empty"}, "spec": {"selector": {"app": "none"}, "ports": [{"port": 80}]}});
    edge.create("services", service).await?;
    let (broken, opened) = (
        edge.path("services/empty:80/proxy/"),
        connections_opened(&edge).await?,
    );
    edge.until_code(&edge.admin, &broken, 503).await?;
    wait::until("several trials", WAIT_TIMEOUT, || async {
        let answer = edge.pod.get(&broken).await?;
        assert!(
            answer.code == 503 && String::from_utf8_lossy(&answer.body).contains("no endpoints")
        );
        Ok((connections_opened(&edge).await? >= opened + 8).then_some(()))
    })
    .await?;
    assert!(!edge.log()?.contains("the uplink is down"));
    edge.finish().await
}

#[tokio::test]
async fn a_server_that_takes_no_anonymous_request_is_found_even_with_an_expired_certificate()
-> Result<()> {
    let cluster = Cluster::start(Options {
        controllers: 0,
        manifests: false,
        api_server_flags: vec!["--anonymous-auth=false".into()],
        ..Options::default()
    })
    .await?;
    cluster.add_nodes(&[spec("closed")]).await?;
    let is_up = |has_expired: bool| {
        let cluster = &cluster;
        wait::until("the uplink", WAIT_TIMEOUT, move || async move {
            let status = cluster.hub_status("closed").await?;
            ensure!(status["uplink"] == "up", "{}", status["uplinkProblem"]);
            Ok((status["nodeCertificate"]["problem"].is_string() == has_expired).then_some(()))
        })
    };
    is_up(false).await?;
    cluster.rotate_kubelet_certificate("closed", Duration::ZERO)?;
    cluster.restart("closed", Process::Hub).await?;
    is_up(true).await?;
    cluster.stop().await
}
