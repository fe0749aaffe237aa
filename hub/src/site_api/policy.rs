//! Keeps the pool's `siteAccess`, and says how far it lets somebody reach into this node.

use std::path::PathBuf;

use holdfast_core::pool::NodeName;
use holdfast_proto::node_pool::{NodePool, SiteAccess};
use http::StatusCode;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::answer::Refusal;
use crate::cloud::{self, Cloud};
use crate::pool::SiteStatus;

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// `None` for the default.
    setting: watch::Receiver<Option<Setting>>,
    site: watch::Receiver<SiteStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Setting {
    pool: String,
    access: SiteAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nothing,
    /// Objects without their environment and arguments.
    Status,
    Everything,
}

/// Whose `site.kubeconfig` a request has come through.
#[derive(Clone, Debug)]
pub(super) enum Asker {
    ThisNode,
    Peer(NodeName),
}

impl Policy {
    pub(crate) async fn start(
        file: PathBuf,
        cloud: Cloud,
        site: watch::Receiver<SiteStatus>,
    ) -> Self {
        let setting = cloud::remember(file, "the pool's siteAccess", cloud, setting_of).await;
        Self { setting, site }
    }

    pub(super) fn reach(&self, asker: &Asker) -> Reach {
        reach(self.setting.borrow().as_ref(), &self.site.borrow(), asker)
    }

    /// The asker's reach, if that is no less than `needed`.
    pub(super) fn require(&self, asker: &Asker, needed: Reach) -> Result<Reach, Refusal> {
        let words = match self.reach(asker) {
            reach if reach >= needed => return Ok(reach),
            Reach::Status => {
                "a peer's pods are only listed here; run this on the pod's own node, or set the NodePool's spec.siteAccess to pool"
            }
            _ if self.reach(&Asker::ThisNode) == Reach::Nothing => {
                "site access is switched off: the NodePool's spec.siteAccess is none"
            }
            _ => "the asking node is not of this node's pool",
        };
        Err(Refusal::stated(StatusCode::FORBIDDEN, words))
    }

    /// Completes once the asker's reach is less than everything.
    pub(super) async fn narrowed(mut self, asker: Asker) {
        while self.reach(&asker) == Reach::Everything {
            tokio::select! {
                Ok(()) = self.setting.changed() => {}
                Ok(()) = self.site.changed() => {}
                else => return,
            }
        }
    }
}

fn setting_of(pool: &NodePool) -> Option<Setting> {
    let access = pool.spec.site_access.filter(|it| *it != SiteAccess::Node)?;
    let pool = pool.name_any();
    Some(Setting { pool, access })
}

fn reach(setting: Option<&Setting>, site: &SiteStatus, asker: &Asker) -> Reach {
    let is_member = |peer: &NodeName| site.has_member(peer);
    // What an earlier pool has opened is not open to the members of the next.
    let is_open =
        |it: &Setting| it.access == SiteAccess::Pool && site.name.as_ref() == Some(&it.pool);
    match asker {
        _ if setting.is_some_and(|it| it.access == SiteAccess::None) => Reach::Nothing,
        Asker::ThisNode => Reach::Everything,
        Asker::Peer(peer) if !is_member(peer) => Reach::Nothing,
        Asker::Peer(_) if setting.is_some_and(is_open) => Reach::Everything,
        Asker::Peer(_) => Reach::Status,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reach_follows_the_setting_of_the_present_pool() {
        use Reach::*;
        let site = SiteStatus {
            name: Some("shop".into()),
            members: vec!["edge-1".into(), "edge-2".into()],
            ..SiteStatus::default()
        };
        let askers = [
            Asker::ThisNode,
            Asker::Peer("edge-2".into()),
            Asker::Peer("stranger".into()),
        ];
        for (setting, expected) in [
            (None, [Everything, Status, Nothing]),
            (Some(("shop", SiteAccess::None)), [Nothing; 3]),
            (
                Some(("shop", SiteAccess::Pool)),
                [Everything, Everything, Nothing],
            ),
            (
                Some(("earlier", SiteAccess::Pool)),
                [Everything, Status, Nothing],
            ),
        ] {
            let setting = setting.map(|(pool, access)| Setting {
                pool: pool.into(),
                access,
            });
            let found = askers
                .each_ref()
                .map(|asker| reach(setting.as_ref(), &site, asker));
            assert_eq!(found, expected, "{setting:?}");
        }
    }
}
