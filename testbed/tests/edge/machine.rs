//! A real node on which a real systemd runs containerd and the kubelet.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use holdfast_testbed::{Cluster, Kubelet, NodeSpec, Process};
use tokio::process::{Child, Command};

use crate::{Shell, repository};

pub const NODE: &str = "machine";
const ENTER: &str = r#"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${PATH%%:*}
    exec nsenter --target "$(cat /run/machine/pid)" --mount --pid --cgroup sh "$@""#;

pub struct Machine {
    cluster: &'static Cluster,
    systemd: Child,
}

impl Machine {
    /// A node that has joined, and has never had a hub.
    pub async fn join(cluster: &'static Cluster) -> Result<Self> {
        let spec = NodeSpec {
            kubelet: Kubelet::Real,
            hub: false,
            ..NodeSpec::new(NODE, "shop")
        };
        // Only Debian 12 needs the newer one, and Ubuntu has no mirror to get it from.
        let version = Command::new("containerd").arg("--version").output().await?;
        if String::from_utf8_lossy(&version.stdout).contains(" 1.6.") {
            cluster.use_recent_containerd().await?;
        }
        cluster.add_nodes(&[spec]).await?;
        // A power cut ends the containers too, which a new containerd would not know.
        cluster.reboot(NODE).await?;
        for process in [Process::Kubelet, Process::Containerd] {
            cluster.kill(NODE, process).await?;
        }
        Self::boot(cluster).await
    }

    pub async fn reboot(mut self) -> Result<Self> {
        let node = (self.cluster, NODE);
        let pid = node
            .run("cat /run/machine/pid; rm /run/machine/pid")
            .await?;
        self.systemd.kill().await?;
        node.until(
            &format!("test -e /proc/{} || echo gone", pid.trim()),
            "gone",
        )
        .await?;
        Self::boot(self.cluster).await
    }

    async fn boot(cluster: &'static Cluster) -> Result<Self> {
        let log = File::create(cluster.dir().join("logs/machine.boot.log"))?;
        let systemd = (cluster.command(NODE, "sh"))
            .arg(repository().join("testbed/tests/edge/boot.sh"))
            .arg(cluster.dir())
            .arg(cluster.kubelet_kubeconfig(NODE))
            .arg(cluster.host(NODE).await?.lan_address.to_string())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let machine = Self { cluster, systemd };
        machine
            .until("systemctl show --property SubState kubelet", "=running")
            .await?;
        Ok(machine)
    }
}

impl Shell for Machine {
    fn sh(&self) -> Command {
        let mut command = self.cluster.command(NODE, "sh");
        command.args(["-ec", ENTER, "sh"]);
        command
    }
}

/// Packages the programs under test into `folder`.
pub async fn package(folder: &Path) -> Result<()> {
    let programs = Path::new(env!("CARGO_BIN_EXE_holdfast-testbed")).with_file_name("");
    let output = Command::new(repository().join("scripts/package-hub.sh"))
        .args([&programs, folder])
        .env("DPKG_DEB_COMPRESSOR_TYPE", "none")
        .output()
        .await?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
