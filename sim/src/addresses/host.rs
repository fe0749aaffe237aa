//! One edge host: its hub, its disk, and a kubelet that runs sandboxes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use holdfast_core::ipam::{AddRequest, Attachment, Book, Pod, PodLifecycle, Record, WarmPool};

use super::Mistake;
use super::api::{Api, Change, Request};
use super::world::Weather;

/// In ticks.
const SECOND: u64 = 4;
/// How often a kubelet tries a refused sandbox again.
const RETRY: u64 = 5 * SECOND;

pub struct Workload {
    pub pod: Pod,
    /// The API server no longer has it, which the kubelet may not know yet.
    pub deleted: bool,
    pub sandbox: Option<(Attachment, Vec<IpAddr>)>,
    /// What its next sandbox must get.
    pub promised: Vec<IpAddr>,
    /// What its status shows.
    pub reported: Vec<IpAddr>,
    pub next_attempt: u64,
}

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub cut: bool,
    pub hub: Option<WarmPool>,
    pub disk: Book,
    pub workloads: Vec<Workload>,
    /// The revision that the hub's watches have reached.
    pub seen: usize,
    /// The tick until which they get no further.
    pub lags_until: u64,
    /// The pod that last gave up each address, and at which tick.
    pub vacated: BTreeMap<IpAddr, (String, u64)>,
    pub refusals: u64,
    /// The Node, record and pool under which the pods' addresses were promised.
    pub terms: [Option<String>; 3],
    /// The hub has taken a grant under those terms.
    pub settled: bool,
}

impl Host {
    /// Ends a sandbox, with or without a DEL.
    pub fn stop_sandbox(&mut self, index: usize, del: bool, weather: &Weather) {
        let workload = &mut self.workloads[index];
        let Some((attachment, addresses)) = workload.sandbox.take() else {
            return;
        };
        for address in addresses {
            let by = workload.pod.name.clone();
            self.vacated.insert(address, (by, weather.tick));
        }
        if let Some(hub) = self.hub.as_mut().filter(|_| del) {
            hub.delete(&attachment, Some(&workload.pod));
            if weather.mistake == Some(Mistake::FreesOnDel) {
                hub.handle_lifecycle(&workload.pod, PodLifecycle::Gone);
            }
            self.disk = hub.book().clone();
        }
    }

    /// From here on the host's pods may get other addresses than they had.
    pub fn waive_promises(&mut self) {
        self.settled = false;
        for workload in &mut self.workloads {
            workload.promised.clear();
        }
    }

    pub fn step(&mut self, api: &mut Api, weather: &mut Weather) -> Result<(), String> {
        if self.hub.is_none() && weather.chance(5) {
            let seed = weather.random.u64(..);
            self.hub = Some(WarmPool::new(weather.now(), self.disk.clone(), seed));
        }
        let Some(mut hub) = self.hub.take() else {
            return Ok(());
        };
        hub.handle_time(weather.now(), !self.cut);
        if weather.mistake != Some(Mistake::NeverReclaims) {
            let sandboxes = || self.workloads.iter().flat_map(|it| &it.sandbox);
            hub.check_sandboxes(|netns| sandboxes().any(|(it, _)| it.container == netns));
        }
        if !self.cut && (self.seen < api.revision() || weather.tick.is_multiple_of(SECOND)) {
            self.talk_to_cloud(&mut hub, api, weather);
        }
        // The hub has no claim to what it lost with its Node, and so cannot let it cool.
        if let Some(forfeited) = api.forfeited.get(&self.name) {
            self.vacated
                .retain(|address, _| !forfeited.contains(address));
        }
        self.start_sandboxes(&mut hub, weather)?;
        let lazy = weather.mistake == Some(Mistake::AnswersBeforeStoring);
        if !lazy || weather.tick.is_multiple_of(10 * SECOND) {
            self.store(&hub);
        }
        self.hub = Some(hub);
        if !self.cut && weather.tick.is_multiple_of(RETRY) {
            self.sync_pods(weather);
        }
        Ok(())
    }

    fn store(&mut self, hub: &WarmPool) {
        if self.disk != *hub.book() {
            self.disk = hub.book().clone();
        }
    }

