//! What the pool's members share: an uplink, and their watches.

use std::path::PathBuf;

use holdfast_core::pool::NodeName;
use holdfast_proto::node_pool::NodePool;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::cloud::{self, Cloud};
use crate::pool::SiteStatus;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Switches {
    pool: String,
    relay: bool,
    shared_watches: bool,
}

/// The pool's switches, and who its members are.
#[derive(Clone, Debug)]
pub(crate) struct Sharing {
    switches: watch::Receiver<Option<Switches>>,
    pub(crate) site: watch::Receiver<SiteStatus>,
}

impl Sharing {
    pub(crate) async fn start(
        file: PathBuf,
        cloud: Cloud,
        site: watch::Receiver<SiteStatus>,
    ) -> Self {
        let read = |pool: &NodePool| {
            let switches = Switches {
                pool: pool.name_any(),
                relay: pool.spec.relay == Some(true),
                shared_watches: pool.spec.shared_watches == Some(true),
            };
            Some(switches).filter(|it| it.relay || it.shared_watches)
        };
        let switches = cloud::remember(file, "what the pool shares", cloud, read).await;
        Self { switches, site }
    }

    pub(crate) fn relays(&self) -> bool {
        self.is_on(|it| it.relay)
    }

    pub(crate) fn relays_for(&self, node: &NodeName) -> bool {
        self.relays() && self.has_member(node)
    }

    pub(crate) fn shares_watches(&self) -> bool {
        self.is_on(|it| it.shared_watches)
    }

    pub(crate) fn has_member(&self, node: &NodeName) -> bool {
        self.site
            .borrow()
            .members
            .iter()
            .any(|it| it == node.as_str())
    }

    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.switches.changed() => {}
            Ok(()) = self.site.changed() => {}
            else => std::future::pending().await,
        }
    }

    /// What an earlier pool has switched on is not on in the next.
    fn is_on(&self, switch: fn(&Switches) -> bool) -> bool {
        let pool = self.site.borrow().name.clone();
        (self.switches.borrow().as_ref())
            .is_some_and(|it| switch(it) && pool.as_ref() == Some(&it.pool))
    }
}
