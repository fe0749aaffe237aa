//! Opens connections to the API server.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::BoxError;

use super::relays::Relays;
use super::socket::{Pulse, Route, Socket};
use super::tunnel;
use crate::body::Body;
use crate::config::Server;
use crate::config::kubeconfig::Kubeconfig;
use crate::config::proxy::Proxy;
use crate::node_credential::NodeCredential;
use crate::supervisor;

pub(crate) const USER_AGENT: &str = concat!("holdfast-hub/", env!("CARGO_PKG_VERSION"));

/// Finds a dead connection that only carries quiet watches. client-go pings after 30 s.
const IDLE_PING: Duration = Duration::from_secs(45);
const DNS_ANSWERS_WITHIN: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that waits in the hub for one slow reader.
const STREAM_WINDOW: u32 = 256 << 10;
/// More than all streams' windows together, so that no reader holds up another.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// What a channel proves itself with.
#[derive(Clone)]
pub(super) enum Credential {
    None,
    Node(Arc<NodeCredential>),
    Fixed(Arc<CertifiedKey>),
}

impl Credential {
    pub(super) fn key(&self) -> Option<Arc<CertifiedKey>> {
        match self {
            Self::None => None,
            Self::Node(node) => node.key(),
            Self::Fixed(key) => Some(key.clone()),
        }
    }

    pub(super) fn node(&self) -> Option<&NodeCredential> {
        match self {
            Self::Node(node) => Some(node),
            Self::None | Self::Fixed(_) => None,
        }
    }
}

pub(super) struct Dialer {
    tls: ClientConfig,
    server_name: Option<String>,
    proxy: Proxy,
    pub(super) relays: Mutex<Option<Relays>>,
    slowest_connect: watch::Sender<Option<Duration>>,
    /// Since when DNS has not answered for each name.
    unanswered: Mutex<HashMap<String, Instant>>,
}

impl Dialer {
    pub(super) fn new(kubeconfig: &Kubeconfig) -> Result<Self, rustls::Error> {
        let mut roots = RootCertStore::empty();
        for authority in &kubeconfig.cluster_ca {
            roots.add(authority.clone())?;
        }
        let mut tls = ClientConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // A resumed session would carry one channel's certificate over to another.
        tls.resumption = rustls::client::Resumption::disabled();
        Ok(Self {
            tls,
            server_name: kubeconfig.tls_server_name.clone(),
            proxy: kubeconfig.proxy.clone(),
            relays: Mutex::default(),
            slowest_connect: watch::Sender::default(),
            unanswered: Mutex::default(),
        })
    }

    /// The longest that a TCP connection has taken to open while the link was up.
    pub(super) fn slowest_connect(&self) -> watch::Receiver<Option<Duration>> {
        self.slowest_connect.subscribe()
    }

    /// Connects over a link that is up, and has `speak` make the handshakes.
    pub(super) async fn open<T, F: Future<Output = Result<T, BoxError>>>(
        &self,
        route: &Arc<Route>,
        pulse: Arc<Pulse>,
        limit: Duration,
        speak: impl FnOnce(Socket) -> F,
    ) -> Result<T, BoxError> {
        let opening = async {
            let start = Instant::now();
            let socket = self.tcp(route, pulse).await?;
            let took = Some(start.elapsed());
            (self.slowest_connect).send_modify(|slowest| *slowest = took.max(*slowest));
            speak(socket).await
        };
        timeout(limit, opening).await.map_err(|_| "no answer")?
    }

    pub(super) async fn tcp(&self, route: &Arc<Route>, pulse: Arc<Pulse>) -> io::Result<Socket> {
        let server = &route.server;
        let stream = match (&route.relay, self.proxy.before(server)) {
            (Some(peer), _) => {
                let connector = self.relays.lock().as_ref().map(|it| it.connector.clone());
                let connector = connector.ok_or(io::Error::other("the pool has no relay"))?;
                connector(peer.clone(), server.to_string()).await?
            }
            (None, Some(proxy)) => Box::pin(tunnel::open(&proxy, server)).await?,
            (None, None) => connect(&self.resolve(server).await?).await?,
        };
        stream.set_nodelay(true)?;
        Ok(Socket::new(stream, route.clone(), pulse))
    }

    /// Whether DNS has left a question for the server's name unanswered.
    pub(super) fn awaits_dns(&self, server: &Server) -> bool {
        let asked = self.unanswered.lock().get(server.host()).copied();
        asked.is_some_and(|at| at.elapsed() > DNS_ANSWERS_WITHIN)
    }

    async fn resolve(&self, server: &Server) -> io::Result<Vec<SocketAddr>> {
        let host = server.host();
        (self.unanswered.lock().entry(host.to_owned())).or_insert_with(Instant::now);
        let found = tokio::net::lookup_host((host, server.port())).await;
        self.unanswered.lock().remove(host);
        let explain = |cause| io::Error::other(format!("DNS gives no address for it ({cause})"));
        found.map(Vec::from_iter).map_err(explain)
    }

    pub(super) async fn http2(
        &self,
        socket: Socket,
        key: Option<Arc<CertifiedKey>>,
    ) -> Result<http2::SendRequest<Body>, BoxError> {
        let ping_timeout = PING_TIMEOUT.max(socket.route.timeouts.lock().unacknowledged());
        let stream = self.tls(socket, key, b"h2").await?;
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Err(
                "the server does not offer HTTP/2; let its load balancer pass TLS through".into(),
            );
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(1 << 20)
            .keep_alive_interval(IDLE_PING)
            .keep_alive_timeout(ping_timeout)
            .handshake(TokioIo::new(stream))
            .await?;
        supervisor::short_lived(connection);
        Ok(sender)
    }

    /// A connection for one request that may switch protocols.
    pub(super) async fn http1(
        &self,
        socket: Socket,
        key: Option<Arc<CertifiedKey>>,
    ) -> Result<http1::SendRequest<Body>, BoxError> {
        let stream = self.tls(socket, key, b"http/1.1").await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        supervisor::short_lived(connection.with_upgrades());
        Ok(sender)
    }

    async fn tls(
        &self,
        socket: Socket,
        key: Option<Arc<CertifiedKey>>,
        protocol: &[u8],
    ) -> Result<TlsStream<Socket>, BoxError> {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![protocol.to_vec()];
        if let Some(key) = key {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
        }
        let name = (self.server_name.as_deref()).unwrap_or(socket.route.server.host());
        let name = ServerName::try_from(name.to_owned())?;
        let connector = TlsConnector::from(Arc::new(tls));
        let connected = connector.connect(name, socket).await;
        connected.map_err(|cause| format!("TLS fails: {cause}").into())
    }
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    (TcpStream::connect(addresses).await).map_err(|cause| match cause.kind() {
        io::ErrorKind::NetworkUnreachable | io::ErrorKind::HostUnreachable => {
            io::Error::new(cause.kind(), format!("no route leads to it ({cause})"))
        }
        _ => cause,
    })
}
