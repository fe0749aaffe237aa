//! What it takes to install the Helm chart on a testbed.

use std::path::PathBuf;

use anyhow::Result;

use super::real_nodes::snapshotter;
use super::{Cluster, Kubelet, NodeSpec, blocking};
use crate::tools::output_of;
use crate::{CLOUD, folder, images, tools};

const CENTRAL_NODE: &str = "cloud-1";
/// The chart's default.
const IMAGE: &str = concat!("holdfast.local/holdfast-ctrl:", env!("CARGO_PKG_VERSION"));

/// Finds Helm as Kubernetes' programs are found, and installs it if need be.
pub fn helm() -> Result<PathBuf> {
    tools::kubernetes("helm")
}

impl Cluster {
    /// Joins `edges` with no hub and no pool, and the node `cloud-1` for the controller's pods. Helm
    /// is then on the hosts' `PATH`, and the chart lies beside the hub's packages.
    pub async fn add_nodes_without_holdfast(&self, edges: &[NodeSpec]) -> Result<()> {
        let central = NodeSpec {
            kubelet: Kubelet::Real,
            ..NodeSpec::new(CENTRAL_NODE, "centre")
        };
        let plain = |spec: &NodeSpec| NodeSpec {
            pool: None,
            hub: false,
            ..spec.clone()
        };
        self.add_nodes(&Vec::from_iter(
            [&central].into_iter().chain(edges).map(plain),
        ))
        .await?;
        self.host_controller(CENTRAL_NODE, IMAGE).await?;
        self.link_tool("helm").await?;
        let package = r#"cd "$RELEASE"; helm package source/deploy/helm/holdfast"#;
        self.run_script(CLOUD, package).await
    }

    /// Lets a real node run the controller's pods. It gets an image of this build's `holdfast-ctrl`
    /// under `tag`, and the cloud gets a route to its pods.
    pub async fn host_controller(&self, node: &str, tag: &str) -> Result<()> {
        let (disk, host) = (self.disk(node).0, self.host(node).await?);
        let archive = disk.join("holdfast-ctrl.tar");
        let mut import = self.command(node, "ctr").into_std();
        import
            .args(["--namespace", "k8s.io", "images", "import"])
            .args(["--snapshotter", snapshotter(&disk)?])
            .arg(&archive);
        let mut route = self.command(CLOUD, "ip").into_std();
        route
            .args(["route", "replace", &host.pod_cidr.to_string()])
            .args(["via", &host.uplink_address.to_string()]);
        let tag = tag.to_owned();
        blocking(move || {
            let program = tools::holdfast("holdfast-ctrl")?;
            let image = images::build_bare("holdfast-ctrl", &program, &tag)?;
            folder::write(&archive, image)?;
            output_of(&mut import)?;
            output_of(&mut route).map(drop)
        })
        .await
    }
}
