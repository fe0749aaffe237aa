//! Connections to peers, made when they are needed.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use holdfast_core::pool::{
    Answer, CALL_TIMEOUT, Call, Member, NodeName, RaftMessage, Refusal, Roster,
};
use holdfast_core::routing::Bulletin;
use holdfast_proto::peer::peer_client::PeerClient;
use holdfast_proto::peer::{Question, Report};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status};

use super::driver::Caller;
use super::journal::Barrier;
use super::wire;
use crate::identity::{Keeper, Trust};

const RAFT_MESSAGES_IN_FLIGHT: usize = 8;
const MAX_ADDRESSES: usize = 8;
/// Shorter than the kernel's first repeat of a lost SYN plus the call's time-out, so that a peer
/// that comes back is found by the next call.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Links {
    trust: Arc<Trust>,
    identity: Keeper,
    port: u16,
    open: HashMap<NodeName, (Arc<Link>, Instant)>,
    /// Where each member last called from. The roster's addresses may be out of date.
    learned: HashMap<NodeName, IpAddr>,
}

pub struct Link {
    tls: TlsConnector,
    port: u16,
    addresses: watch::Sender<Vec<IpAddr>>,
    channel: Mutex<Option<Channel>>,
    raft_slots: Arc<Semaphore>,
}

impl Links {
    pub fn new(trust: Arc<Trust>, identity: Keeper, port: u16) -> Self {
        Self {
            trust,
            identity,
            port,
            open: HashMap::new(),
            learned: HashMap::new(),
        }
    }

    pub fn learn(&mut self, caller: Caller) {
        self.learned.insert(caller.node, caller.address);
    }

    pub fn to(&mut self, member: &Member) -> Option<Arc<Link>> {
        let link = match self.open.remove(&member.name) {
            Some((link, _)) => link,
            None => {
                let tls = self
                    .trust
                    .client_config(&self.identity, member.name.clone())
                    .ok()?;
                Arc::new(Link {
                    tls: Arc::new(tls).into(),
                    port: self.port,
                    addresses: watch::Sender::default(),
                    channel: Mutex::default(),
                    raft_slots: Arc::new(Semaphore::new(RAFT_MESSAGES_IN_FLIGHT)),
                })
            }
        };
        let learned = self.learned.get(&member.name);
        let learned = learned.filter(|address| !member.addresses.contains(address));
        let addresses = learned
            .into_iter()
            .chain(&member.addresses)
            .take(MAX_ADDRESSES);
        link.addresses.send_replace(addresses.copied().collect());
        self.open
            .insert(member.name.clone(), (link.clone(), Instant::now()));
        Some(link)
    }

    /// Closes idle links, and forgets those who are no longer members.
    pub fn prune(&mut self, roster: Option<&Roster>, idle: Duration) {
        self.open.retain(|_, (_, used)| used.elapsed() < idle);
        self.learned
            .retain(|name, _| roster.is_some_and(|roster| roster.member(name).is_some()));
    }
}

impl Link {
    /// Drops the message if the peer does not keep up; Raft sends again.
    pub fn send_raft(self: Arc<Self>, saved: Barrier, message: RaftMessage) {
        let Ok(slot) = self.raft_slots.clone().try_acquire_owned() else {
            return;
        };
        tokio::spawn(async move {
            saved.passed().await;
            let mut client = self.client();
            self.finish(client.step(wire::raft_to_wire(message)))
                .await
                .ok();
            drop(slot);
        });
    }

    /// `None` if no reply came.
    pub async fn call(self: Arc<Self>, call: Call) -> Option<Result<Answer, Refusal>> {
        let mut client = self.client();
        match self
            .finish(client.roll_call(wire::call_to_wire(call)))
            .await
        {
            Ok(answer) => Some(Ok(wire::answer_from_wire(answer))),
            Err(status) => wire::refusal_from_wire(&status).map(Err),
        }
    }

    /// `None` if no reply came.
    pub async fn exchange(self: Arc<Self>, bulletin: Bulletin) -> Option<Bulletin> {
        let mut client = self.client();
        let reply = self
            .finish(client.exchange(wire::bulletin_to_wire(bulletin)))
            .await;
        reply.ok().map(wire::bulletin_from_wire)
    }

    pub async fn report(&self) -> Option<Report> {
        self.finish(self.client().survey(Question {})).await.ok()
    }

    async fn finish<T>(
        &self,
        request: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Status> {
        let late = |_| Err(Status::deadline_exceeded("no reply"));
        let result = timeout(CALL_TIMEOUT, request).await.unwrap_or_else(late);
        if let Err(status) = &result {
            tracing::debug!(addresses = ?*self.addresses.borrow(), %status, "a peer did not answer");
            if status.code() == Code::DeadlineExceeded {
                // TCP would go on backing off on a connection whose other end is long gone.
                self.channel.lock().take();
            }
        }
        result.map(Response::into_inner)
    }

    fn client(&self) -> PeerClient<Channel> {
        let open = || {
            let (tls, port, addresses) = (self.tls.clone(), self.port, self.addresses.subscribe());
            let connector =
                tower::service_fn(move |_| connect(tls.clone(), addresses.borrow().clone(), port));
            Endpoint::from_static("http://peer").connect_with_connector_lazy(connector)
        };
        let channel = self.channel.lock().get_or_insert_with(open).clone();
        PeerClient::new(channel).max_decoding_message_size(wire::MAX_MESSAGE_BYTES)
    }
}

/// Tries all addresses at once; the peer's certificate tells which one is right.
async fn connect(
    tls: TlsConnector,
    addresses: Vec<IpAddr>,
    port: u16,
) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    if addresses.is_empty() {
        return Err(io::Error::other("the node has no internal address"));
    }
    let attempt = async |address: IpAddr| {
        let stream = TcpStream::connect((address, port)).await?;
        stream.set_nodelay(true)?;
        tls.connect(address.into(), stream).await
    };
    let attempts = addresses
        .into_iter()
        .map(|address| attempt(address).boxed());
    let (stream, _) = timeout(CONNECT_TIMEOUT, futures::future::select_ok(attempts)).await??;
    Ok(TokioIo::new(stream))
}
