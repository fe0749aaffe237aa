//! The promises, checked against the truth that only the simulator has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use holdfast_core::ipam::{Family, Settings};

use super::api::Api;
use super::host::Host;

/// What must hold at every instant.
pub fn always(api: &Api, hosts: &[Host]) -> Result<(), String> {
    let mut nodes = BTreeMap::new();
    for (node, record) in &api.current.snapshot.records {
        for address in &record.grant.granted {
            if let Some(other) = nodes.insert(address, node) {
                return Err(format!("{address} is granted to both {other} and {node}"));
            }
        }
    }
    for host in hosts {
        let forfeited = api.forfeited.get(&host.name);
        let mut pods = BTreeMap::new();
        for workload in &host.workloads {
            let pod = &workload.pod.name;
            for address in workload.sandbox.iter().flat_map(|(_, addresses)| addresses) {
                if forfeited.is_some_and(|it| it.contains(address)) {
                    continue;
                }
                if let Some(other) = pods.insert(address, pod) {
                    return Err(format!("{address} is held by both {other} and {pod}"));
                }
                if nodes.get(address) != Some(&&host.name) {
                    let node = &host.name;
                    return Err(format!(
                        "{pod} has {address}, for which {node} has no grant"
                    ));
                }
            }
        }
    }
    Ok(())
}

/// What must hold once the faults have ended.
pub fn at_rest(api: &Api, hosts: &[Host]) -> Result<(), String> {
    let snapshot = &api.current.snapshot;
    let records = snapshot.records.values();
    let held: BTreeSet<IpAddr> = records.flat_map(|it| it.grant.granted.clone()).collect();
    let settings_of = |host: &Host| {
        let record = snapshot.records.get(&host.name)?;
        record.grant.settings.as_ref()
    };
    for host in hosts {
        let Some(settings) = settings_of(host) else {
            continue;
        };
        for family in settings.ranges.families() {
            let (spare, wanted) = spares(api, host, settings, family);
            let name = &host.name;
            if spare > wanted {
                return Err(format!(
                    "{name} leaked {} {family} addresses",
                    spare - wanted
                ));
            }
            let mut free = settings.ranges.addresses(family);
            if spare < wanted && free.any(|it| !held.contains(&it)) {
                return Err(format!(
                    "{name} is short of {family} addresses that are free"
                ));
            }
            let peers = hosts.iter().filter(|it| settings_of(it) == Some(settings));
            for peer in peers.filter(|_| spare < wanted && waiting(host) == 0) {
                if waiting(peer) == 0 && spares(api, peer, settings, family).0 > spare + 1 {
                    return Err(format!("{} has a spare that {name} needs more", peer.name));
                }
            }
            let peers = hosts.iter().filter(|it| settings_of(it) == Some(settings));
            for peer in peers.filter(|_| spare < waiting(host).min(wanted)) {
                if spares(api, peer, settings, family).0 > waiting(peer) {
                    return Err(format!(
                        "a pod waits on {name} while {} has a spare",
                        peer.name
                    ));
                }
            }
        }
    }
    Ok(())
}

fn waiting(host: &Host) -> u32 {
    let waiting = host.workloads.iter().filter(|it| it.sandbox.is_none());
    waiting.count() as u32
}

/// The granted addresses that none of the host's pods has, and how many its targets call for.
fn spares(api: &Api, host: &Host, settings: &Settings, family: Family) -> (u32, u32) {
    let granted = &api.current.snapshot.records[&host.name].grant.granted;
    let sandboxes = host.workloads.iter().flat_map(|it| &it.sandbox);
    let in_use: BTreeSet<IpAddr> = sandboxes.flat_map(|(_, it)| it.clone()).collect();
    let used = family.count(granted & &in_use);
    let targets = settings.targets;
    let total = (used + targets.warm.max(1) + waiting(host))
        .max(targets.minimum)
        .min(targets.capacity);
    (family.count(granted - &in_use), total.saturating_sub(used))
}
