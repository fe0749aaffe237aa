//! CSI startup taints and pod addresses, from a hub that has only what its systemd unit leaves it.

use anyhow::Result;
use holdfast_testbed::{CLOUD, Cluster};

use crate::Shell;
use crate::machine::{Machine, NODE};

const DRIVER: &str = "disk.example.com";
const TAINTS: &str = "kubectl get node machine -o 'jsonpath=taints: [{.spec.taints[*].key}]'";
const NETWORK: &str =
    r#"{"cniVersion": "1.0.0", "name": "lan", "ipam": {"type": "holdfast-ipam"}}"#;

pub async fn a_driver_clears_its_taint(cluster: &Cluster, machine: &Machine) -> Result<()> {
    let cloud = (cluster, CLOUD);
    let kind = "apiVersion: storage.k8s.io/v1, kind: CSIDriver";
    (cluster.apply(&format!(
        "{{{kind}, metadata: {{name: {DRIVER}}}, spec: {{}}}}"
    )))
    .await?;
    let taint = format!("kubectl taint node {NODE} {DRIVER}/agent-not-ready:NoSchedule");
    cloud.run(&taint).await?;
    (machine.until("holdfast-hub status", "CSIDriversReady closed")).await?;
    let mut driver = cluster.command(NODE, "holdfast-testbed");
    let _running = driver.args(["csi-plugin", "--driver", DRIVER]).spawn()?;
    cloud.until(TAINTS, "taints: []").await.map(drop)
}

pub async fn the_plugin_gets_addresses(cluster: &Cluster, machine: &Machine) -> Result<()> {
    let set_ipam = |ipam: &str| {
        format!(r#"kubectl patch nodepool shop --type merge -p '{{"spec": {{"ipam": {ipam}}}}}'"#)
    };
    let cni = |verb: &str| {
        format!(
            "echo '{NETWORK}' | CNI_COMMAND={verb} CNI_CONTAINERID=sandbox CNI_IFNAME=eth0 CNI_NETNS=/run /opt/cni/bin/holdfast-ipam"
        )
    };
    let cloud = (cluster, CLOUD);
    (cloud.run(&set_ipam(r#"{"ranges": ["10.230.0.0/24"]}"#))).await?;
    let given = machine.until(&cni("ADD"), "10.230.0.").await?;
    machine.run("systemctl restart holdfast-hub").await?;
    assert_eq!(machine.until(&cni("ADD"), "10.230.0.").await?, given);

    let file = "/etc/cni/net.d/20-lan.conf";
    let guarded = format!(
        "made=$(mkdir -pv /etc/cni/net.d | cut -d\\' -f2 | tac); trap 'rm {file}; echo $made | xargs -r rmdir' EXIT
        echo '{NETWORK}' >{file}
        holdfast-hub uninstall"
    );
    (machine.refused(&guarded, "takes pods' addresses from the hub")).await?;
    machine.run(&cni("DEL")).await?;
    cloud.run(&set_ipam("null")).await.map(drop)
}
