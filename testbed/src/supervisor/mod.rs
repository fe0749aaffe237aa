//! The process that owns a testbed's hosts and the network between them.

mod balancer;
mod faults;
mod ip;
mod launch;
mod machine_room;
mod slow_link;
mod wiring;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use ipnet::Ipv4Net;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use faults::{Impairment, Limit};
pub(crate) use launch::{isolate, spawn};

use crate::control::{self, Reply};
use crate::folder::Folder;
use machine_room::MachineRoom;

/// A host's power, cables and addresses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostStatus {
    /// Whether it is switched on.
    pub powered: bool,
    /// Whether its uplink drops every packet.
    pub cut: bool,
    /// What its uplink does to packets while it is not cut.
    pub impairment: Option<Impairment>,
    /// Its side of a split LAN; 0 on a whole one.
    pub lan_group: usize,
    /// Its address towards the cloud.
    pub uplink_address: Ipv4Addr,
    /// Its address on the site's LAN, and its Node's InternalIP.
    pub lan_address: Ipv4Addr,
    /// The range of its pods' addresses.
    pub pod_cidr: Ipv4Net,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Adds a host, switched off. A real one can run containers.
    Add {
        host: String,
        site: String,
        real: bool,
    },
    Remove(String),
    /// Gives a host a new address on the LAN of `site`.
    MoveToSite {
        host: String,
        site: String,
    },
    PowerOn(String),
    PowerOff(String),
    Cut(String),
    Heal(String),
    Slow(String, Impairment),
    Limit(String, Limit),
    AnswerWith(String, u16),
    Split(Vec<Vec<String>>),
    Rejoin(String),
    CloudAddress {
        address: IpAddr,
        present: bool,
    },
    Status(String),
    /// Asks for the names of a site's hosts.
    Members(String),
    /// Lets the testbed outlive the process that started it.
    Detach,
    Stop,
}

/// Runs as PID 1, until it is told to stop or its owner closes standard input.
pub(crate) fn supervise(folder: Folder) -> Result<()> {
    launch::settle()?;
    let _running = folder.hold()?;
    let detached = Arc::new(AtomicBool::new(false));
    let watched = detached.clone();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        if !watched.load(Ordering::SeqCst) {
            std::process::exit(0);
        }
    });
    let listener = control::bind(&folder.supervisor())?;
    let room = Mutex::new(MachineRoom::open(folder)?);
    println!("ready");
    control::serve(&listener, move |request| {
        if !matches!(request, Request::Stop) {
            room.lock().notice_shutdowns()?;
        }
        match request {
            Request::Stop => std::process::exit(0),
            Request::Detach => detached.store(true, Ordering::SeqCst),
            Request::Status(host) => return Reply::value(room.lock().status(&host)?),
            Request::Members(site) => return Reply::value(room.lock().members(&site)),
            Request::Add { host, site, real } => room.lock().add(host, &site, real)?,
            Request::Remove(host) => room.lock().remove(&host)?,
            Request::MoveToSite { host, site } => room.lock().move_to_site(&host, &site)?,
            Request::PowerOn(host) => room.lock().power_on(&host)?,
            Request::PowerOff(host) => room.lock().power_off(&host)?,
            Request::Cut(host) => room.lock().cut(&host)?,
            Request::Heal(host) => room.lock().heal(&host)?,
            Request::Slow(host, how) => room.lock().reshape(&host, |shape| shape.impaired(how))?,
            Request::Limit(host, to) => room.lock().reshape(&host, |shape| shape.limited(to))?,
            Request::AnswerWith(host, status) => room.lock().answer_with(&host, status)?,
            Request::Split(groups) => room.lock().split(&groups)?,
            Request::Rejoin(site) => room.lock().rejoin(&site)?,
            Request::CloudAddress { address, present } => {
                room.lock().set_cloud_address(address, present)?
            }
        }
        Ok(Reply::default())
    })
}
