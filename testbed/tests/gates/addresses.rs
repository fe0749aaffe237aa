//! Grants between real hubs and controllers.

use holdfast_proto::names::{IP_NOT_READY_TAINT, WARM_IP_READY};
use holdfast_testbed::Process;

use super::*;

impl Bed {
    async fn create_pod(&self, node: &str, name: &str) -> Result<()> {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "nodeName": node, "tolerations": [{"operator": "Exists"}],
                "containers": [{"name": "main", "image": "none"}],
            },
        })
        .to_string();
        let create = || async { self.cluster.apply(&pod).await.map(Some) };
        wait::until("the default ServiceAccount", WAIT_TIMEOUT, create).await
    }
}

#[tokio::test]
async fn a_short_range_goes_to_the_pods_that_need_it_and_is_reported() -> Result<()> {
    let ipam = json!({"ranges": ["10.230.0.0/29"], "warmIPTarget": 2, "minimumIPTarget": 0, "coolDown": "1s"});
    let (bed, busy, idle) = (Bed::site("short", 2, ipam).await?, "short-1", "short-2");
    bed.until_counts(idle, [0, 2, 0]).await?;
    bed.kubectl(&format!(
        "taint node {busy} {IP_NOT_READY_TAINT}:NoSchedule"
    ))
    .await?;
    bed.until_taints(busy, &[]).await?;

    let mut given = std::collections::BTreeSet::new();
    for name in ["a", "b", "c", "d", "e"] {
        given.insert(bed.add(busy, name, name).await?);
    }
    assert_eq!(
        bed.until_counts(busy, [5, 0, 0]).await?,
        Vec::from_iter(given)
    );
    bed.until_taints(idle, &[IP_NOT_READY_TAINT]).await?;
    let exhausted = "False AddressesExhausted The node has no IPv4 address";
    bed.until_condition(busy, WARM_IP_READY, exhausted).await?;
    let numbers = "5 used, 0 warm, 0 cooling, 2 requested";
    bed.until_condition(busy, WARM_IP_READY, numbers).await?;
    let totals = "kubectl get nodepool short -o jsonpath={.status.ipam}";
    let expected = r#"{"cooling":0,"requested":4,"used":5,"warm":0}"#;
    bed.until_output(CLOUD, totals, expected).await?;
    let metrics = "busybox wget -qO- http://127.0.0.1:10267/metrics";
    let used = r#"holdfast_hub_addresses{family="ipv4",state="used"} 5"#;
    bed.until_output(busy, metrics, used).await?;

    // Two sandboxes end, one of them with no DEL. The API server knows neither pod.
    bed.call(busy, "DEL", "a", "a").await?;
    bed.shell(busy, "rm /run/sandbox-b").await?;
    bed.until_counts(busy, [3, 1, 0]).await?;
    bed.until_taints(idle, &[]).await?;
    bed.until_taints(busy, &[]).await?;

    // With the settings gone, all goes but what pods have.
    bed.configure("short", Value::Null).await?;
    bed.until_counts(busy, [3, 0, 0]).await?;
    bed.until_condition(idle, WARM_IP_READY, "absent").await?;
    let gone = || async { Ok(bed.records().get_opt(idle).await?.is_none().then_some(())) };
    wait::until("the idle node's record to go", WAIT_TIMEOUT, gone).await
}

#[tokio::test]
async fn a_dead_node_keeps_its_addresses_until_it_is_deleted() -> Result<()> {
    let ipam = json!({"ranges": ["10.231.0.0/29"], "warmIPTarget": 2, "minimumIPTarget": 0});
    let (bed, dead, alive) = (Bed::site("dying", 2, ipam).await?, "dying-1", "dying-2");
    let held = bed.until_counts(dead, [0, 2, 0]).await?;
    bed.cluster.power_off(dead).await?;
    bed.configure("dying", json!({"warmIPTarget": 5})).await?;
    bed.until_counts(alive, [0, 3, 0]).await?;
    assert_eq!(bed.records().get(dead).await?.spec.granted, held);
    bed.cluster.remove_node(dead).await?;
    bed.until_counts(alive, [0, 5, 0]).await.map(drop)
}

#[tokio::test]
async fn a_pod_keeps_its_address_when_the_hub_loses_its_disk() -> Result<()> {
    let ipam = json!({"ranges": ["10.232.0.0/24"], "warmIPTarget": 2, "minimumIPTarget": 0});
    let (bed, node) = (Bed::site("wiped", 1, ipam).await?, "wiped-1");
    bed.until_counts(node, [0, 2, 0]).await?;
    bed.create_pod(node, "keeper").await?;
    let unreported = bed.add(node, "unreported", "unreported").await?;
    let address = bed.add(node, "keeper-1", "keeper").await?;
    let before = bed.until_counts(node, [2, 2, 0]).await?;

    bed.cluster.wipe_hub(node).await?;
    assert_eq!(bed.add(node, "unreported", "unreported").await?, unreported);

    // With both copies lost, the pods' status is all there is to go by.
    bed.until_output(CLOUD, "kubectl get pod keeper", "Running")
        .await?;
    let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}});
    bed.kubectl(&format!(
        "patch pod keeper --subresource status --type merge -p '{status}'"
    ))
    .await?;
    bed.cluster.kill(node, Process::Hub).await?;
    bed.shell(node, "rm -r /run/holdfast").await?;
    bed.cluster.wipe_hub(node).await?;
    bed.cluster.start_process(node, Process::Hub).await?;
    assert_eq!(bed.add(node, "keeper-2", "keeper").await?, address);
    assert!(!before.contains(&bed.add(node, "new", "new").await?));
    Ok(())
}

#[tokio::test]
async fn uninstall_removes_the_exhaustion_taint_but_no_startup_taint() -> Result<()> {
    let options = Options {
        controllers: 0,
        ..Options::default()
    };
    let cluster = Cluster::start(options).await?;
    let bed = Bed {
        client: cluster.client().await?,
        cluster,
    };
    for (name, value) in [("full", "exhausted"), ("new", "")] {
        let taint = json!({"key": IP_NOT_READY_TAINT, "value": value, "effect": "NoSchedule"});
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": [taint]},
        });
        bed.cluster.apply(&node.to_string()).await?;
    }
    let uninstall = format!("{} uninstall", program("holdfast-ctrl").display());
    bed.shell(CLOUD, &uninstall).await?;
    let gate = IP_NOT_READY_TAINT.to_owned();
    assert!(!bed.taints("full").await?.contains(&gate));
    assert!(bed.taints("new").await?.contains(&gate));
    bed.cluster.stop().await
}
