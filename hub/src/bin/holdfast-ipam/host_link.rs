//! A link between a pod and its own host, which macvlan and ipvlan keep apart.
//!
//! Over it the pod reaches the hub, the kubelet's probes reach the pod, and so do the `hostRoutes`.

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::process::{Command, Stdio};

use holdfast_core::ipam::{Attachment, IpConfig};
use holdfast_proto::names::PODS_ADDRESS_V6;
use nix::sched::{CloneFlags, setns};

use crate::call::Network;

const IN_POD: &str = "holdfast0";
/// Each link is a network of its own, and fixed addresses spare it all discovery.
const HOST_MAC: &str = "ee:ee:ee:ee:ee:01";
const POD_MAC: &str = "ee:ee:ee:ee:ee:02";

/// A further interface of a pod needs none.
pub fn is_needed(network: &Network, attachment: &Attachment) -> bool {
    ["macvlan", "ipvlan"].contains(&network.plugin.as_str()) && attachment.interface == "eth0"
}

/// Leaves this process in the pod's network.
pub fn add(
    network: &Network,
    attachment: &Attachment,
    netns: &str,
    ip_configs: &[IpConfig],
) -> io::Result<()> {
    let (name, pod) = (name_of(attachment), File::open(netns)?);
    remove(attachment);
    // `ip` reads its script by words, so it gets the namespace by a path that has no blank.
    let netns = format!(
        "/proc/{}/fd/{}",
        std::process::id(),
        std::os::fd::AsRawFd::as_raw_fd(&pod)
    );
    let mut on_host = format!(
        "link add {name} address {HOST_MAC} up type veth peer name {IN_POD} address {POD_MAC} netns {netns}\n"
    );
    let mut in_pod = format!("link set {IN_POD} up\n");
    for IpConfig { address, .. } in ip_configs {
        let (hub, flags) = match address {
            IpAddr::V4(_) => (IpAddr::from(network.ipam.hub_address), ""),
            IpAddr::V6(_) => (
                PODS_ADDRESS_V6.into(),
                "nodad noprefixroute preferred_lft 0",
            ),
        };
        // The host sends from the hub's address, so that the pod's answers come back this way.
        on_host += &format!(
            "address add {hub} dev {name} {flags}\n\
             neighbour replace {address} lladdr {POD_MAC} dev {name} nud permanent\n\
             route replace {address} dev {name} src {hub}\n"
        );
        in_pod += &format!(
            "neighbour replace {hub} lladdr {HOST_MAC} dev {IN_POD} nud permanent\n\
             route replace {hub} dev {IN_POD}\n"
        );
        let of_family =
            (network.ipam.host_routes.iter()).filter(|it| it.addr().is_ipv4() == hub.is_ipv4());
        in_pod.extend(of_family.map(|range| {
            format!(
                "route replace {} via {hub} dev {IN_POD} onlink\n",
                range.trunc()
            )
        }));
    }
    ip(&on_host)?;
    setns(&pod, CloneFlags::CLONE_NEWNET)?;
    ip(&in_pod)
}

/// The link also goes with its sandbox, so there may be none.
pub fn remove(attachment: &Attachment) {
    let _ = ip(&format!("link delete {}\n", name_of(attachment)));
}

fn name_of(attachment: &Attachment) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, attachment.container.as_bytes());
    let bytes = digest.as_ref().iter().take(6);
    bytes.fold("hf".to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

fn ip(script: &str) -> io::Result<()> {
    let mut ip = Command::new("ip");
    ip.args(["-batch", "-"])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    let mut ip = (ip
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped()))
    .spawn()?;
    if let Some(mut input) = ip.stdin.take() {
        input.write_all(script.as_bytes())?;
    }
    let output = ip.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(said.lines().next().unwrap_or_default())),
    }
}
