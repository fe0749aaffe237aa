//! Connections to peers, made when they are needed.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use holdfast_core::pool::NodeName;
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status};

use super::passage;
use super::services::Caller;
use super::tls::{HANDSHAKE_TIMEOUT, Tls};

const IDLE: Duration = Duration::from_secs(30);
const PING: Duration = Duration::from_secs(10);
const PEER: &str = "http://peer";
const MAX_ADDRESSES: usize = 8;
/// Shorter than the kernel's first repeat of a lost SYN plus the call's time-out, so that a peer
/// that comes back is found by the next call.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);
/// The kernel ends a connection whose bytes go unacknowledged for this long, where it would else
/// back off for minutes. A peer that is only slow keeps its connection: handshakes would slow it more.
const UNACKNOWLEDGED_FOR: Duration = Duration::from_millis(1500);

pub struct Links {
    tls: Tls,
    port: u16,
    open: HashMap<NodeName, (Arc<Link>, Instant)>,
    /// Where each peer last called from. Its listed addresses may be out of date.
    learned: HashMap<NodeName, IpAddr>,
}

pub struct Link {
    tls: TlsConnector,
    port: u16,
    addresses: watch::Sender<Vec<IpAddr>>,
    channel: OnceLock<Channel>,
}

impl Links {
    pub fn new(tls: Tls, port: u16) -> Self {
        Self {
            tls,
            port,
            open: HashMap::new(),
            learned: HashMap::new(),
        }
    }

    pub fn learn(&mut self, caller: Caller) {
        self.learned.insert(caller.node, caller.address);
    }

    /// The link to the hub of `peer`, which is said to have the `listed` addresses.
    pub fn to(&mut self, peer: &NodeName, listed: &[IpAddr]) -> Option<Arc<Link>> {
        let link = match self.open.remove(peer) {
            Some((link, _)) => link,
            None => {
                let tls = self.tls.client_config(peer.clone()).ok()?;
                Arc::new(Link {
                    tls: Arc::new(tls).into(),
                    port: self.port,
                    addresses: watch::Sender::default(),
                    channel: OnceLock::new(),
                })
            }
        };
        let learned = self.learned.get(peer);
        let learned = learned.filter(|address| !listed.contains(address));
        let addresses = learned.into_iter().chain(listed).take(MAX_ADDRESSES);
        link.addresses.send_replace(addresses.copied().collect());
        self.open
            .insert(peer.clone(), (link.clone(), Instant::now()));
        Some(link)
    }

    /// Closes idle links, and forgets where those called from who are no longer peers.
    pub fn prune(&mut self, is_peer: impl Fn(&NodeName) -> bool) {
        self.open.retain(|_, (_, used)| used.elapsed() < IDLE);
        self.learned.retain(|name, _| is_peer(name));
    }
}

impl Link {
    /// Makes one call, on a connection that is opened if there is none.
    pub async fn call<T, F>(
        &self,
        time_limit: Duration,
        request: impl FnOnce(Channel) -> F,
    ) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let request = request(self.channel());
        let late = |_| Err(Status::deadline_exceeded("no reply"));
        let result = timeout(time_limit, request).await.unwrap_or_else(late);
        if let Err(status) = &result {
            tracing::debug!(addresses = ?*self.addresses.borrow(), %status, "a peer did not answer");
        }
        result.map(Response::into_inner)
    }

    /// Whether a process answers TLS on another port of the peer. An open port alone shows nothing:
    /// the kernel accepts connections for a process that is frozen.
    pub async fn answers_tls_on(&self, port: u16) -> bool {
        let attempt = async |address: IpAddr| {
            let stream = TcpStream::connect((address, port)).await?;
            // That is no hub, so the handshake ends at its certificate, before this hub shows one.
            match self.tls.connect(address.into(), stream).await {
                Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
                _ => Ok(()),
            }
        };
        let addresses = self.addresses.borrow().clone();
        let attempts = addresses.into_iter().map(attempt);
        let mut attempts = FuturesUnordered::from_iter(attempts);
        let any = (&mut attempts).any(|outcome| std::future::ready(outcome.is_ok()));
        timeout(CONNECT_TIMEOUT, any).await.unwrap_or(false)
    }

    /// A [`passage`] to `destination`, or else the peer's advice. It waits for as long as the peer does.
    pub async fn passage(&self, destination: &str) -> io::Result<Result<TcpStream, String>> {
        let mut tls = rustls::ClientConfig::clone(self.tls.config());
        tls.alpn_protocols = vec![passage::PROTOCOL.to_vec()];
        let stream = connect(Arc::new(tls).into(), self.addresses(), self.port, None).await?;
        passage::ask(stream.into_inner(), destination).await
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        self.addresses.borrow().clone()
    }

    /// A connection beside that of [`Self::call`], for long or heavy calls. It fails if the peer dies.
    pub fn own_channel(&self) -> Channel {
        let pinging = Endpoint::from_static(PEER).http2_keep_alive_interval(PING);
        // hyper counts a connection as idle once the answer has begun.
        let pinging = pinging.keep_alive_timeout(PING).keep_alive_while_idle(true);
        self.open(&pinging, None)
    }

    fn channel(&self) -> Channel {
        let open = || self.open(&Endpoint::from_static(PEER), Some(UNACKNOWLEDGED_FOR));
        self.channel.get_or_init(open).clone()
    }

    fn open(&self, endpoint: &Endpoint, user_timeout: Option<Duration>) -> Channel {
        let (tls, port, addresses) = (self.tls.clone(), self.port, self.addresses.subscribe());
        let connector = tower::service_fn(move |_| {
            connect(tls.clone(), addresses.borrow().clone(), port, user_timeout)
        });
        endpoint.connect_with_connector_lazy(connector)
    }
}

/// Tries all addresses at once; the peer's certificate tells which one is right.
async fn connect(
    tls: TlsConnector,
    addresses: Vec<IpAddr>,
    port: u16,
    user_timeout: Option<Duration>,
) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    if addresses.is_empty() {
        return Err(io::Error::other("the node has no internal address"));
    }
    let attempt = async |address: IpAddr| {
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await??;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_user_timeout(user_timeout)?;
        timeout(HANDSHAKE_TIMEOUT, tls.connect(address.into(), stream)).await?
    };
    let attempts = addresses
        .into_iter()
        .map(|address| attempt(address).boxed());
    let (stream, _) = futures::future::select_ok(attempts).await?;
    Ok(TokioIo::new(stream))
}
