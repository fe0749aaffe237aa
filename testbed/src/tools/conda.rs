//! Installing from conda-forge.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{
    COREDNS_VERSION, HELM_VERSION, KUBERNETES_VERSION, OLDEST_KUBECTL_VERSION, Package, step,
};

pub(super) fn install(package: Package, into: &Path) -> Result<()> {
    let (name, manager) = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| Some((name, which::which(name).ok()?)))
        .context("there is no micromamba, mamba or conda")?;
    let pins = match package {
        Package::Kubernetes => ["server", "node", "client"]
            .map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"))
            .to_vec(),
        Package::Containerd | Package::Registry => anyhow::bail!("conda-forge does not have it"),
        Package::Etcd => vec!["etcd=3.4.16".to_owned()],
        Package::CoreDns => vec![format!("coredns={COREDNS_VERSION}")],
        Package::Helm => vec![format!("kubernetes-helm={HELM_VERSION}")],
        Package::OldestKubectl => vec![format!("kubernetes-client={OLDEST_KUBECTL_VERSION}")],
    };
    step(
        &format!("Installing {} with {name}", pins.join(", ")),
        Command::new(manager)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(into)
            .args(pins),
    )?;
    Ok(())
}
