//! Startup taints on light nodes. The tests play the kubelet's part in the CSINode.

use std::time::Instant;

use holdfast_proto::names::{CSI_DRIVERS_READY, WARM_IP_READY};
use holdfast_testbed::Process;
use kube::ResourceExt;
use tokio::process::Child;

use super::*;

const REGISTRY: &str = "/run/registry";

impl Bed {
    async fn with_node(node: &str, mut csi: Value) -> Result<Self> {
        let bed = Self::get().await?;
        csi["registrationDir"] = json!(REGISTRY);
        let spec = NodeSpec {
            pool: None,
            hub_config: json!({"csi": csi}),
            ..NodeSpec::new(node, node)
        };
        bed.cluster.add_nodes(&[spec]).await?;
        Ok(bed)
    }

    fn run_driver(&self, node: &str, driver: &str, limit: &str) -> Result<Child> {
        let mut command = self.cluster.command(node, "holdfast-testbed");
        command.args(["csi-plugin", "--driver", driver, "--volume-limit", limit]);
        command.args(["--registration-dir", REGISTRY]);
        Ok(command.kill_on_drop(true).spawn()?)
    }

    /// Writes the CSINode afresh, as its entries cannot be changed.
    async fn list_drivers(&self, node: &str, owner: &str, drivers: Value) -> Result<()> {
        self.kubectl(&format!("delete csinode {node} --ignore-not-found"))
            .await?;
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": owner, "uid": self.nodes().get(owner).await?.uid()});
        let csi_node = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "CSINode",
            "metadata": {"name": node, "ownerReferences": [owner]}, "spec": {"drivers": drivers},
        });
        self.cluster.apply(&csi_node.to_string()).await
    }

    async fn until_waiting(&self, node: &str, words: &str) -> Result<()> {
        self.until_condition(node, CSI_DRIVERS_READY, words).await
    }

    /// Puts a taint first in the list, whatever else happens to the list meanwhile.
    async fn prepend_taint(&self, node: &str, key: &str) -> Result<()> {
        let taint = json!({"key": key, "effect": "PreferNoSchedule"});
        let operations = json!([{"op": "add", "path": "/spec/taints/0", "value": taint}]);
        let patch = Patch::Json::<()>(serde_json::from_value(operations)?);
        self.nodes()
            .patch(node, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }
}

#[tokio::test]
async fn a_taint_stays_until_its_driver_is_listed_for_this_node_counted_and_running() -> Result<()>
{
    let (node, taint) = ("disks", "disk.example.com/agent-not-ready");
    let bed = Bed::with_node(node, json!({})).await?;
    bed.cluster.apply("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {}}").await?;
    bed.kubectl(&format!("taint node {node} {taint}=yes:NoExecute"))
        .await?;
    bed.until_waiting(
        node,
        "False WaitingForDrivers Driver disk.example.com has not",
    )
    .await?;

    let uncounted = json!([{"name": "disk.example.com", "nodeID": "testbed"}]);
    bed.list_drivers(node, node, uncounted.clone()).await?;
    bed.until_waiting(node, "is not running").await?;
    let _driver = bed.run_driver(node, "disk.example.com", "8")?;
    bed.until_waiting(node, "no allocatable volume count")
        .await?;

    let mut counted = uncounted;
    counted[0]["allocatable"] = json!({"count": 8});
    bed.cluster
        .apply("{apiVersion: v1, kind: Node, metadata: {name: earlier}}")
        .await?;
    bed.list_drivers(node, "earlier", counted.clone()).await?;
    bed.until_waiting(node, "an earlier Node").await?;
    assert_eq!(bed.taints(node).await?, [taint]);

    let report_boot = async |id: &str| {
        let status = json!({"status": {"nodeInfo": {"bootID": id}}});
        bed.kubectl(&format!(
            "patch node {node} --subresource status -p '{status}'"
        ))
        .await
    };
    report_boot("an-earlier-boot").await?;
    bed.list_drivers(node, node, counted).await?;
    bed.until_waiting(node, "before the last boot").await?;
    let boot = bed
        .shell(node, "cat /proc/sys/kernel/random/boot_id")
        .await?;
    report_boot(boot.trim()).await?;
    let ready = Instant::now();
    bed.until_taints(node, &[]).await?;
    println!("the taint went within {:?}", ready.elapsed());
    bed.until_waiting(node, "True DriversReady").await?;
    let events = format!("kubectl get events --field-selector involvedObject.name={node}");
    bed.until_output(CLOUD, &events, "is not running").await?;
    bed.until_output(CLOUD, &events, "Removed the startup taint")
        .await?;

    // A node outside any pool has nothing to do with addresses.
    assert_eq!(bed.condition(node, WARM_IP_READY).await?, "absent");
    assert!(bed.records().get_opt(node).await?.is_none());
    assert!(!bed.cluster.hub_state_dir(node).join("addresses").exists());
    Ok(())
}

