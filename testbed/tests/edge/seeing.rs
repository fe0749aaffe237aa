//! What the commands and the metrics say of a site with a node cut off.

use anyhow::{Result, ensure};
use holdfast_testbed::{CLOUD, NodeSpec, Process};
use serde_json::{Value, json};

use crate::{Shell, cluster, monitoring};

const NODES: [&str; 3] = ["edge-1", "edge-2", "edge-3"];
/// A light kubelet runs it without reading the ConfigMap.
const POD: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: needy}
spec:
  nodeName: edge-1
  containers: [{name: main, image: "example.com/app:latest", envFrom: [{configMapRef: {name: unread}}]}]
"#;
const DRIVER: &str = "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {}}";
const CLOSE_GATE: &str = "kubectl taint node edge-1 disk.example.com/agent-not-ready:NoSchedule";

/// The first line of a controller that finds no API server.
const CONTROLLER_LOG: &str = "
    holdfast-ctrl run --log-format json 2>/run/log &
    until grep -qs '}$' /run/log; do kill -0 $!; sleep 0.1; done
    kill -KILL $!
    head -n 1 /run/log";

#[tokio::test]
async fn every_hub_tells_who_delegates_for_whom() -> Result<()> {
    let cluster = cluster().await?;
    cluster
        .add_nodes(&NODES.map(|name| NodeSpec::new(name, "site")))
        .await?;
    cluster.wait_until_pooled("site").await?;
    cluster.apply(POD).await?;
    let [cut_off, _, dying] = NODES.map(|name| (cluster, name));

    cluster.apply(DRIVER).await?;
    (cluster, CLOUD).run(CLOSE_GATE).await?;
    cut_off
        .until("holdfast-hub status", "CSIDriversReady closed (")
        .await?;
    cut_off
        .until("holdfast-hub status", "serving expires in")
        .await?;
    cut_off
        .until(
            "holdfast-hub doctor",
            "MISSING pods default/needy lacks configmaps/kube-root-ca.crt, configmaps/unread, a service account token",
        )
        .await?;
    cut_off.refused("holdfast-hub doctor", "No: mend").await?;
    cut_off
        .refused(
            "holdfast-hub cache pods default/other",
            "not among the cached pods",
        )
        .await?;
    monitoring::check(cluster, "edge-1").await?;

    cluster.cut("edge-1").await?;
    for node in NODES {
        (cluster, node)
            .until("holdfast-hub status", "edge-1 member down alive edge-")
            .await?;
    }
    let status: Value = serde_json::from_str(&cut_off.run("holdfast-hub status --json").await?)?;
    assert_eq!(status["uplink"], "down");
    assert_eq!(status["peers"][1]["delegates"], json!([]));
    ensure!(status["cache"]["confirmed"].is_string(), "{status}");
    cut_off
        .until("holdfast-hub cache pod default/needy", "example.com/app")
        .await?;

    cluster.kill("edge-3", Process::Hub).await?;
    cut_off
        .until("holdfast-hub status", "edge-3 member no answer dead -")
        .await?;
    dying
        .refused("holdfast-hub status", "no hub answers")
        .await?;
    dying.refused("holdfast-hub doctor", "No: mend").await?;
    let line: Value = serde_json::from_str(&dying.run(CONTROLLER_LOG).await?)?;
    ensure!(
        line["level"].is_string() && line["message"].is_string(),
        "{line}"
    );
    cluster.remove_site("site").await
}
