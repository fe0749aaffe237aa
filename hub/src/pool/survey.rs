//! Asks every member how it is doing. Only an operator's question sets this off.

use std::sync::Arc;

use futures::future::join_all;
use holdfast_core::pool::NodeName;
use holdfast_proto::peer::Report;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use super::input::Input;
use super::peers::Peer;
use super::status::SiteStatus;
use crate::heartbeat::Renewal;
use crate::mesh::Link;
use crate::uplink::Uplink;

/// One member, by its own word and by that of its delegates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PeerStatus {
    pub(crate) name: String,
    /// `None` if its hub did not answer.
    pub(crate) uplink: Option<Uplink>,
    /// `None` if its hub did not answer.
    pub(crate) kubelet_alive: Option<bool>,
    /// The members that renew its lease.
    pub(crate) delegates: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Surveyor {
    pub(super) name: NodeName,
    pub(super) status: watch::Receiver<SiteStatus>,
    pub(super) uplink: watch::Receiver<Uplink>,
    pub(super) renewals: watch::Receiver<Option<Renewal>>,
    pub(super) inbox: mpsc::Sender<Input>,
    /// One survey at a time, so that no local process can crowd out the pool's own calls.
    pub(super) turn: Arc<Mutex<()>>,
}

impl Surveyor {
    /// What this hub says of itself, to a member alone.
    pub(super) fn report_to(&self, asker: &NodeName) -> Option<Report> {
        let status = self.status.borrow();
        status.has_member(asker).then(|| Report {
            uplink: *self.uplink.borrow() == Uplink::Up,
            kubelet_alive: self.renewals.borrow().is_some_and(|last| last.is_recent()),
            delegating_for: status.delegating_for.clone(),
        })
    }

    /// The links to the other members.
    pub(crate) async fn links(&self) -> Vec<(NodeName, Arc<Link>)> {
        let members = self.members().await.into_iter();
        (members.filter_map(|(name, peer)| Some((name, peer?.link)))).collect()
    }

    pub(crate) async fn link_to(&self, peer: &str) -> Option<Arc<Link>> {
        let mut links = self.links().await.into_iter();
        links.find(|(name, _)| name.as_str() == peer).map(|it| it.1)
    }

    async fn members(&self) -> Vec<(NodeName, Option<Peer>)> {
        let (reply, replied) = oneshot::channel();
        self.inbox.send(Input::Survey(reply)).await.ok();
        replied.await.unwrap_or_default()
    }

    pub(crate) async fn survey(&self) -> Vec<PeerStatus> {
        let _turn = self.turn.lock().await;
        let asking = self.members().await.into_iter();
        let reports = join_all(asking.map(async |(name, peer)| {
            let report = match peer {
                Some(peer) => peer.report().await,
                None => self.report_to(&self.name).filter(|_| name == self.name),
            };
            (name.to_string(), report)
        }));
        collate(&reports.await)
    }
}

fn collate(reports: &[(String, Option<Report>)]) -> Vec<PeerStatus> {
    let status = |(name, report): &(String, Option<Report>)| {
        let renews = |report: &Report| report.delegating_for.contains(name);
        let uplink = |report: &Report| {
            if report.uplink {
                Uplink::Up
            } else {
                Uplink::Down
            }
        };
        PeerStatus {
            name: name.clone(),
            uplink: report.as_ref().map(uplink),
            kubelet_alive: report.as_ref().map(|report| report.kubelet_alive),
            delegates: (reports.iter())
                .filter(|(_, report)| report.as_ref().is_some_and(renews))
                .map(|(delegate, _)| delegate.clone())
                .collect(),
        }
    };
    reports.iter().map(status).collect()
}
