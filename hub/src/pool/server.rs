//! The peer port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::Refusal;
use holdfast_proto::peer;
use holdfast_proto::peer::peer_server::{Peer, PeerServer};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tonic::{Request, Response, Status};

use super::driver::{Caller, Input};
use super::{Surveyor, wire};
use crate::identity::hub_node;

/// Room for every member of the largest pool to reconnect twice before the dead ones are reaped.
const MAX_CONNECTIONS: usize = 384;
const MAX_STREAMS: u32 = 16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Opens the port. `[::]` means all addresses, also on a machine without IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            return listen((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    crate::systemd::listener(address, || {
        socket.bind(&address.into())?;
        socket.listen(256)?;
        Ok(socket.into())
    })
}

pub async fn serve(
    listener: TcpListener,
    tls: ServerConfig,
    inbox: mpsc::Sender<Input>,
    surveyor: Surveyor,
) {
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, from)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (acceptor, inbox, surveyor) = (acceptor.clone(), inbox.clone(), surveyor.clone());
        tokio::spawn(async move {
            if let Err(error) = serve_connection(stream, from, acceptor, inbox, surveyor).await {
                tracing::debug!(%from, %error, "a peer's connection failed");
            }
            drop(slot);
        });
    }
}

async fn serve_connection(
    stream: TcpStream,
    from: SocketAddr,
    acceptor: TlsAcceptor,
    inbox: mpsc::Sender<Input>,
    surveyor: Surveyor,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    let certificate = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(<[_]>::first);
    let caller = Caller {
        node: certificate
            .and_then(hub_node)
            .ok_or(io::ErrorKind::PermissionDenied)?,
        address: from.ip().to_canonical(),
    };
    let service = PeerServer::new(Connection {
        caller,
        inbox,
        surveyor,
    })
    .max_decoding_message_size(wire::MAX_MESSAGE_BYTES);
    http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(HANDSHAKE_TIMEOUT * 2)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        .await
        .map_err(io::Error::other)
}

struct Connection {
    caller: Caller,
    inbox: mpsc::Sender<Input>,
    surveyor: Surveyor,
}

impl Connection {
    async fn ask<T>(
        &self,
        input: impl FnOnce(Caller, oneshot::Sender<Result<T, Refusal>>) -> Input,
    ) -> Result<T, Status> {
        let stopping = || Status::unavailable("the hub is stopping");
        let (reply, replied) = oneshot::channel();
        let sent = self.inbox.send(input(self.caller.clone(), reply)).await;
        sent.map_err(|_| stopping())?;
        replied
            .await
            .map_err(|_| stopping())?
            .map_err(wire::refusal_to_wire)
    }
}

#[tonic::async_trait]
impl Peer for Connection {
    async fn step(
        &self,
        request: Request<peer::RaftMessage>,
    ) -> Result<Response<peer::Received>, Status> {
        let message = wire::raft_from_wire(request.into_inner());
        self.ask(|caller, reply| Input::Raft(caller, message, reply))
            .await?;
        Ok(Response::new(peer::Received {}))
    }

    async fn exchange(
        &self,
        request: Request<peer::Bulletin>,
    ) -> Result<Response<peer::Bulletin>, Status> {
        let bulletin = wire::bulletin_from_wire(request.into_inner());
        let reply = self
            .ask(|caller, reply| Input::Bulletin(caller, bulletin, reply))
            .await?;
        let reply = reply.ok_or_else(|| Status::unavailable("the members have just changed"))?;
        Ok(Response::new(wire::bulletin_to_wire(reply)))
    }

    async fn survey(&self, _: Request<peer::Question>) -> Result<Response<peer::Report>, Status> {
        let report = self.surveyor.report_to(&self.caller.node);
        let refusal = || {
            wire::refusal_to_wire(Refusal {
                kubelet_alive: false,
            })
        };
        report.map(Response::new).ok_or_else(refusal)
    }

    async fn roll_call(
        &self,
        request: Request<peer::Call>,
    ) -> Result<Response<peer::Answer>, Status> {
        let call = wire::call_from_wire(request.into_inner())
            .map_err(|error| Status::invalid_argument(format!("bad roster: {error}")))?;
        let answer = self
            .ask(|caller, reply| Input::Call(caller, call, reply))
            .await?;
        Ok(Response::new(wire::answer_to_wire(answer)))
    }
}
