//! The peer port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::passage::{self, PassageRequest};
use super::services::{Caller, Services};
use super::tls::{HANDSHAKE_TIMEOUT, Tls};
use crate::identity::hub_node;
use crate::supervisor;

/// Room for every member of the largest pool to reconnect twice before the dead ones are reaped.
const MAX_CONNECTIONS: usize = 384;
const MAX_STREAMS: u32 = 16;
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

/// Starts to answer peers.
pub fn serve(
    listener: TcpListener,
    tls: &Tls,
    services: Services,
    passages: passage::Handler,
) -> Result<(), rustls::Error> {
    let acceptor = TlsAcceptor::from(Arc::new(tls.server_config()?));
    let (listener, services) = (Arc::new(listener), Arc::new(services));
    supervisor::restarting("peer port", move || {
        accept(
            listener.clone(),
            acceptor.clone(),
            services.clone(),
            passages.clone(),
        )
    });
    Ok(())
}

async fn accept(
    listener: Arc<TcpListener>,
    acceptor: TlsAcceptor,
    services: Arc<Services>,
    passages: passage::Handler,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, from)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (acceptor, services, passages) = (acceptor.clone(), services.clone(), passages.clone());
        supervisor::short_lived(async move {
            if let Err(error) = serve_connection(stream, from, acceptor, services, passages).await {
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
    services: Arc<Services>,
    passages: passage::Handler,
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
    if stream.get_ref().1.alpn_protocol() == Some(passage::PROTOCOL) {
        passages(timeout(HANDSHAKE_TIMEOUT, PassageRequest::read(caller, stream)).await??);
        return Ok(());
    }
    let service = service_fn(move |request| {
        let (services, caller) = (services.clone(), caller.clone());
        async move { services.answer(caller, request).await }
    });
    http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .keep_alive_interval(KEEP_ALIVE)
        .keep_alive_timeout(HANDSHAKE_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}
