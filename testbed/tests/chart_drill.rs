//! The chart's life on a real cluster: real Helm installs it, the controller runs as real pods and
//! holds a node, through an upgrade too, and an uninstall leaves nothing behind.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use holdfast_proto::names::{POOL_LABEL, REASON_POOL_DISCONNECTED};
use holdfast_testbed::{CLOUD, Cluster, Kubelet, NodeSpec, Options, helm, wait};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{EvictParams, PostParams};

const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const IMAGE: &str = "holdfast.local/holdfast-ctrl";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Not the usual namespace, and one that refuses a pod that is not restricted.
const BEFORE: &str = "
apiVersion: v1
kind: Namespace
metadata: {name: edge-system, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: v1
kind: Pod
metadata: {name: till}
spec:
  nodeName: edge-1
  containers: [{name: till, image: 'holdfast.local/busybox:1'}]
  tolerations:
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 3600}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 3600}
";
const POOL: &str = "{apiVersion: holdfast.dev/v1alpha1, kind: NodePool, metadata: {name: site-1}, spec: {settle: 8s}}";

struct Operator(Cluster);

impl Operator {
    /// Runs a script on `cloud`, in the folder `deploy`.
    async fn run(&self, script: &str) -> Result<String> {
        let output = self
            .0
            .command(CLOUD, "sh")
            .args([
                "-ec",
                &format!("cd \"$DEPLOY\"; PATH=${{HELM%/*}}:$PATH; {script}"),
            ])
            .env("DEPLOY", concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy"))
            .env("HELM", helm()?)
            .env("HOME", self.0.dir())
            .output()
            .await?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{script}`: {complaint}");
        Ok(String::from_utf8(output.stdout)?)
    }

    async fn expect(&self, script: &str, wanted: &str) -> Result<()> {
        wait::until(
            &format!("`{script}` to say {wanted:?}"),
            WAIT_TIMEOUT,
            || async {
                let said = self.run(script).await?;
                ensure!(said == wanted, "it says {said:?}");
                Ok(Some(()))
            },
        )
        .await
    }

    /// Every object of every kind, but for Events, which expire, and Kubernetes' own workings.
    async fn inventory(&self) -> Result<BTreeSet<String>> {
        let listing = self.run(
            "kubectl get -A --no-headers -o custom-columns=:metadata.namespace,:kind,:metadata.name \
             $(kubectl api-resources --verbs=list -o name | grep -v -e ^events -e ^componentstatuses | paste -sd,)",
        );
        let listing = listing.await?;
        let lines = listing
            .lines()
            .filter(|line| !line.starts_with("kube-system"));
        Ok(lines
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect())
    }

    async fn expect_inventory(&self, before: &BTreeSet<String>) -> Result<()> {
        wait::until("the cluster to be as it was", WAIT_TIMEOUT, || async {
            let now = self.inventory().await?;
            let changed: Vec<_> = now.symmetric_difference(before).collect();
            ensure!(changed.is_empty(), "these differ: {changed:?}");
            Ok(Some(()))
        })
        .await
    }

    async fn expect_replicas(&self, namespace: &str, tag: &str) -> Result<()> {
        let columns = "{.spec.nodeName} {.spec.containers[0].image} \
                       {.status.containerStatuses[0].ready} {.status.containerStatuses[0].restartCount}";
        self.expect(
            &format!(
                "kubectl get pods -n {namespace} -o jsonpath='{{range .items[*]}}{columns};{{end}}'"
            ),
            &format!("cloud-1 {IMAGE}:{tag} true 0;").repeat(2),
        )
        .await
    }
}

/// Only the webhook refuses this, so it shows that the API server reaches a replica.
async fn expect_guard(pods: &Api<Pod>) -> Result<()> {
    let dry_run = EvictParams {
        post_options: PostParams {
            dry_run: true,
            ..PostParams::default()
        },
        ..EvictParams::default()
    };
    match pods.evict("till", &dry_run).await {
        Err(error) if error.to_string().contains("eviction-guard.holdfast.dev") => Ok(()),
        other => bail!("the guard did not refuse an eviction: {other:?}"),
    }
}

async fn start() -> Result<Cluster> {
    let cluster = Cluster::start(Options::without_holdfast()).await?;
    let node = |name, site, kubelet| NodeSpec {
        pool: None,
        hub: false,
        kubelet,
        ..NodeSpec::new(name, site)
    };
    let nodes = [
        node("cloud-1", "centre", Kubelet::Real),
        node("edge-1", "site-1", Kubelet::Light),
    ];
    cluster.add_nodes(&nodes).await?;
    cluster
        .host_controller("cloud-1", &format!("{IMAGE}:{VERSION}"))
        .await?;
    cluster.apply(BEFORE).await?;
    Ok(cluster)
}

#[tokio::test]
async fn the_chart_installs_upgrades_and_uninstalls_with_nothing_left() -> Result<()> {
    helm()?;
    let cluster = start().await?;
    let operator = Operator(cluster.clone());
    let pods = Api::<Pod>::namespaced(cluster.client().await?, "default");
    operator
        .run(&format!("kubectl label node edge-1 {POOL_LABEL}=site-1"))
        .await?;
    operator
        .expect(
            "kubectl get -n edge-system sa,cm -o name",
            "serviceaccount/default\nconfigmap/kube-root-ca.crt\n",
        )
        .await?;
    let before = operator.inventory().await?;
    let marks = "kubectl get node/edge-1 pod/till -o jsonpath=\
        '{range .items[*]}{.metadata.labels}{.metadata.annotations}{.spec.tolerations}{end}'
        kubectl get -n kube-node-lease lease/edge-1 -o jsonpath='{.metadata.annotations}'";
    let unmarked = operator.run(marks).await?;

    operator
        .run("helm install holdfast helm/holdfast -n edge-system --wait")
        .await?;
    operator.expect_replicas("edge-system", VERSION).await?;
    let budget =
        "kubectl get -n edge-system pdb/holdfast-ctrl -o jsonpath='{.status.disruptionsAllowed}'";
    operator.expect(budget, "1").await?;
    cluster.apply(POOL).await?;
    operator
        .expect(
            "kubectl get nodepool site-1 -o jsonpath='{.status.connected}'",
            "1",
        )
        .await?;

    cluster.cut("edge-1").await?;
    let reason =
        "kubectl get node edge-1 -o jsonpath='{.status.conditions[?(@.type==\"Ready\")].reason}'";
    let (held, next) = (
        operator.expect(reason, REASON_POOL_DISCONNECTED),
        format!("{IMAGE}:next"),
    );
    tokio::try_join!(held, cluster.host_controller("cloud-1", &next))?;
    expect_guard(&pods).await?;
    let while_held = operator.run(marks).await?;
    assert_ne!(while_held, unmarked);

    let upgrade = async {
        operator
            .run("helm upgrade holdfast helm/holdfast -n edge-system --set image.tag=next --wait")
            .await?;
        operator.expect_replicas("edge-system", "next").await
    };
    let guard_throughout = async {
        loop {
            expect_guard(&pods).await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        upgraded = upgrade => upgraded?,
        broken = guard_throughout => return broken,
    }
    assert_eq!(operator.run(reason).await?, REASON_POOL_DISCONNECTED);

    // The node is still held, so there is the most to undo.
    operator
        .run("helm uninstall holdfast -n edge-system --wait")
        .await?;
    assert_eq!(operator.run(marks).await?, unmarked);
    operator.expect_inventory(&before).await?;

    // The same with kubectl alone.
    cluster.heal("edge-1").await?;
    operator
        .run("kubectl apply --server-side -f holdfast.yaml")
        .await?;
    operator.expect_replicas("holdfast-system", VERSION).await?;
    operator
        .run("holdfast-ctrl uninstall --deployment holdfast-ctrl; kubectl delete -f holdfast.yaml")
        .await?;
    operator.expect_inventory(&before).await?;
    cluster.stop().await
}