#[tokio::test]
async fn a_taint_is_a_drivers_only_once_such_a_driver_is_known() -> Result<()> {
    let (node, cilium) = ("meshed", "node.cilium.io/agent-not-ready");
    let bed = Bed::with_node(node, json!({})).await?;
    let taints = format!("{cilium}:NoSchedule late.example.com/agent-not-ready:NoSchedule");
    bed.kubectl(&format!("taint node {node} {taints}")).await?;
    bed.cluster.apply("{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: late.example.com}, spec: {}}").await?;
    bed.until_waiting(node, "Driver late.example.com has not")
        .await?;

    let _driver = bed.run_driver(node, "late.example.com", "0")?;
    let listed = json!([{"name": "late.example.com", "nodeID": "testbed"}]);
    bed.list_drivers(node, node, listed).await?;
    bed.until_taints(node, &[cilium]).await?;
    bed.until_waiting(node, "True DriversReady").await?;
    let events = format!("get events --field-selector involvedObject.name={node}");
    assert!(!bed.kubectl(&events).await?.contains("cilium"));
    Ok(())
}

#[tokio::test]
async fn a_taint_added_again_goes_again_and_no_other_is_lost_in_the_race() -> Result<()> {
    let node = "shares";
    let bed = Bed::with_node(node, json!({})).await?;
    let _driver = bed.run_driver(node, "nfs", "0")?;
    bed.list_drivers(node, node, json!([{"name": "nfs", "nodeID": "testbed"}]))
        .await?;
    assert_eq!(bed.condition(node, CSI_DRIVERS_READY).await?, "absent");
    bed.kubectl(&format!("taint node {node} first:NoSchedule"))
        .await?;
    let mut foreign = vec!["first".to_owned()];
    for round in 0..3 {
        bed.prepend_taint(node, "nfs/agent-not-ready").await?;
        // Each of these moves the startup taint while the hub is about to remove it.
        for nth in 0..15 {
            foreign.insert(0, format!("example.com/t{round}-{nth}"));
            bed.prepend_taint(node, &foreign[0]).await?;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let foreign: Vec<&str> = foreign.iter().map(String::as_str).collect();
        bed.until_taints(node, &foreign).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_configuration_maps_other_taints_and_requires_counts() -> Result<()> {
    let (node, taint) = ("mapped", "example.com/storage");
    let csi = json!({"taints": {taint: "san"}, "requireVolumeCount": ["san"]});
    let bed = Bed::with_node(node, csi).await?;
    let _driver = bed.run_driver(node, "san", "0")?;
    bed.list_drivers(node, node, json!([{"name": "san", "nodeID": "testbed"}]))
        .await?;
    bed.kubectl(&format!("taint node {node} {taint}:NoSchedule"))
        .await?;
    bed.until_waiting(node, "no allocatable volume count")
        .await?;

    let counted = json!([{"name": "san", "nodeID": "testbed", "allocatable": {"count": 2}}]);
    bed.list_drivers(node, node, counted).await?;
    let events = format!("kubectl get events --field-selector involvedObject.name={node}");
    bed.until_output(CLOUD, &events, "only startup taints")
        .await?;
    assert_eq!(bed.taints(node).await?, [taint]);

    let manual = include_str!("../../../docs/csi.md");
    let role = manual
        .split("```yaml\n")
        .find(|it| it.contains("startuptaints"));
    let role = role.and_then(|it| it.split("```").next());
    bed.cluster
        .apply(role.unwrap_or("the manual has no such role"))
        .await?;
    bed.until_taints(node, &[]).await
}

#[tokio::test]
async fn the_kubelet_gets_a_new_pod_only_after_the_removal_of_a_no_execute_taint() -> Result<()> {
    let (node, driver) = ("ordered", "order.example.com");
    let bed = Bed::with_node(node, json!({})).await?;
    let _driver = bed.run_driver(node, driver, "0")?;
    let listed = json!([{"name": driver, "nodeID": "testbed"}]);
    bed.list_drivers(node, node, listed).await?;
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": node, "namespace": "default"},
        "spec": {
            "nodeName": node, "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "image": "none"}],
        },
    });
    // The test is the kubelet from here on, and its watch of the Node never catches up.
    bed.cluster.kill(node, Process::Kubelet).await?;
    let tainted = Instant::now();
    bed.kubectl(&format!(
        "taint node {node} {driver}/agent-not-ready:NoExecute"
    ))
    .await?;
    let events = format!("kubectl get events --field-selector involvedObject.name={node}");
    bed.until_output(CLOUD, &events, "StartupTaintRemoved")
        .await?;
    bed.cluster.apply(&pod.to_string()).await?;

    let kubeconfig = bed.cluster.hub_state_dir(node).join("kubelet.kubeconfig");
    let watch = format!(
        "kubectl --kubeconfig {} get --raw '/api/v1/pods?watch=1&timeoutSeconds=1&fieldSelector=spec.nodeName={node}'",
        kubeconfig.display()
    );
    bed.until_output(node, &watch, "ADDED").await?;
    assert!(
        tainted.elapsed() >= Duration::from_secs(10),
        "the pod did not wait"
    );
    Ok(())
}
