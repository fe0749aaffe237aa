//! What must hold before the node is changed.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;

use super::connection::Connection;
use super::error::Error;
use super::plan::{Plan, is_same_file};
use crate::config::Listen;
use crate::config::kubeconfig::Login;
use crate::small_file;
use crate::systemd::systemctl::{HUB, property};

const UNIT_FOLDER: &str = "/etc/systemd/system";
const CNI_CONFIGURATIONS: &str = "/etc/cni/net.d";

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

pub(super) async fn before_install(plan: &Plan, way: &Connection) -> Result<(), Error> {
    require(
        property(HUB, "LoadState")? == "loaded",
        format!(
            "systemd cannot load {HUB}; install the .deb or unpack the tarball, and unmask the unit"
        ),
    )?;
    let config = &plan.config;
    let rotated = &plan.rotated_certificate;
    let is_named = matches!(&way.kubeconfig.login, Login::Certificate { certificate, .. } if is_same_file(rotated, &certificate.path));
    // The hub knows the kubelet by the kubeconfig's certificate, and would lose it at a rotation.
    require(
        !rotated.exists() || is_named,
        format!(
            "the kubelet rotates {}, which {} does not name; set client-certificate and client-key to it",
            rotated.display(),
            config.kubeconfig.display()
        ),
    )?;
    if property(HUB, "ActiveState")? != "active" {
        ports_are_free(&config.listen)?;
    }
    way.read_own_node().await.map_err(|cause| {
        let remedy = match way.credential.kubelets_certificate_expires() {
            Some(_) => "install while the node is connected".into(),
            None => format!(
                "install while the node is connected, and set nodeName if it is not {:?}",
                way.credential.node_name()
            ),
        };
        Error::Unfit(format!(
            "cannot read this Node from the API server ({cause}); {remedy}"
        ))
    })
}

pub(super) async fn before_uninstall(way: &Connection) -> Result<(), Error> {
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
    way.read_own_node().await.map_err(|cause| {
        Error::Unfit(format!(
            "without the hub the kubelet would have no API server ({cause}); wait for the uplink, or use --force"
        ))
    })?;
    require(
        !way.credential.has_stand_in(),
        "the kubelet has a certificate that only the hub accepts; wait a minute until it has renewed it, or use --force",
    )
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

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), Error> {
    holds
        .then_some(())
        .ok_or_else(|| Error::Unfit(otherwise.into()))
}
