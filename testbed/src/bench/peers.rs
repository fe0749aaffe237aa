//! The hub and what it is compared with, all on the same node and with the node's certificate.

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use super::meter::Meter;
use super::site::{NODE, Site};
use super::wire::Endpoint;
use super::{Args, SETTLE_TIMEOUT};
use crate::addresses::loopback;
use crate::{API_ADDRESSES, folder, tools, wait};

pub(super) const DIRECT: &str = "direct";
pub(super) const HUB: &str = "hub";
pub(super) const NGINX: &str = "nginx";
pub(super) const KUBECTL_PROXY: &str = "kubectl_proxy";
const NGINX_CONFIG: &str = include_str!("../../assets/nginx.conf");
const NGINX_ADDRESS: SocketAddr = loopback(8002);
const KUBECTL_ADDRESS: SocketAddr = loopback(8001);

pub(super) struct Peer {
    pub(super) name: &'static str,
    pub(super) endpoint: Endpoint,
    /// `None` for the direct connection.
    pub(super) meter: Option<Meter>,
    _process: Option<Child>,
}

/// Fails before anything is set up if a peer cannot be had.
pub(super) fn check(args: &Args) -> Result<()> {
    tools::system("nginx", "nginx-light")?;
    args.other_pid.map(Meter::of).transpose().map(drop)
}

pub(super) async fn start(site: &Site, args: &Args) -> Result<Vec<Peer>> {
    let cluster = &site.cluster;
    let running = |name, endpoint, meter| Peer {
        name,
        endpoint,
        meter,
        _process: None,
    };
    let hub = || Meter::hub(cluster, NODE);
    let mut peers = vec![
        running(DIRECT, site.direct()?, None),
        running(HUB, site.hub_plain(), Some(hub().await?)),
        running("hub_tls", site.hub_tls()?, Some(hub().await?)),
        nginx(site).await?,
        kubectl_proxy(site).await?,
    ];
    if let Some((address, pid)) = args.other.zip(args.other_pid) {
        let endpoint = Endpoint::plain(cluster, &args.other_host, address);
        let hint = "start the other proxy with `holdfast-testbed exec`, or set --other-host";
        endpoint.connect().await.context(hint)?;
        peers.push(running("other", endpoint, Some(Meter::of(pid)?)));
    }
    Ok(peers)
}

async fn nginx(site: &Site) -> Result<Peer> {
    let disk = site.cluster.disk_path(NODE);
    folder::write(&disk.join("ca.pem"), site.cluster.ca_pem())?;
    let config = NGINX_CONFIG
        .replace("LISTEN", &NGINX_ADDRESS.to_string())
        .replace("API_SERVER", &API_ADDRESSES[0].to_string());
    folder::write(&disk.join("nginx.conf"), config)?;
    let mut command = (site.cluster).command(NODE, tools::system("nginx", "nginx-light")?);
    command.args(["-e", "stderr", "-c"]);
    command.arg(disk.join("nginx.conf"));
    launch(site, NGINX, "nginx", command, NGINX_ADDRESS).await
}

async fn kubectl_proxy(site: &Site) -> Result<Peer> {
    let mut command = site.cluster.command(NODE, "kubectl");
    let port = KUBECTL_ADDRESS.port().to_string();
    command.args(["proxy", "--port", &port, "--kubeconfig"]);
    command.arg(site.cluster.kubelet_kubeconfig(NODE));
    launch(site, KUBECTL_PROXY, "kubectl", command, KUBECTL_ADDRESS).await
}

async fn launch(
    site: &Site,
    name: &'static str,
    program: &str,
    mut command: Command,
    address: SocketAddr,
) -> Result<Peer> {
    let log = site.cluster.disk_path(NODE).join(format!("{name}.log"));
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let process = command.stderr(folder::append(&log)?).spawn()?;
    let endpoint = Endpoint::plain(&site.cluster, NODE, address);
    let listening = || async { endpoint.connect().await.map(Some) };
    wait::until(&format!("{program} to listen"), SETTLE_TIMEOUT, listening)
        .await
        .with_context(|| folder::last_line(&log))?;
    Ok(Peer {
        name,
        endpoint,
        meter: Some(Meter::on_node(&site.cluster, NODE, program).await?),
        _process: Some(process),
    })
}
