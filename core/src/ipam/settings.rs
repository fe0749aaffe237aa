//! A pool's address settings, parsed.

use std::iter;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Family, IpConfig, Targets};

/// What a pool says about its nodes' addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The pool's name.
    pub pool: String,
    /// The addresses that pods may have.
    pub ranges: Ranges,
    /// How many of them each node holds.
    pub targets: Targets,
    /// How long a freed address rests before another pod gets it.
    pub cool_down: Duration,
}

/// A value that the API server's own validation should have refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.ipam.{field}: {value:?} is not {expected}")]
pub struct InvalidSetting {
    field: &'static str,
    value: String,
    expected: &'static str,
}

/// Subnets, less their network, broadcast and gateway addresses and what is excluded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges {
    subnets: Vec<Subnet>,
    /// First and last addresses.
    excluded: Vec<(IpAddr, IpAddr)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Subnet {
    network: IpNet,
    gateway: IpAddr,
}

impl Ranges {
    /// Parses the fields of `spec.ipam`. A range with no gateway named has its first address.
    pub fn parse(
        ranges: &[String],
        exclude: &[String],
        gateway: Option<&str>,
    ) -> Result<Self, InvalidSetting> {
        let invalid = |field, value: &str, expected| InvalidSetting {
            field,
            value: value.to_owned(),
            expected,
        };
        let mut subnets = Vec::new();
        for text in ranges {
            let subnet = Subnet::parse(text);
            subnets.push(subnet.ok_or_else(|| invalid("ranges", text, "a CIDR range"))?);
        }
        for text in gateway.into_iter().flat_map(|list| list.split(',')) {
            let outside = || invalid("gateway", text, "an address in one of the ranges");
            let gateway: IpAddr = text.trim().parse().map_err(|_| outside())?;
            let subnet = subnets.iter_mut().find(|it| it.network.contains(&gateway));
            subnet.ok_or_else(outside)?.gateway = gateway;
        }
        let mut excluded = Vec::new();
        for text in exclude {
            let expected = "an address, a CIDR range or FIRST-LAST";
            excluded.push(parse_span(text).ok_or_else(|| invalid("exclude", text, expected))?);
        }
        Ok(Self { subnets, excluded })
    }

    /// The families of which each pod gets an address.
    pub fn families(&self) -> impl Iterator<Item = Family> {
        let present = |family: &Family| self.subnets_of(*family).next().is_some();
        Family::ALL.into_iter().filter(present)
    }

    /// Whether a pod may have `address`.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.ip_config(address).is_some()
    }

    /// How a pod's interface is set up with `address`, if a pod may have it.
    pub(super) fn ip_config(&self, address: IpAddr) -> Option<IpConfig> {
        let subnet = self.subnets.iter().find(|it| it.has_host(address))?;
        let ip_config = IpConfig {
            address,
            prefix_length: subnet.network.prefix_len(),
            gateway: subnet.gateway,
        };
        self.reserved_through(address)
            .is_none()
            .then_some(ip_config)
    }

    /// The same for an excluded address, which is the operator's to give out.
    pub(super) fn static_ip_config(&self, address: IpAddr) -> Option<IpConfig> {
        let without_exclusions = Self {
            subnets: self.subnets.clone(),
            excluded: Vec::new(),
        };
        without_exclusions
            .ip_config(address)
            .filter(|_| !self.contains(address))
    }

    /// Every address of `family` that a pod may have. An exclusion of any size costs one step.
    pub fn addresses(&self, family: Family) -> impl Iterator<Item = IpAddr> {
        self.subnets_of(family).flat_map(move |subnet| {
            let mut last = subnet.network.network();
            iter::from_fn(move || {
                loop {
                    last = successor(last).filter(|&it| subnet.has_host(it))?;
                    match self.reserved_through(last) {
                        Some(end) => last = end,
                        None => return Some(last),
                    }
                }
            })
        })
    }

    fn subnets_of(&self, family: Family) -> impl Iterator<Item = &Subnet> {
        let subnets = self.subnets.iter();
        subnets.filter(move |it| Family::of(it.gateway) == family)
    }

    /// The last address of a reserved span that holds `address`.
    fn reserved_through(&self, address: IpAddr) -> Option<IpAddr> {
        let gateways = self.subnets.iter().map(|it| (it.gateway, it.gateway));
        let mut spans = self.excluded.iter().copied().chain(gateways);
        spans.find_map(|(first, last)| (first..=last).contains(&address).then_some(last))
    }
}

impl Subnet {
    fn parse(text: &str) -> Option<Self> {
        let network = text.parse::<IpNet>().ok()?.trunc();
        let gateway = successor(network.network())?;
        Some(Self { network, gateway })
    }

    fn has_host(&self, address: IpAddr) -> bool {
        let broadcast = address.is_ipv4() && address == self.network.broadcast();
        self.network.contains(&address) && address != self.network.network() && !broadcast
    }
}

fn parse_span(text: &str) -> Option<(IpAddr, IpAddr)> {
    if let Ok(network) = text.parse::<IpNet>() {
        return Some((network.network(), network.broadcast()));
    }
    let (one, other) = text.split_once('-').unwrap_or((text, text));
    let (one, other): (IpAddr, IpAddr) = (one.trim().parse().ok()?, other.trim().parse().ok()?);
    (one.is_ipv4() == other.is_ipv4()).then(|| (one.min(other), one.max(other)))
}

fn successor(address: IpAddr) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(it) => Ipv4Addr::from_bits(it.to_bits().checked_add(1)?).into(),
        IpAddr::V6(it) => Ipv6Addr::from_bits(it.to_bits().checked_add(1)?).into(),
    })
}
