//! Which hosts there are, which are switched on, and where their cables lead.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::process::Child;

use anyhow::{Context, Result, bail, ensure};

use super::balancer::Balancer;
use super::faults::Shape;
use super::slow_link::SlowLink;
use super::{HostStatus, ip, launch, wiring};
use crate::addresses::{self, CAPACITY, CLOUD};
use crate::folder::{self, Folder};

pub(super) struct MachineRoom {
    folder: Folder,
    cloud: Child,
    hosts: BTreeMap<String, Host>,
    sites: BTreeMap<String, Site>,
    hosts_ever: u16,
    balancer: Option<Balancer>,
}

struct Site {
    number: u16,
    last_host: u8,
    /// How many bridges it has: one, and one more for each group of its widest split.
    bridges: usize,
}

struct Host {
    number: u16,
    real: bool,
    lan_port: LanPort,
    cut: bool,
    way: Way,
    init: Option<Child>,
}

/// Where an uplink leads while it is not cut.
enum Way {
    Straight,
    Slow(SlowLink),
    Balancer,
}

/// A place on a site's LAN.
struct LanPort {
    site: u16,
    address: Ipv4Addr,
    group: usize,
}

impl MachineRoom {
    /// Starts with the cloud alone.
    pub(super) fn open(folder: Folder) -> Result<Self> {
        folder::make_private(&folder.host(CLOUD))?;
        let cloud = launch::boot(&folder, CLOUD, false)?;
        ip::run(
            &[
                wiring::add_bridge(wiring::WAN),
                wiring::add_uplink(wiring::CLOUD_NUMBER, cloud.id()),
                wiring::plug(
                    &wiring::uplink_port(wiring::CLOUD_NUMBER),
                    Some(wiring::WAN),
                ),
            ]
            .concat(),
        )?;
        ip::run_in(&cloud, &wiring::configure_cloud())?;
        Ok(Self {
            folder,
            cloud,
            hosts: BTreeMap::new(),
            sites: BTreeMap::new(),
            hosts_ever: 0,
            balancer: None,
        })
    }

    pub(super) fn add(&mut self, name: String, site: &str, real: bool) -> Result<()> {
        ensure!(
            name != CLOUD && !self.hosts.contains_key(&name),
            "there is a host named {name} already"
        );
        ensure!(
            self.hosts_ever + 1 < CAPACITY,
            "this testbed has used up its addresses; start a new one"
        );
        folder::make_private(&self.folder.host(&name))?;
        let lan_port = self.new_lan_port(site)?;
        self.hosts_ever += 1;
        let host = Host {
            number: self.hosts_ever,
            real,
            lan_port,
            cut: false,
            way: Way::Straight,
            init: None,
        };
        self.hosts.insert(name, host);
        Ok(())
    }

