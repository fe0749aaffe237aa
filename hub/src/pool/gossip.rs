//! Turns the pool's pod reports and its verdict into what the proxy routes by.

use std::path::PathBuf;
use std::sync::Arc;

use holdfast_core::Moment;
use holdfast_core::pool::{NodeName, PoolHub};
use holdfast_core::routing::{Bulletin, Knowledge, Reports};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::journal::{Earlier, Journal};

/// The `NodePool`'s switch, which must outlast a reboot without the cloud.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Switch {
    site_routing: bool,
}

pub struct Gossip {
    pub reports: Reports,
    enabled: bool,
    /// The cloud has set the switch in this run.
    is_confirmed: bool,
    /// The stamp and the verdict that `knowledge` was made from.
    published: (u64, Vec<NodeName>),
    journal: Journal<Switch>,
    earlier: Earlier<Switch>,
    knowledge: watch::Sender<Option<Arc<Knowledge>>>,
}

impl Gossip {
    pub async fn new(name: NodeName, file: PathBuf) -> Self {
        let (journal, mut earlier) = Journal::<Switch>::open(file, "the routing switch").await;
        Self {
            reports: Reports::new(name, fastrand::u64(1..)),
            enabled: earlier.at_once().is_none_or(|switch| switch.site_routing),
            is_confirmed: false,
            published: Default::default(),
            journal,
            earlier,
            knowledge: watch::Sender::default(),
        }
    }

    /// `None` while routing is switched off.
    pub fn knowledge(&self) -> watch::Receiver<Option<Arc<Knowledge>>> {
        self.knowledge.subscribe()
    }

    /// Takes the last run's switch, if the disk gives it late. Safe to cancel.
    pub async fn recover(&mut self) -> Option<()> {
        let stored = self.earlier.late().await?.site_routing;
        let current = std::mem::replace(&mut self.enabled, stored);
        if self.is_confirmed {
            self.switch(current);
        }
        Some(())
    }

    pub fn switch(&mut self, site_routing: bool) {
        self.is_confirmed = true;
        if std::mem::replace(&mut self.enabled, site_routing) != site_routing {
            tracing::info!(site_routing, "the pool's routing was switched");
            self.journal.save(Some(Switch { site_routing }));
        }
    }

    /// Publishes what is known now, and gives the bulletins to send.
    pub fn handle_tick(
        &mut self,
        now: Moment,
        hub: &PoolHub,
        uplink: bool,
    ) -> Vec<(NodeName, Bulletin)> {
        let members = || {
            hub.roster()
                .into_iter()
                .flat_map(|roster| roster.members())
                .map(|member| &member.name)
        };
        self.reports.handle_members(members());
        self.reports.handle_uplink(now, uplink);
        if !self.enabled {
            self.knowledge
                .send_if_modified(|known| known.take().is_some());
            return Vec::new();
        }
        let stamp = self.reports.stamp(now);
        if (stamp, hub.dead()) != (self.published.0, &self.published.1)
            || self.knowledge.borrow().is_none()
        {
            self.published = (stamp, hub.dead().to_vec());
            let knowledge = self.reports.knowledge(now, hub.dead());
            self.knowledge.send_replace(Some(Arc::new(knowledge)));
        }
        self.reports.poll_bulletins(now)
    }
}
