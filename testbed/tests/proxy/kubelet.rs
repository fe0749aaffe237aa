//! What the hub does for the kubelet alone.

use std::time::Duration;

use anyhow::Result;
use holdfast_proto::names::{ALIVE_PEERS, LEASE_NAMESPACE};
use holdfast_testbed::{Kubelet, NodeSpec, wait};
use serde_json::{Value, json};

use crate::client::{Client, JSON, PROTOBUF};
use crate::edge::{DAY, Edge, WAIT_TIMEOUT, spec};

pub fn lease_path(edge: &Edge) -> String {
    format!(
        "/apis/coordination.k8s.io/v1/namespaces/{LEASE_NAMESPACE}/leases/{}",
        edge.name
    )
}

/// Creates or renews the node's lease, and returns whether the hub answered that itself.
pub async fn renew(edge: &Edge) -> Result<bool> {
    let (kubelet, path) = (edge.kubelet()?, lease_path(edge));
    let spec = json!({"holderIdentity": edge.name, "leaseDurationSeconds": 8, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    let old = kubelet.get(&path).await?;
    let answer = match old.code {
        404 => {
            kubelet
                .call(
                    "POST",
                    path.rsplit_once('/').unwrap().0,
                    &json!({"metadata": {"name": edge.name}, "spec": spec}),
                )
                .await?
        }
        _ => {
            kubelet
                .call(
                    "PUT",
                    &path,
                    &json!({"metadata": old.ok()["metadata"], "spec": spec}),
                )
                .await?
        }
    };
    assert_eq!(answer.ok()["spec"]["holderIdentity"], edge.name);
    Ok(answer.is_cached())
}

#[tokio::test]
async fn the_lease_is_cleaned_online_and_answered_offline() -> Result<()> {
    let edge = Edge::start("lease").await?;
    let (kubelet, path) = (edge.kubelet()?, lease_path(&edge));
    assert!(!renew(&edge).await?);
    for (encoding, year) in [(JSON, 2090), (PROTOBUF, 2091)] {
        let kubelet = kubelet.accepting(encoding).with("content-type", encoding);
        // Not a delegate's annotation, which the controller would remove from a node in no pool.
        let stale = json!({"metadata": {"annotations": {ALIVE_PEERS: "peer", "example.com/other": "kept"}}, "spec": {"renewTime": format!("{year}-01-01T00:00:00.000000Z")}});
        edge.admin.call("PATCH", &path, &stale).await?.ok();
        // Sent back as it came, as from a clock that has not moved on.
        let lease = kubelet.get(&path).await?.body.to_vec();
        kubelet.call_raw("PUT", &path, lease).await?.ok();
        let stored = edge.admin.get(&path).await?.ok();
        let annotations = &stored["metadata"]["annotations"];
        assert_eq!(
            (&annotations[ALIVE_PEERS], &annotations["example.com/other"]),
            (&Value::Null, &json!("kept"))
        );
        assert_eq!(
            stored["spec"]["renewTime"],
            format!("{year}-01-01T00:00:00.000001Z")
        );
    }
    let stored = edge.admin.get(&path).await?.version();
    edge.cut().await?;
    edge.restart_hub().await?;
    let local = kubelet.get(&path).await?.ok();
    assert_eq!(local["spec"]["leaseDurationSeconds"], 8);
    assert!(renew(&edge).await?);
    edge.heal().await?;
    assert_eq!(kubelet.call("PUT", &path, &local).await?.code, 409);
    assert_eq!(edge.admin.get(&path).await?.version(), stored);
    assert!(!renew(&edge).await?);
    edge.finish().await
}

#[tokio::test]
async fn events_are_kept_through_a_restart_and_sent_on() -> Result<()> {
    let edge = Edge::start("events").await?;
    let (kubelet, events) = (edge.kubelet()?, edge.path("events"));
    edge.cut().await?;
    for name in ["first", "second"] {
        let event = json!({"metadata": {"name": name}, "count": 1, "involvedObject": {"kind": "Pod", "namespace": edge.name, "name": "p"}});
        assert_eq!(kubelet.call("POST", &events, &event).await?.code, 201);
    }
    for count in 2..=4 {
        assert_eq!(
            kubelet
                .call(
                    "PATCH",
                    &format!("{events}/first"),
                    &json!({"count": count})
                )
                .await?
                .ok()["count"],
            count
        );
    }
    assert_eq!(
        kubelet
            .call("PATCH", &format!("{}/status", edge.node_path()), &json!({}))
            .await?
            .code,
        503
    );
    edge.restart_hub().await?;
    assert_eq!(edge.status("/cache/queuedEvents").await?, 3);
    edge.heal().await?;
    edge.until_status("/cache/queuedEvents", json!(0)).await?;
    assert_eq!(edge.admin.get(&events).await?.names(), ["first", "second"]);
    assert_eq!(
        edge.admin.get(&format!("{events}/first")).await?.ok()["count"],
        4
    );
    edge.finish().await
}

#[tokio::test]
async fn an_expired_certificate_gets_the_cache_and_a_rotated_one_the_cloud() -> Result<()> {
    let edge = Edge::start("expiry").await?;
    let (original, node) = (edge.kubelet()?, edge.node_path());
    original.get(&node).await?.ok();
    edge.cluster
        .rotate_kubelet_certificate(&edge.name, Duration::ZERO)?;
    let expired = edge.kubelet()?;
    edge.until_code(&edge.directly(&expired), &node, 401)
        .await?;
    let answer = expired.get(&node).await?;
    assert!(answer.is_cached() && answer.code == 200 && renew(&edge).await?);
    assert!(
        edge.status("/nodeCertificate/problem")
            .await?
            .as_str()
            .unwrap()
            .contains("holdfast-hub rejoin")
    );

    edge.cluster.rotate_kubelet_certificate(&edge.name, DAY)?;
    let answer = edge.kubelet()?.get(&node).await?;
    assert!(!answer.is_cached() && answer.code == 200);
    assert_eq!(edge.status("/nodeCertificate/problem").await?, Value::Null);
    assert!(original.get(&node).await.is_err());
    edge.finish().await
}

#[tokio::test]
async fn only_the_kubelet_sees_the_hub_as_the_kubernetes_service() -> Result<()> {
    let edge = Edge::start("service").await?;
    let binding = json!({"metadata": {"name": "service"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": edge.name}]});
    edge.admin
        .call(
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings",
            &binding,
        )
        .await?
        .ok();
    let services = "/api/v1/namespaces/default/services";
    edge.until_code(&edge.pod, services, 200).await?;
    let address = |service: &Value| {
        format!(
            "{}:{}",
            service["spec"]["clusterIP"].as_str().unwrap(),
            service["spec"]["ports"][0]["port"]
        )
    };
    let real = address(
        &edge
            .admin
            .get(&format!("{services}/kubernetes"))
            .await?
            .ok(),
    );
    let seen_by = async |client: &Client| {
        let named = format!("{services}?fieldSelector=metadata.name%3Dkubernetes");
        anyhow::Ok([
            address(&client.get(&format!("{services}/kubernetes")).await?.ok()),
            address(&client.get(&named).await?.ok()["items"][0]),
            address(
                &client
                    .watch(&format!("{named}&watch=true"))
                    .await?
                    .next()
                    .await?
                    .unwrap()
                    .1,
            ),
        ])
    };
    for is_offline in [false, true] {
        if is_offline {
            edge.cut().await?;
        }
        assert_eq!(seen_by(&edge.kubelet()?).await?, ["169.254.2.1:10268"; 3]);
        assert_eq!(seen_by(&edge.pod).await?, [&*real; 3]);
    }
    edge.finish().await
}

#[tokio::test]
async fn a_real_kubelets_pod_is_led_to_the_hub_and_exec_passes_through_it() -> Result<()> {
    let edge = Edge::start_as(NodeSpec {
        kubelet: Kubelet::Real,
        ..spec("real")
    })
    .await?;
    edge.bound_pod("shell").await?;
    wait::until("the pod to run", WAIT_TIMEOUT, || async {
        Ok(
            (edge.admin.get(&edge.path("pods/shell")).await?.ok()["status"]["phase"] == "Running")
                .then_some(()),
        )
    })
    .await?;
    let token = edge.cluster.token(&edge.name, "app").await?;
    for (websockets, protocol) in [("true", "websocket"), ("false", "SPDY/3.1")] {
        let mut kubectl = edge.cluster.command(&edge.name, "kubectl");
        kubectl
            .env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
            .args(["--token", &token, "-v=8", "-n", &edge.name]);
        let output = kubectl
            .args([
                "exec",
                "shell",
                "--",
                "sh",
                "-c",
                "echo $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT",
            ])
            .output()
            .await?;
        let log = String::from_utf8(output.stderr)?;
        assert_eq!(
            String::from_utf8(output.stdout)?,
            "169.254.2.1:10268\n",
            "{log}"
        );
        assert!(log.contains(protocol) && !log.contains("fallback"), "{log}");
    }
    edge.finish().await
}
