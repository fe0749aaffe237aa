//! A real node runs real pods, comes back from a power cut, and leaves the machine as it was.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_testbed::{CLOUD, Cluster, Kubelet, NodeSpec, Options, wait};

const WAIT_TIMEOUT: Duration = Duration::from_secs(180);

const WORKLOAD: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeName: real-1
  containers:
    - name: server
      image: holdfast.local/busybox:1
      command: [sh, -c, "echo served >/tmp/index.html; httpd -f -h /tmp"]
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec: {selector: {app: server}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: real-2
  containers: [{name: client, image: "holdfast.local/busybox:1"}]
"#;

async fn output(cluster: &Cluster, host: &str, script: &str) -> Result<String> {
    wait::until(
        &format!("`{script}` to work on {host}"),
        WAIT_TIMEOUT,
        || async {
            let output = cluster
                .command(host, "sh")
                .args(["-ec", script])
                .output()
                .await?;
            ensure!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(Some(String::from_utf8(output.stdout)?))
        },
    )
    .await
}

fn kernel_settings() -> Result<Vec<String>> {
    let read = |name| Ok(fs::read_to_string(format!("/proc/sys/{name}"))?);
    [
        "vm/overcommit_memory",
        "kernel/panic",
        "kernel/panic_on_oops",
    ]
    .into_iter()
    .map(read)
    .collect()
}

fn cgroups(cluster: &Cluster, node: &str) -> Result<Vec<PathBuf>> {
    let record = fs::read(cluster.dir().join(format!("supervisor/{node}.cgroups")))?;
    let cgroups: Vec<PathBuf> = serde_json::from_slice(&record)?;
    ensure!(!cgroups.is_empty() && cgroups.iter().all(|cgroup| cgroup.is_dir()));
    Ok(cgroups)
}

#[tokio::test]
async fn pods_talk_across_nodes_before_and_after_a_power_cut() -> Result<()> {
    let settings = kernel_settings()?;
    let cluster = Cluster::start(Options {
        controllers: 0,
        ..Options::default()
    })
    .await?;
    let real = |name| NodeSpec {
        pool: None,
        kubelet: Kubelet::Real,
        hub: false,
        ..NodeSpec::new(name, "real")
    };
    cluster.add_nodes(&[real("real-1"), real("real-2")]).await?;
    cluster.apply(WORKLOAD).await?;
    let fetch = "timeout 5 wget -qO- http://server.default.svc.cluster.local";
    assert_eq!(
        output(&cluster, CLOUD, &format!("kubectl exec client -- {fetch}")).await?,
        "served\n"
    );

    let first_boot = cgroups(&cluster, "real-2")?;
    let boot_id = output(&cluster, "real-2", "cat /proc/sys/kernel/random/boot_id").await?;
    output(&cluster, "real-2", "nft add table ip witness").await?;
    cluster.reboot("real-2").await?;
    assert!(!first_boot.iter().any(|cgroup| cgroup.exists()));
    assert_eq!(
        output(&cluster, "real-2", &format!("in-container client {fetch}")).await?,
        "served\n"
    );
    assert!(
        !output(&cluster, "real-2", "nft list tables")
            .await?
            .contains("witness")
    );
    assert_ne!(
        output(&cluster, "real-2", "cat /proc/sys/kernel/random/boot_id").await?,
        boot_id
    );

    let last_boot = [cgroups(&cluster, "real-1")?, cgroups(&cluster, "real-2")?].concat();
    assert!(!fs::read_to_string("/proc/self/mountinfo")?.contains(cluster.dir().to_str().unwrap()));
    cluster.stop().await?;
    assert!(!last_boot.iter().any(|cgroup| cgroup.exists()));
    assert_eq!(kernel_settings()?, settings);
    Ok(())
}