    fn talk_to_cloud(&mut self, hub: &mut WarmPool, api: &mut Api, weather: &mut Weather) {
        if weather.tick >= self.lags_until {
            self.seen = weather.catch_up(self.seen, api.revision());
        }
        let seen = api.at(self.seen);
        let record = seen.snapshot.records.get(&self.name);
        hub.handle_node(seen.node_uids.get(&self.name).map(String::as_str));
        match record {
            Some(record) if weather.mistake == Some(Mistake::TrustsStaleRecords) => {
                let passed_as_current = Record {
                    generation: 0,
                    report: hub.clone().poll_report(),
                    ..record.clone()
                };
                hub.handle_record(Some(&passed_as_current));
            }
            _ => hub.handle_record(record),
        }
        let settings = record.and_then(|it| it.grant.settings.as_ref());
        let terms = [
            seen.node_uids.get(&self.name).cloned(),
            record.map(|it| it.uid.clone()),
            settings.map(|it| it.pool.clone()),
        ];
        if self.terms != terms {
            self.waive_promises();
            self.terms = terms;
        }
        self.settled |= hub.supply().is_some() && settings.is_some();
        let live = || self.workloads.iter().filter(|it| !it.deleted);
        if hub.wants_pods() {
            let pods = live().filter(|_| weather.mistake != Some(Mistake::ForgetsItsPods));
            let pods = pods.map(|it| (it.pod.clone(), it.reported.clone()));
            hub.handle_pods(&pods.collect::<Vec<_>>());
        }
        for pod in hub.poll_inquiries() {
            let alive = live().any(|it| it.pod == pod);
            hub.handle_lifecycle(
                &pod,
                if alive {
                    PodLifecycle::Alive
                } else {
                    PodLifecycle::Gone
                },
            );
        }
        if let Some(record) = record
            && let Some(report) = hub.poll_report()
            && record.report.as_ref() != Some(&report)
        {
            api.in_flight.push(Request {
                node: self.name.clone(),
                version: seen.versions.get(&self.name).copied(),
                change: Change::Report(report),
                arrives: weather.arrival(),
                node_was_gone: false,
            });
        }
    }

    fn start_sandboxes(&mut self, hub: &mut WarmPool, weather: &mut Weather) -> Result<(), String> {
        for workload in &mut self.workloads {
            // A pod that the cloud has deleted may lose its address, even before its kubelet knows.
            if workload.deleted {
                workload.promised.clear();
            }
            if workload.sandbox.is_some() || weather.tick < workload.next_attempt {
                continue;
            }
            let name = &workload.pod.name;
            let attachment = Attachment {
                network: "lan".into(),
                container: format!("{name}-{}", weather.tick),
                interface: "eth0".into(),
            };
            let ip_configs = hub.add(AddRequest {
                attachment: attachment.clone(),
                pod: Some(workload.pod.clone()),
                netns: Some(attachment.container.clone()),
            });
            let addresses: Vec<IpAddr> = ip_configs.iter().flatten().map(|it| it.address).collect();
            if let Some(lost) = workload.promised.iter().find(|it| !addresses.contains(it)) {
                return Err(format!("{name} did not keep {lost}: {ip_configs:?}"));
            }
            if ip_configs.is_err() {
                workload.next_attempt = weather.tick + RETRY;
                self.refusals += 1;
                continue;
            }
            for address in &addresses {
                let vacated = self.vacated.remove(address);
                if vacated.is_some_and(|(by, at)| by != *name && !weather.has_cooled(at)) {
                    return Err(format!("{name} got {address} before it had cooled"));
                }
            }
            if self.settled {
                workload.promised.clone_from(&addresses);
            }
            workload.sandbox = Some((attachment, addresses));
        }
        Ok(())
    }

    /// What a connected kubelet does now and then: report addresses, and stop deleted pods.
    fn sync_pods(&mut self, weather: &mut Weather) {
        for index in 0..self.workloads.len() {
            let workload = &mut self.workloads[index];
            if let Some((_, addresses)) = &workload.sandbox {
                workload.reported.clone_from(addresses);
            }
            if workload.deleted {
                let del = !weather.chance(4);
                self.stop_sandbox(index, del, weather);
            }
        }
        self.workloads.retain(|it| !it.deleted);
    }
}
