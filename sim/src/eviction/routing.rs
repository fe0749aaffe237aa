//! Site routing on the same hubs and faults: the real reports and rules, and checks on what each
//! hub would serve for one Service that has a pod on every node.

use std::net::Ipv4Addr;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::{
    Bulletin, Cause, Endpoint, EndpointAction, Knowledge, PodStatus, ServiceRules,
};

use super::edge::EdgeEvent;
use super::world::{Ms, SECOND, World};
use super::{Guarantee, Plant};

const DEATH_TARGET: Ms = 10 * SECOND;
/// A hub that gives up its uplink changes its routes at its next tick.
const NEXT_TICK: Ms = holdfast_core::pool::TICK.as_millis() as Ms;
const REPORT_TARGET: Ms = 2 * SECOND;
/// A kubelet repeats a status patch that has failed this often.
const STATUS_PERIOD: Ms = 10 * SECOND;

/// A node's pod behind the Service.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backend {
    pub failing: bool,
    /// What the cloud has stored of it.
    failing_in_cloud: bool,
    /// Whether the kubelet has a change that the cloud has not stored.
    unsent: bool,
    patch_due: Ms,
    /// When the kubelet first told this run of its hub of the latest change.
    reported: Option<(Ms, u32)>,
}

impl Backend {
    pub fn toggle(&mut self) {
        *self = Self {
            failing: !self.failing,
            failing_in_cloud: self.failing_in_cloud,
            unsent: true,
            ..Self::default()
        };
    }
}

impl World {
    /// What the kubelet and the hub's driver do at each tick.
    pub fn spread_reports(&mut self, node: usize) {
        let edge = &mut self.edges[node];
        let (now, is_cut, backend) = (edge.clock(self.now), edge.is_cut(), &mut edge.backend);
        let (Some(hub), Some(reports)) = (&edge.hub, &mut edge.reports) else {
            return;
        };
        let members = hub.roster().into_iter().flat_map(|roster| roster.members());
        reports.handle_members(members.map(|member| &member.name));
        reports.handle_uplink(now, !edge.belief.down);
        if backend.unsent && !edge.kubelet_dead && self.now >= backend.patch_due {
            let stored = !is_cut && !edge.belief.down;
            let ready = Some(!backend.failing);
            reports.handle_patch(
                now,
                hub.name().as_str(),
                PodStatus {
                    ready,
                    addresses: None,
                },
                stored,
            );
            let told_before = backend.reported.filter(|(_, run)| *run == edge.run);
            backend.reported = told_before.or(Some((self.now, edge.run)));
            (backend.unsent, backend.patch_due) = (!stored, self.now + STATUS_PERIOD);
            backend.failing_in_cloud = if stored {
                backend.failing
            } else {
                backend.failing_in_cloud
            };
        }
        for (to, bulletin) in reports.poll_bulletins(now) {
            if let Some(to) = self
                .index_of(to.as_str())
                .filter(|_| !self.planted(Plant::NoBulletins))
            {
                self.transmit(node, to, EdgeEvent::Bulletin(node, bulletin, true));
            }
        }
    }

    pub fn take_bulletin(
        &mut self,
        node: usize,
        from: usize,
        bulletin: Bulletin,
        wants_reply: bool,
    ) {
        let now = self.edges[node].clock(self.now);
        let Some(reports) = &mut self.edges[node].reports else {
            return;
        };
        reports.handle_bulletin(now, &self.names[from], bulletin);
        if let Some(reply) = reports
            .bulletin_for(&self.names[from])
            .filter(|_| wants_reply)
        {
            self.transmit(node, from, EdgeEvent::Bulletin(node, reply, false));
        }
    }

    fn knowledge(&self, node: usize) -> Option<Knowledge> {
        let edge = &self.edges[node];
        let (hub, reports) = edge.hub.as_ref().zip(edge.reports.as_ref())?;
        let mut knowledge = reports.knowledge(edge.clock(self.now), hub.dead());
        if self.planted(Plant::NoVerdict) {
            knowledge.dead.clear();
        }
        Some(knowledge)
    }

