//! What `kubeadm init` leaves in a cluster, made by its own phases.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::control_plane::ADMIN;
use super::machines::quoted;
use super::node_processes::patched;
use super::real_nodes::{CONTAINERD_SOCKET, visitor_settings};
use super::{Cluster, blocking};
use crate::addresses::{API_ADDRESSES, POD_RANGE, SERVICE_RANGE};
use crate::pki::user_in_file;
use crate::tools::{self, COREDNS_VERSION, output_of};
use crate::{CLOUD, folder, images};

/// It opens nothing but a testbed, which nobody else can reach.
pub(super) const BOOTSTRAP_TOKEN: &str = "holdfa.testbedbootstrap";

/// What `kubeadm upgrade apply` does to the add-ons. CoreDNS 1.8 lacks one of the Corefile's options.
const APPLY_ADD_ONS: &str = r#"#!/bin/sh
set -eu
kubeadm init phase addon all --config "$0.yaml" --kubeconfig "$KUBECONFIG"
kubectl --namespace kube-system get configmap coredns --output yaml | grep -v ' disable ' | kubectl replace --filename -
"#;

impl Cluster {
    pub(super) async fn initialize_with_kubeadm(&self) -> Result<()> {
        let cluster = self.clone();
        blocking(move || cluster.prepare_kubeadm()).await?;
        let config = quoted(&self.0.folder.bin().join("kubeadm-add-ons.yaml"))?;
        // kubeadm tells joining nodes the address that its own kubeconfig has.
        let kubeconfig = quoted(&self.pki_file("kubeadm.kubeconfig"))?;
        let script = format!(
            "for phase in 'upload-config all' bootstrap-token; do
                kubeadm init phase $phase --config {config} --kubeconfig {kubeconfig}
            done
            kubeadm-add-ons"
        );
        self.run_script(CLOUD, &script).await
    }

    fn prepare_kubeadm(&self) -> Result<()> {
        self.program(tools::OLDEST_KUBECTL, tools::kubernetes)?;
        let kubeadm = self.program("kubeadm", tools::kubernetes)?;
        let version = output_of(Command::new(kubeadm).args(["version", "--output", "short"]))?;
        let (version, bin) = (version.trim(), self.0.folder.bin());
        let add_ons = images::build_add_ons(
            (&tools::kubernetes("kube-proxy")?, version),
            (
                &tools::kubernetes("coredns")?,
                &format!("v{COREDNS_VERSION}"),
            ),
        )?;
        folder::write(&self.add_on_archive(), add_ons)?;
        let kubelet =
            json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        let documents = [
            json!({
                "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration",
                "localAPIEndpoint": {"advertiseAddress": API_ADDRESSES[0].ip()},
                "nodeRegistration": {"criSocket": format!("unix://{CONTAINERD_SOCKET}")},
                "bootstrapTokens": [{"token": BOOTSTRAP_TOKEN, "ttl": "0s"}],
            }),
            json!({
                "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration",
                "kubernetesVersion": version,
                "controlPlaneEndpoint": API_ADDRESSES[0],
                "imageRepository": "holdfast.local",
                "dns": {"imageTag": format!("v{COREDNS_VERSION}")},
                "networking": {"serviceSubnet": SERVICE_RANGE, "podSubnet": POD_RANGE},
            }),
            patched(kubelet, &visitor_settings(self.timings())),
            // The size of the table of connections is the whole machine's.
            json!({
                "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
                "conntrack": {"maxPerCore": 0},
            }),
        ];
        let documents = documents.map(|document| format!("---\n{document}\n"));
        folder::write(&bin.join("kubeadm-add-ons.yaml"), documents.concat())?;
        folder::write_program(&bin.join("kubeadm-add-ons"), APPLY_ADD_ONS)?;
        let admin = user_in_file(&self.pki_file(&format!("{ADMIN}.pem")));
        let kubeconfig = self.0.authority.kubeconfig(API_ADDRESSES[0], admin);
        folder::write(&self.pki_file("kubeadm.kubeconfig"), kubeconfig.to_string())?;
        self.package_hub()
    }

    pub(super) fn add_on_archive(&self) -> std::path::PathBuf {
        self.0.folder.supervisor().join("add-ons.tar")
    }
}
