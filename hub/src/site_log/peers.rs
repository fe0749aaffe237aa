//! The log's messages, to peers and from them.

use std::collections::HashMap;
use std::sync::Arc;

use holdfast_core::pool::{CALL_TIMEOUT, NodeName};
use holdfast_core::site_log::{MAX_LEASE_BYTES, MAX_LEASES, Message};
use holdfast_proto::peer::site_log_client::SiteLogClient;
use holdfast_proto::peer::site_log_server::{SiteLog, SiteLogServer};
use holdfast_proto::peer::{LogMessage, Received};
use tokio::sync::{Semaphore, mpsc, watch};
use tonic::{Code, Request, Response, Status};

use super::handle::Input;
use crate::mesh::{Caller, Link, Services};
use crate::pool::{SiteStatus, Surveyor};
use crate::supervisor;

/// Each Lease and its seed, with every byte escaped, and room for the rest.
const MAX_MESSAGE_BYTES: usize = 5 * MAX_LEASES * MAX_LEASE_BYTES;
/// A connection has 16 streams, and roll calls must find one free.
const CALLS_AT_ONCE: usize = 4;
const MAX_WAITING: usize = 64;

struct Peer {
    link: Arc<Link>,
    calls: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
}

pub(super) struct Peers {
    surveyor: Surveyor,
    inbox: mpsc::Sender<Input>,
    known: HashMap<NodeName, Peer>,
}

impl Peers {
    pub fn new(surveyor: Surveyor, inbox: mpsc::Sender<Input>) -> Self {
        Self {
            surveyor,
            inbox,
            known: HashMap::new(),
        }
    }

    /// The roster has changed.
    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// Drops the message if the peer does not keep up.
    pub async fn send(&mut self, pool: &str, to: NodeName, message: &Message) -> Option<()> {
        if !self.known.contains_key(&to) {
            for (name, link) in self.surveyor.links().await {
                self.known.entry(name).or_insert_with(|| Peer {
                    link,
                    calls: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
                    waiting: Arc::new(Semaphore::new(MAX_WAITING)),
                });
            }
        }
        let peer = self.known.get(&to)?;
        let place = peer.waiting.clone().try_acquire_owned().ok()?;
        let (link, calls, inbox) = (peer.link.clone(), peer.calls.clone(), self.inbox.clone());
        let message = LogMessage {
            pool: pool.to_owned(),
            json: serde_json::to_vec(message).ok()?,
        };
        supervisor::short_lived(async move {
            let turn = tokio::time::timeout(CALL_TIMEOUT, calls.acquire()).await;
            let _held = (place, turn.ok()?);
            let call = |channel| async move { SiteLogClient::new(channel).deliver(message).await };
            let failure = link.call(CALL_TIMEOUT, call).await.err()?;
            (failure.code() == Code::Unimplemented).then(|| inbox.try_send(Input::Unable(to)).ok())
        });
        Some(())
    }
}

pub(super) fn offer(
    services: &mut Services,
    inbox: mpsc::Sender<Input>,
    site: watch::Receiver<SiteStatus>,
) {
    let server = SiteLogServer::new(Answers { inbox, site });
    services.add(server.max_decoding_message_size(MAX_MESSAGE_BYTES));
}

struct Answers {
    inbox: mpsc::Sender<Input>,
    site: watch::Receiver<SiteStatus>,
}

#[tonic::async_trait]
impl SiteLog for Answers {
    async fn deliver(&self, request: Request<LogMessage>) -> Result<Response<Received>, Status> {
        let (from, sent) = (Caller::of(&request)?.node, request.get_ref());
        let is_member =
            |site: &SiteStatus| site.name.as_ref() == Some(&sent.pool) && site.has_member(&from);
        if !is_member(&self.site.borrow()) {
            return Err(Status::permission_denied(
                "the caller is not of this hub's pool",
            ));
        }
        let message = serde_json::from_slice(&sent.json)
            .map_err(|error| Status::invalid_argument(format!("bad message: {error}")))?;
        (self.inbox.try_send(Input::Message(from, message)))
            .map_err(|_| Status::resource_exhausted("the hub does not keep up"))?;
        Ok(Response::new(Received {}))
    }
}