    /// For each node, the action of its endpoint as `observer` serves it, and whether it gets traffic.
    fn served_by(&self, observer: usize) -> Option<Vec<(EndpointAction, bool)>> {
        let (knowledge, rules) = (self.knowledge(observer)?, ServiceRules::default());
        let endpoint = |(name, failing): (&NodeName, &bool)| Endpoint {
            node: Some(name.clone()),
            pod: Some(name.to_string()),
            address: Ipv4Addr::LOCALHOST.into(),
            ready: !failing,
            serving: !failing,
            terminating: false,
        };
        let endpoints: Vec<Endpoint> = self
            .names
            .iter()
            .zip(&self.edges[observer].cached_failing)
            .map(endpoint)
            .collect();
        let served_here = endpoints
            .iter()
            .any(|endpoint| knowledge.can_serve(rules, endpoint));
        let actions = endpoints
            .iter()
            .map(|endpoint| (knowledge.action(rules, served_here, endpoint), endpoint));
        Some(
            actions
                .map(|(action, endpoint)| (action, action.is_ready(endpoint)))
                .collect(),
        )
    }

    /// Lets the connected hubs' copies catch up, and checks one hub.
    pub fn check_routing(&mut self) {
        let size = self.names.len();
        for node in 0..size {
            if self.edges[node].hub_runs(self.now) && !self.edges[node].is_cut()
                || self.edges[node].cached_failing.is_empty()
            {
                self.edges[node].cached_failing = self
                    .edges
                    .iter()
                    .map(|edge| edge.backend.failing_in_cloud)
                    .collect();
            }
        }
        let observer = self.rng.usize(..size);
        let edge = &self.edges[observer];
        if !edge.hub_runs(self.now)
            || !edge.certified
            || (!edge.is_cut()
                && self.truth.last_upset + 30 * SECOND < self.now
                && self.rng.u8(..8) > 0)
        {
            return;
        }
        let Some(served) = self.served_by(observer) else {
            return;
        };
        if let Some(wrong) = (0..size).find_map(|node| self.misrouted(observer, node, &served)) {
            self.violate(Guarantee::SiteRouting, format!("n{observer:02} {wrong}"));
        }
    }

    fn misrouted(
        &self,
        observer: usize,
        node: usize,
        served: &[(EndpointAction, bool)],
    ) -> Option<String> {
        let (watcher, edge, (action, gets_traffic)) =
            (&self.edges[observer], &self.edges[node], served[node]);
        if !served.iter().any(|(_, ready)| *ready)
            && action
                .cause()
                .is_some_and(|cause| cause != Cause::PodReport)
        {
            return Some(format!("has emptied the Service by dropping n{node:02}"));
        }
        let roster = watcher.hub.as_ref()?.roster()?;
        let same_roster = edge.disk.is_some()
            && !self.is_stranger(node)
            && !self.is_stranger(observer)
            && roster.member(&self.names[node]).is_some();
        let calm_for = self.now.saturating_sub(self.truth.last_upset);
        if !same_roster || self.lan.rough || !self.lan.is_whole() || self.lan.firewalled.is_some() {
            return None;
        }
        let serves_itself = served[observer] == (EndpointAction::Kept, true)
            && watcher.is_alive(self.now)
            && calm_for > 2 * DEATH_TARGET;
        if edge.powered_off
            && self.now - edge.power_lost > DEATH_TARGET
            && watcher.belief.down
            && self.now - watcher.belief.down_since > NEXT_TICK
            && serves_itself
            && gets_traffic
        {
            return Some(format!(
                "sends traffic to n{node:02}, which has been off for {} ms",
                self.now - edge.power_lost
            ));
        }
        let told = edge
            .backend
            .reported
            .is_some_and(|(at, run)| run == edge.run && self.now - at > REPORT_TARGET);
        let settled = calm_for > self.timings.interval + DEATH_TARGET
            && edge.is_alive(self.now)
            && edge.certified
            && watcher.is_cut() == watcher.belief.down;
        (told && settled && gets_traffic == edge.backend.failing)
            .then(|| format!("serves n{node:02} as {action:?}, against its kubelet's report"))
    }

    /// With the cloud back, every hub serves its copy as it is.
    pub fn check_routing_recovered(&mut self) {
        for observer in 0..self.names.len() {
            let left = self
                .served_by(observer)
                .into_iter()
                .flatten()
                .find(|(action, _)| *action != EndpointAction::Kept);
            if let Some((action, _)) = left {
                self.violate(
                    Guarantee::SiteRouting,
                    format!("n{observer:02} is left with {action:?}"),
                );
            }
        }
    }
}
