//! The network, as scripts for `ip`.
//!
//! Each link of a host is a veth pair whose far end, a port, is in the supervisor's namespace.
//! Uplink ports meet on one bridge, and each site's LAN ports on another. Both ends of an uplink
//! know each other's MAC address for good, so a port that leaves its bridge drops packets with no
//! carrier change and no ARP failure to give it away.

use std::net::Ipv4Addr;

use crate::addresses::{self, API_ADDRESSES, CLOUD_RANGE, HUB_FOR_PODS, UPLINK_RANGE};

pub(super) const WAN: &str = "wan";
pub(super) const BALANCER: &str = "balancer";
pub(super) const CLOUD_NUMBER: u16 = 0;

pub(super) fn uplink_port(host: u16) -> String {
    format!("up{host}")
}

pub(super) fn lan_port(host: u16) -> String {
    format!("lan{host}")
}

pub(super) fn lan_bridge(site: u16, group: usize) -> String {
    format!("site{site}-{group}")
}

pub(super) fn add_bridge(name: &str) -> String {
    format!("link add {name} up type bridge\n")
}

pub(super) fn plug(port: &str, bridge: Option<&str>) -> String {
    match bridge {
        Some(bridge) => format!("link set {port} master {bridge} up\n"),
        None => format!("link set {port} nomaster up\n"),
    }
}

pub(super) fn add_uplink(host: u16, init: u32) -> String {
    add_link(
        &uplink_port(host),
        "uplink",
        &addresses::uplink_mac(host),
        init,
    )
}

pub(super) fn add_lan(host: u16, init: u32) -> String {
    add_link(&lan_port(host), "lan", &addresses::lan_mac(host), init)
}

fn add_link(port: &str, name: &str, mac: &str, init: u32) -> String {
    format!("link add {port} type veth peer name {name} address {mac} netns {init}\n")
}

pub(super) fn remove_links(host: u16) -> [String; 2] {
    [uplink_port(host), lan_port(host)].map(|port| format!("link del {port}\n"))
}

pub(super) fn configure_cloud() -> String {
    let own = addresses::uplink(CLOUD_NUMBER);
    let [first, second] = API_ADDRESSES.map(|address| address.ip());
    format!(
        "link set lo up
         link set uplink up
         address add {own}/32 dev uplink
         address add {first}/32 dev uplink
         address add {second}/32 dev uplink
         route add {UPLINK_RANGE} dev uplink\n"
    )
}

/// A bridge on which the supervisor passes for the cloud.
pub(super) fn add_balancer() -> String {
    let mac = addresses::uplink_mac(CLOUD_NUMBER);
    let [first, second] = API_ADDRESSES.map(|address| address.ip());
    format!(
        "link add {BALANCER} address {mac} up type bridge
         address add {first}/32 dev {BALANCER}
         address add {second}/32 dev {BALANCER}
         route add {UPLINK_RANGE} dev {BALANCER}\n"
    )
}

/// Tells the cloud about an edge host. The route lets the API server reach its kubelet.
pub(super) fn introduce(host: u16, lan: Ipv4Addr) -> String {
    let (uplink, mac) = (addresses::uplink(host), addresses::uplink_mac(host));
    format!(
        "neighbour replace {uplink} lladdr {mac} dev uplink nud permanent
         route replace {lan}/32 via {uplink}\n"
    )
}

/// The default route leads to the cloud, which forwards nothing.
pub(super) fn configure_edge(host: u16, is_machine: bool) -> String {
    let (own, gateway) = (addresses::uplink(host), addresses::uplink(CLOUD_NUMBER));
    let mut script = format!(
        "link set lo up
         link set uplink up
         link set lan up
         address add {own}/32 dev uplink
         route add {CLOUD_RANGE} dev uplink
         route add default via {gateway}\n"
    );
    // On a machine, the hub's own unit adds it.
    if !is_machine {
        script += &format!("address add {HUB_FOR_PODS}/32 dev lo\n");
    }
    let mac = addresses::uplink_mac(CLOUD_NUMBER);
    for cloud in [gateway.into(), API_ADDRESSES[0].ip(), API_ADDRESSES[1].ip()] {
        script += &format!("neighbour add {cloud} lladdr {mac} dev uplink nud permanent\n");
    }
    script
}

pub(super) fn set_lan_address(address: Ipv4Addr) -> String {
    format!("address flush dev lan\naddress add {address}/24 dev lan\n")
}

pub(super) fn route_to_pods(host: u16, lan: Ipv4Addr) -> String {
    format!("route replace {} via {lan}\n", addresses::pods(host))
}
