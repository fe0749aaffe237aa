//! A replica of the controller. Every replica acts, as if each believed that it leads.

use holdfast_core::ipam::{PerFamily, Write, plan};

use super::Mistake;
use super::api::{Api, Change, Request};
use super::world::Weather;

#[derive(Default)]
pub struct Controller {
    pub frozen_until: u64,
    /// How far its watches have come. That of Nodes and pools moves apart from that of records.
    records: usize,
    nodes: usize,
    planned: Option<(usize, usize)>,
}

impl Controller {
    pub fn step(&mut self, api: &mut Api, weather: &mut Weather) {
        let mistake = weather.mistake;
        if weather.tick < self.frozen_until {
            return;
        }
        self.records = weather.catch_up(self.records, api.revision());
        self.nodes = weather.catch_up(self.nodes, api.revision());
        if self.planned.replace((self.records, self.nodes)) == Some((self.records, self.nodes)) {
            return;
        }
        let seen = api.at(self.records);
        let mut snapshot = api.at(self.nodes).snapshot.clone();
        snapshot.records = seen.snapshot.records.clone();
        if mistake == Some(Mistake::IgnoresReleases) {
            let records = snapshot.records.values_mut();
            let reports = records.filter_map(|record| record.report.as_mut());
            reports.for_each(|report| report.released.clear());
        }
        for (node, mut write) in plan(&snapshot).writes {
            let node_was_gone = !api.current.node_uids.contains_key(&node);
            match (&mut write, mistake) {
                (Write::DeleteIfNodeIsGone, Some(Mistake::TrustsItsCache)) => {}
                (Write::DeleteIfNodeIsGone, _) if !node_was_gone => continue,
                (Write::Update(grant), Some(Mistake::GrantsAtOnce)) => {
                    grant.granted.append(&mut grant.offered);
                }
                (Write::Update(grant), Some(Mistake::NeverRecallsSpares)) => {
                    grant.warm_limit = PerFamily::default();
                    if *grant == snapshot.records[&node].grant {
                        continue;
                    }
                }
                _ => {}
            }
            let version = seen.versions.get(&node).copied();
            api.in_flight.push(Request {
                version: version.filter(|_| mistake != Some(Mistake::WritesBlindly)),
                node,
                change: Change::Grant(write),
                arrives: weather.arrival(),
                node_was_gone,
            });
        }
    }
}
