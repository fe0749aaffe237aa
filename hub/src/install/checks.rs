//! What must hold before the node is changed.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;

use super::error::Error;
use super::plan::{Plan, is_same_file};
use crate::config::kubeconfig::Kubeconfig;
use crate::config::{Listen, Server};
use crate::node_credential::NodeCredential;
use crate::small_file;
use crate::systemd::systemctl::{HUB, property};
use crate::uplink::Upstream;

const UNIT_FOLDER: &str = "/etc/systemd/system";
const CNI_CONFIGURATIONS: &str = "/etc/cni/net.d";
const API_TIMEOUT: Duration = Duration::from_secs(15);

/// Makes sure that this process may change the node, and is the only one to, until the file closes.
pub(super) fn take_turn() -> Result<File, Error> {
    require(
        nix::unistd::geteuid().is_root(),
        "this needs root; run it with sudo",
    )?;
    require(
        sd_notify::booted().unwrap_or(false),
        "systemd does not run this machine; see \"Other layouts\" in install-edge.md",
    )?;
    let folder = File::open(UNIT_FOLDER).map_err(Error::file(Path::new(UNIT_FOLDER)))?;
    require(
        folder.try_lock().is_ok(),
        "another install or uninstall is running; wait for it to end",
    )?;
    Ok(folder)
}

pub(super) async fn before_install(plan: &Plan) -> Result<(), Error> {
    require(
        property(HUB, "LoadState")? == "loaded",
        format!(
            "systemd cannot load {HUB}; install the .deb or unpack the tarball, and unmask the unit"
        ),
    )?;
    let config = &plan.config;
    let kubeconfig = Kubeconfig::load(&config.kubeconfig)?;
    let rotated = &plan.rotated_certificate;
    // The hub knows the kubelet by the kubeconfig's certificate, and would lose it at a rotation.
    require(
        !rotated.exists() || is_same_file(rotated, &kubeconfig.certificate.path),
        format!(
            "the kubelet rotates {}, which {} does not name; set client-certificate and client-key to it",
            rotated.display(),
            config.kubeconfig.display()
        ),
    )?;
    if property(HUB, "ActiveState")? != "active" {
        ports_are_free(&config.listen)?;
    }
    let name = config.node_name.as_deref();
    let failure = read_own_node(&config.kubeconfig, name, config.servers.clone()).await?;
    failure.map_or(Ok(()), |cause| {
        Err(Error::Unfit(format!(
            "cannot read this Node from the API server ({cause}); install while the node is connected"
        )))
    })
}

pub(super) async fn before_uninstall(kubeconfig: &Path) -> Result<(), Error> {
    let networks = fs::read_dir(CNI_CONFIGURATIONS).into_iter().flatten();
    for network in networks.flatten().map(|entry| entry.path()) {
        require(
            !small_file::read_lossy(&network).is_ok_and(|text| text.contains("\"holdfast-ipam\"")),
            format!(
                "{} takes pods' addresses from the hub; drain the node and change that file, or use --force",
                network.display()
            ),
        )?;
    }
    let failure = read_own_node(kubeconfig, None, Vec::new()).await?;
    failure.map_or(Ok(()), |cause| {
        Err(Error::Unfit(format!(
            "without the hub the kubelet would have no API server ({cause}); wait for the uplink, or use --force"
        )))
    })
}

fn ports_are_free(listen: &Listen) -> Result<(), Error> {
    for (key, address) in [
        ("kubelet", Some(listen.kubelet)),
        ("pods", listen.pods),
        ("admin", Some(listen.admin)),
        ("peers", Some(listen.peers)),
        ("plainHttp", listen.plain_http),
    ] {
        let Some(address) = address else { continue };
        require(
            !TcpListener::bind(address).is_err_and(|cause| cause.kind() == ErrorKind::AddrInUse),
            format!("another program listens on {address}; stop it, or change listen.{key}"),
        )?;
    }
    Ok(())
}

/// Goes the way that the hub will. The inner value says why that failed.
async fn read_own_node(
    path: &Path,
    name: Option<&str>,
    servers: Vec<Server>,
) -> Result<Option<String>, Error> {
    let kubeconfig = Kubeconfig::load(path)?;
    let credential = Arc::new(NodeCredential::new(path, &kubeconfig, name)?);
    let upstream = match Upstream::start(&kubeconfig, servers, credential.clone()) {
        Ok(upstream) => upstream,
        Err(cause) => return Ok(Some(cause.to_string())),
    };
    let nodes = Api::<Node>::all(upstream.node_client());
    let answer = tokio::time::timeout(API_TIMEOUT, nodes.get(credential.node_name())).await;
    Ok(match answer {
        Ok(Ok(_)) => None,
        Ok(Err(kube::Error::Api(refusal))) => Some(refusal.message),
        Ok(Err(cause)) => Some(upstream.server().err().unwrap_or(cause.to_string())),
        Err(_) => Some("no answer".into()),
    })
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), Error> {
    holds
        .then_some(())
        .ok_or_else(|| Error::Unfit(otherwise.into()))
}
