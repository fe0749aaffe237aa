//! Asks each peer for its briefing, for as long as the cloud's changes do not reach this hub.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::join_all;
use holdfast_core::pool::{CALL_TIMEOUT, NodeName};
use holdfast_core::routing::Knowledge;
use holdfast_proto::evictions::EvictionNotice;
use holdfast_proto::peer::briefings_client::BriefingsClient;
use holdfast_proto::peer::{Briefing, Query};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::service::HOLD;
use super::wire;
use crate::pod_reports::Registers;
use crate::pool::{SiteStatus, Surveyor};
use crate::uplink::Uplink;

/// Between first calls, so that a large pool's handshakes do not all begin at once.
const STAGGER: Duration = Duration::from_millis(100);
const LEAST_PAUSE: Duration = Duration::from_millis(200);
/// For a peer that is cut off too, or of a release without briefings. A dark site stays quiet.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Asker {
    pub(super) settled_uplink: watch::Receiver<Uplink>,
    pub(super) site: watch::Receiver<SiteStatus>,
    pub(super) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    pub(super) surveyor: Surveyor,
    pub(super) registers: watch::Sender<Registers>,
    pub(super) notices: mpsc::Sender<EvictionNotice>,
}

impl Asker {
    pub(super) async fn run(self) -> Option<()> {
        let (mut uplink, mut site) = (self.settled_uplink.clone(), self.site.clone());
        loop {
            uplink.wait_for(|it| *it != Uplink::Up).await.ok()?;
            let members = site.borrow().members.clone();
            self.registers.send_modify(|registers| {
                registers.retain(|name, _| members.iter().any(|it| it == name.as_str()));
            });
            let mut peers = Vec::from_iter(self.surveyor.links().await.into_iter().map(|it| it.0));
            fastrand::shuffle(&mut peers);
            let following = (peers.iter().zip(0..)).map(|(peer, turn)| self.follow(peer, turn));
            let settled = async { uplink.wait_for(|it| *it == Uplink::Up).await.is_ok() };
            let moved = async { site.wait_for(|it| it.members != members).await.is_ok() };
            tokio::select! {
                _ = join_all(following), if !peers.is_empty() => return None,
                true = settled => drop(self.registers.send_replace(Registers::new())),
                true = moved => {}
                else => return None,
            }
        }
    }

    async fn follow(&self, peer: &NodeName, turn: u32) {
        let backoff = ExponentialBuilder::new().with_max_delay(LONGEST_RETRY);
        let (mut held, mut retries) = (0, backoff.without_max_times().build());
        sleep(STAGGER * turn).await;
        loop {
            let news = self.news_of(peer);
            let pause = match self.ask(peer, held).await {
                Ok(briefing) => {
                    retries = backoff.without_max_times().build();
                    let is_frozen = briefing.frozen;
                    if std::mem::replace(&mut held, briefing.digest) != briefing.digest {
                        self.take(peer, briefing).await;
                        // A hub that has just started may not have read its cache yet.
                        LEAST_PAUSE * 5 * u32::from(is_frozen)
                    } else {
                        LONGEST_PAUSE * u32::from(is_frozen)
                    }
                }
                Err(status) if status.code() == Code::Unimplemented => LONGEST_PAUSE,
                Err(_) => retries.next().unwrap_or(LONGEST_RETRY),
            };
            timeout(pause, news).await.ok();
            sleep(LEAST_PAUSE).await;
        }
    }

    async fn ask(&self, peer: &NodeName, held: u64) -> Result<Briefing, Status> {
        let mut links = self.surveyor.links().await.into_iter();
        let link = links.find_map(|(name, link)| (name == *peer).then_some(link));
        let link = link.ok_or_else(|| Status::unavailable("the members have just changed"))?;
        let call = |channel| async move {
            let mut client =
                BriefingsClient::new(channel).max_decoding_message_size(wire::MAX_BYTES);
            client.brief(Query { held }).await
        };
        link.call(HOLD + CALL_TIMEOUT * 2, call).await
    }

    async fn take(&self, peer: &NodeName, briefing: Briefing) {
        if let Some(register) = briefing.register.and_then(wire::register_from_wire) {
            self.registers.send_modify(|registers| {
                registers.insert(peer.clone(), Arc::new(register));
            });
        }
        if let Some(notice) = briefing.evictions {
            self.notices.send(wire::notice_from_wire(notice)).await.ok();
        }
    }

    /// Ends when, from now on, the peer's kubelet reports a change or the pool's verdict changes.
    fn news_of(&self, peer: &NodeName) -> impl Future<Output = ()> {
        let (mut knowledge, mut site) = (self.knowledge.clone(), self.site.clone());
        let reports = move |known: &Option<Arc<Knowledge>>| known.as_ref()?.pods.get(peer).cloned();
        let reported = reports(&knowledge.borrow());
        let dead = site.borrow().dead.clone();
        async move {
            let has_reported = async {
                knowledge
                    .wait_for(|it| reports(it) != reported)
                    .await
                    .is_ok()
            };
            let has_ruled = async { site.wait_for(|it| it.dead != dead).await.is_ok() };
            tokio::select! {
                _ = has_reported => {}
                _ = has_ruled => {}
            }
        }
    }
}