    fn new_lan_port(&mut self, name: &str) -> Result<LanPort> {
        let number = u16::try_from(self.sites.len() + 1)?;
        if !self.sites.contains_key(name) {
            ensure!(
                number < CAPACITY,
                "this testbed has used up its LANs; start a new one"
            );
            ip::run(&wiring::add_bridge(&wiring::lan_bridge(number, 0)))?;
        }
        let site = self.sites.entry(name.to_owned()).or_insert(Site {
            number,
            last_host: 0,
            bridges: 1,
        });
        ensure!(
            site.last_host < 254,
            "the LAN of {name} has used up its 254 addresses"
        );
        site.last_host += 1;
        Ok(LanPort {
            site: site.number,
            address: addresses::lan(site.number, site.last_host),
            group: 0,
        })
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<()> {
        self.power_off(name)?;
        self.hosts.remove(name);
        folder::remove_tree(&self.folder.host(name))
    }

    pub(super) fn move_to_site(&mut self, name: &str, site: &str) -> Result<()> {
        self.host(name)?;
        self.host_mut(name)?.lan_port = self.new_lan_port(site)?;
        self.attach_to_lan(name)
    }

    pub(super) fn power_on(&mut self, name: &str) -> Result<()> {
        let host = self.host(name)?;
        if host.init.is_some() {
            return Ok(());
        }
        let init = launch::boot(&self.folder, name, host.real)?;
        let is_machine = self.folder.is_machine(name);
        let host = self.host_mut(name)?;
        let init = host.init.insert(init);
        ip::run(
            &(wiring::add_uplink(host.number, init.id())
                + &wiring::add_lan(host.number, init.id())),
        )?;
        ip::run_in(init, &wiring::configure_edge(host.number, is_machine))?;
        self.attach_to_lan(name)
    }

    fn attach_to_lan(&self, name: &str) -> Result<()> {
        let host = self.host(name)?;
        let Some(init) = &host.init else {
            return Ok(());
        };
        host.plug()?;
        ip::run_in(init, &wiring::set_lan_address(host.lan_port.address))?;
        ip::run_in(
            &self.cloud,
            &wiring::introduce(host.number, host.lan_port.address),
        )?;
        let neighbours = self.hosts.values().filter(|other| {
            host.real
                && other.real
                && other.lan_port.site == host.lan_port.site
                && other.number != host.number
        });
        for other in neighbours {
            ip::run_in(
                init,
                &wiring::route_to_pods(other.number, other.lan_port.address),
            )?;
            if let Some(other) = &other.init {
                ip::run_in(
                    other,
                    &wiring::route_to_pods(host.number, host.lan_port.address),
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn power_off(&mut self, name: &str) -> Result<()> {
        let host = self.host_mut(name)?;
        let Some(mut init) = host.init.take() else {
            return Ok(());
        };
        // The links go first: a host that loses power does not close its connections.
        let unplugged = wiring::remove_links(host.number).map(|script| ip::run(&script));
        // The links of a host that has shut down may have gone with it.
        let has_ended = init.try_wait()?.is_some();
        init.kill()?;
        init.wait()?;
        crate::cgroups::release(&self.folder, name)?;
        unplugged.into_iter().filter(|_| !has_ended).collect()
    }

    /// Switches off the hosts that have shut themselves down.
    pub(super) fn notice_shutdowns(&mut self) -> Result<()> {
        let has_ended = |init: &mut Child| matches!(init.try_wait(), Ok(Some(_)));
        let hosts = self.hosts.iter_mut();
        let ended =
            hosts.filter_map(|(name, host)| has_ended(host.init.as_mut()?).then(|| name.clone()));
        (Vec::from_iter(ended).iter()).try_for_each(|name| self.power_off(name))
    }

    pub(super) fn cut(&mut self, name: &str) -> Result<()> {
        let host = self.host_mut(name)?;
        host.cut = true;
        host.plug()
    }

    pub(super) fn heal(&mut self, name: &str) -> Result<()> {
        self.host_mut(name)?.lead(|| Ok(Way::Straight))
    }

    /// Changes one thing that the link does to packets, and keeps the others.
    pub(super) fn reshape(
        &mut self,
        name: &str,
        change: impl FnOnce(Shape) -> Result<Shape>,
    ) -> Result<()> {
        let host = self.host_mut(name)?;
        let (number, shape) = (host.number, change(host.shape())?);
        host.lead(|| SlowLink::start(number, shape).map(Way::Slow))
    }

    pub(super) fn answer_with(&mut self, name: &str, status: u16) -> Result<()> {
        ensure!(
            (400..600).contains(&status),
            "the status must be between 400 and 599"
        );
        let sender = addresses::uplink(self.host(name)?.number);
        let balancer = match &mut self.balancer {
            Some(balancer) => balancer,
            none => none.insert(Balancer::start(&self.folder)?),
        };
        balancer.set_status(sender, status.try_into()?);
        self.host_mut(name)?.lead(|| Ok(Way::Balancer))
    }

    /// The hosts of a site that no group names stay together, as a group of their own.
    pub(super) fn split(&mut self, groups: &[Vec<String>]) -> Result<()> {
        for name in groups.iter().flatten() {
            self.host(name)?;
        }
        for (group, names) in (1..).zip(groups) {
            for name in names {
                let number = self.host(name)?.lan_port.site;
                for site in self.sites.values_mut().filter(|site| site.number == number) {
                    while site.bridges <= group {
                        ip::run(&wiring::add_bridge(&wiring::lan_bridge(
                            number,
                            site.bridges,
                        )))?;
                        site.bridges += 1;
                    }
                }
                self.regroup(name, group)?;
            }
        }
        Ok(())
    }

    pub(super) fn rejoin(&mut self, site: &str) -> Result<()> {
        ensure!(
            self.sites.contains_key(site),
            "there is no site named {site}"
        );
        self.members(site)
            .iter()
            .try_for_each(|name| self.regroup(name, 0))
    }

    fn regroup(&mut self, name: &str, group: usize) -> Result<()> {
        let host = self.host_mut(name)?;
        host.lan_port.group = group;
        host.plug()
    }

    pub(super) fn set_cloud_address(&self, address: IpAddr, present: bool) -> Result<()> {
        let mut script = format!("address replace {address}/32 dev uplink\n");
        if !present {
            script += &format!("address del {address}/32 dev uplink\n");
        }
        ip::run_in(&self.cloud, &script)
    }

    pub(super) fn members(&self, site: &str) -> Vec<String> {
        let number = self.sites.get(site).map(|site| site.number);
        let members = self
            .hosts
            .iter()
            .filter(|(_, host)| Some(host.lan_port.site) == number);
        members.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn status(&self, name: &str) -> Result<HostStatus> {
        let host = self.host(name)?;
        Ok(HostStatus {
            powered: host.init.is_some(),
            cut: host.cut,
            impairment: host.shape().impairment,
            lan_group: host.lan_port.group,
            uplink_address: addresses::uplink(host.number),
            lan_address: host.lan_port.address,
            pod_cidr: addresses::pods(host.number),
        })
    }

    fn host(&self, name: &str) -> Result<&Host> {
        if let Some(host) = self.hosts.get(name) {
            return Ok(host);
        }
        let names: Vec<&str> = self.hosts.keys().map(String::as_str).collect();
        bail!(
            "there is no node named {name:?}; this testbed has: {}",
            names.join(", ")
        )
    }

    fn host_mut(&mut self, name: &str) -> Result<&mut Host> {
        self.host(name)?;
        self.hosts.get_mut(name).context("the host is gone")
    }
}

impl Host {
    fn shape(&self) -> Shape {
        match &self.way {
            Way::Slow(link) => link.shape(),
            Way::Straight | Way::Balancer => Shape::default(),
        }
    }

    /// Ends a cut. The old way goes first, since the new one may need its names.
    fn lead(&mut self, way: impl FnOnce() -> Result<Way>) -> Result<()> {
        (self.cut, self.way) = (false, Way::Straight);
        self.way = way()?;
        self.plug()
    }

    /// Puts both ports on the bridges that the host's faults call for.
    fn plug(&self) -> Result<()> {
        if self.init.is_none() {
            return Ok(());
        }
        let uplink = match &self.way {
            Way::Straight => wiring::WAN,
            Way::Slow(link) => link.bridge(),
            Way::Balancer => wiring::BALANCER,
        };
        let lan = wiring::lan_bridge(self.lan_port.site, self.lan_port.group);
        ip::run(
            &[
                wiring::plug(
                    &wiring::uplink_port(self.number),
                    (!self.cut).then_some(uplink),
                ),
                wiring::plug(&wiring::lan_port(self.number), Some(&lan)),
            ]
            .concat(),
        )
    }
}
