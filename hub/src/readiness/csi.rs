//! Gathers the evidence on the drivers that the node's taints wait for.

use std::collections::BTreeMap;

use holdfast_core::readiness::{Driver, Evidence, Wait, driver_of};
use holdfast_proto::names::CSI_DRIVERS_READY;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode};
use kube::ResourceExt;
use tokio::sync::watch;

use super::conditions::{ConditionUpdate, Finding, condition_of};
use super::drivers::Registry;
use super::taints::taints_of;
use crate::cloud::{NodeClients, Seen};
use crate::config::CsiSettings;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[derive(Default)]
pub struct Assessment {
    /// The keys of the taints whose drivers are ready.
    pub open_taints: Vec<String>,
    pub finding: ConditionUpdate,
}

pub struct Gate {
    settings: CsiSettings,
    /// Only while a taint waits.
    sources: Option<(watch::Receiver<Seen<CSINode>>, Registry)>,
    /// For each name that a taint gives, the CSIDriver that it may have.
    declared: BTreeMap<String, watch::Receiver<Seen<CSIDriver>>>,
    /// A driver's taint has been seen, so the condition is this hub's to finish.
    has_waited: bool,
    boot_id: Option<String>,
}

impl Gate {
    pub fn new(settings: CsiSettings) -> Self {
        Self {
            settings,
            sources: None,
            declared: BTreeMap::new(),
            has_waited: false,
            // In memory, so it cannot block.
            boot_id: crate::small_file::read_lossy(BOOT_ID.as_ref()).ok(),
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.sources.is_some()
    }

    pub async fn assess(&mut self, clients: &NodeClients, node: &Node) -> Assessment {
        let keys = taints_of(node).iter().map(|taint| taint.key.as_str());
        let gated = keys.filter_map(|key| Some((key, driver_of(key, &self.settings.taints)?)));
        let mut gated: BTreeMap<&str, &str> = gated.collect();
        self.declared
            .retain(|name, _| gated.values().any(|driver| driver == name));
        let mut assessment = Assessment::default();
        if gated.is_empty() {
            self.sources = None;
            if self.has_waited || condition_of(node, CSI_DRIVERS_READY).is_some() {
                assessment.finding = finding(&BTreeMap::new());
            }
            return assessment;
        }
        self.sources
            .take_if(|(watch, _)| watch.has_changed().is_err());
        let folder = &self.settings.registration_dir;
        let start = || (clients.follow(), Registry::new(folder.clone()));
        let (csi_node, registry) = self.sources.get_or_insert_with(start);
        let csi_node = {
            let seen = csi_node.borrow();
            if !seen.is_current() {
                return assessment;
            }
            seen.object.clone()
        };
        let listed = csi_node.as_deref().map(entries).unwrap_or_default();
        // Cilium and others name their startup taints in the same way.
        gated.retain(|key, driver| {
            let follow = || clients.follow_as_node(driver);
            self.settings.taints.contains_key(*key)
                || self.settings.require_volume_count.contains(*driver)
                || listed.contains_key(driver)
                || (self
                    .declared
                    .entry((*driver).to_owned())
                    .or_insert_with(follow)
                    .borrow()
                    .object)
                    .is_some()
        });
        self.has_waited |= !gated.is_empty();
        let mut owners = csi_node.iter().flat_map(|it| it.owner_references());
        let owner = owners.find(|owner| owner.kind == "Node");
        let running = match gated.values().any(|driver| listed.contains_key(driver)) {
            true => registry.running().await,
            false => BTreeMap::new(),
        };
        let system = node.status.as_ref().and_then(|it| it.node_info.as_ref());
        let reported = system.map(|it| &it.boot_id).filter(|it| !it.is_empty());
        let boots = reported.zip(self.boot_id.as_deref());
        let kubelet_is_behind = boots.is_some_and(|(reported, own)| reported != own.trim());
        let mut waits = BTreeMap::new();
        for (key, driver) in gated {
            let evidence = Evidence {
                node_uid: node.metadata.uid.as_deref().unwrap_or_default(),
                owner_uid: owner.map(|owner| owner.uid.as_str()),
                listed: listed.get(driver),
                running: running.get(driver),
                kubelet_is_behind,
                count_required: self.settings.require_volume_count.contains(driver),
            };
            match evidence.judge() {
                Ok(()) => assessment.open_taints.push(key.to_owned()),
                Err(wait) => drop(waits.insert(driver, wait)),
            }
        }
        // The first answers take a moment, and are no news until they are in.
        let is_reported = self.has_waited || condition_of(node, CSI_DRIVERS_READY).is_some();
        let is_sure =
            !waits.is_empty() || self.declared.values().all(|it| it.borrow().is_current());
        if is_reported && is_sure && !registry.is_asking() {
            assessment.finding = finding(&waits);
        }
        assessment
    }
}

fn entries(csi_node: &CSINode) -> BTreeMap<&str, Driver> {
    let entries = csi_node.spec.drivers.iter().map(|entry| {
        let count = entry.allocatable.as_ref().and_then(|it| it.count);
        let driver = Driver {
            node_id: entry.node_id.clone(),
            volume_limit: count.map(i64::from),
        };
        (entry.name.as_str(), driver)
    });
    entries.collect()
}

fn finding(waits: &BTreeMap<&str, Wait>) -> ConditionUpdate {
    let sentences = waits
        .iter()
        .map(|(it, wait)| format!("Driver {it} {wait}."));
    ConditionUpdate::Set(match waits.is_empty() {
        true => Finding::new(
            true,
            "DriversReady",
            "No startup taint waits for a CSI driver.",
        ),
        false => Finding::new(
            false,
            "WaitingForDrivers",
            sentences.collect::<Vec<_>>().join(" "),
        ),
    })
}
