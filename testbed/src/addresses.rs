//! The address plan. It is the same in every testbed, since no two share a network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;

/// The host that runs the control plane.
pub const CLOUD: &str = "cloud";

/// Where edge hosts reach the API server. Their kubeconfigs name the first.
pub const API_ADDRESSES: [SocketAddr; 2] = [
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), API_PORT),
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2)), API_PORT),
];
pub(crate) const API_PORT: u16 = 6443;

pub(crate) const UPLINK_RANGE: &str = "10.0.0.0/16";
/// The part of [`UPLINK_RANGE`] that belongs to the cloud.
pub(crate) const CLOUD_RANGE: &str = "10.0.0.0/29";
pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";
pub(crate) const POD_RANGE: &str = "10.128.0.0/11";
pub(crate) const KUBERNETES_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
/// Where a host's pods reach its hub.
pub(crate) const HUB_FOR_PODS: Ipv4Addr = Ipv4Addr::new(169, 254, 2, 1);

/// How many hosts, and how many sites, a testbed can number over its life.
pub(crate) const CAPACITY: u16 = 8192;

pub(crate) const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port)
}

/// Host number 0 is the cloud.
pub(crate) fn uplink(host: u16) -> Ipv4Addr {
    Ipv4Addr::from(u32::from(Ipv4Addr::new(10, 0, 0, 4)) + 4 * u32::from(host))
}

pub(crate) fn lan(site: u16, host: u8) -> Ipv4Addr {
    let [high, low] = site.to_be_bytes();
    Ipv4Addr::new(10, 32 + high, low, host)
}

pub(crate) fn pods(host: u16) -> Ipv4Net {
    let [high, low] = host.to_be_bytes();
    Ipv4Net::new_assert(Ipv4Addr::new(10, 128 + high, low, 0), 24)
}

pub(crate) fn uplink_mac(host: u16) -> String {
    mac(0, host)
}

pub(crate) fn lan_mac(host: u16) -> String {
    mac(1, host)
}

fn mac(link: u8, host: u16) -> String {
    let [high, low] = host.to_be_bytes();
    format!("02:00:00:{link:02x}:{high:02x}:{low:02x}")
}
