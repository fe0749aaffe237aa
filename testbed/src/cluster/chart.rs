//! What it takes to install the Helm chart on a testbed.

use std::path::PathBuf;

use anyhow::Result;

use super::real_nodes::snapshotter;
use super::{Cluster, blocking};
use crate::tools::output_of;
use crate::{CLOUD, folder, images, tools};

/// Finds Helm as Kubernetes' programs are found, and installs it if need be.
pub fn helm() -> Result<PathBuf> {
    tools::kubernetes("helm")
}

impl Cluster {
    /// Lets a real node run the controller's pods. It gets an image of this build's `holdfast-ctrl`
    /// under `tag`, and the cloud gets a route to its pods. No kube-proxy runs on `cloud`, so the
    /// API server needs `--enable-aggregator-routing` to call the webhook.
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
