//! Accepts connections, within bounds, and serves HTTP on them.

mod local_authority;
mod tls;

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

pub(crate) use self::local_authority::LocalAuthority;
pub(crate) use self::tls::{for_kubelet, for_pods};
use crate::proxy::{Peer, Reply};

const MAX_CONNECTIONS: usize = 1024;
const MAX_STREAMS_PER_CONNECTION: u32 = 1000;
const MAX_HEADER_SIZE: usize = 64 << 10;
/// What waits in the hub for a slow reader or writer, for each stream.
const STREAM_BUFFER: u32 = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which Go keeps an idle connection, so that it is the one to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// An address that cannot be listened on. A retry does not help.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; {remedy}, or change listen.{key}")]
pub struct BindError {
    key: &'static str,
    address: SocketAddr,
    cause: io::Error,
    remedy: String,
}

/// How a listener learns who is connecting.
#[derive(Clone)]
pub(crate) enum Door {
    /// The verifier lets no certificate in but the node's.
    Tls(TlsAcceptor),
    Plain(Peer),
}

/// `key` is the listener's name in the configuration.
pub(crate) fn bind(key: &'static str, address: SocketAddr) -> Result<TcpListener, BindError> {
    crate::systemd::listener(address, || std::net::TcpListener::bind(address)).map_err(|cause| {
        let remedy = match cause.kind() {
            ErrorKind::AddrInUse => "stop the program that has the port".into(),
            ErrorKind::AddrNotAvailable => format!("run `ip address add {} dev lo`", address.ip()),
            _ => "check the hub's privileges".into(),
        };
        BindError {
            key,
            address,
            cause,
            remedy,
        }
    })
}

pub(crate) async fn serve<Answer>(
    listener: TcpListener,
    door: Door,
    handler: impl Fn(Peer, http::Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
) where
    Answer: Future<Output = Reply> + Send + 'static,
{
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut was_full = false;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, and some will be closed.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let slot = slots.clone().try_acquire_owned();
        if slot.is_err() && !was_full {
            tracing::warn!(listener = ?listener.local_addr().ok(), "{MAX_CONNECTIONS} connections are open; closing new ones");
        }
        was_full = slot.is_err() || (was_full && slots.available_permits() < MAX_CONNECTIONS / 2);
        let Ok(slot) = slot else { continue };
        let (door, handler) = (door.clone(), handler.clone());
        tokio::spawn(async move {
            let _slot = slot;
            if let Err(cause) = admit(stream, door, handler).await {
                tracing::debug!(%cause, "a client's connection has failed");
            }
        });
    }
}

async fn admit<Answer>(
    stream: TcpStream,
    door: Door,
    handler: impl Fn(Peer, http::Request<Incoming>) -> Answer + Send + Sync + 'static,
) -> Result<(), tower::BoxError>
where
    Answer: Future<Output = Reply> + Send + 'static,
{
    stream.set_nodelay(true)?;
    // A pod that is deleted takes its network with it, and closes nothing.
    socket2::SockRef::from(&stream).set_tcp_keepalive(
        &socket2::TcpKeepalive::new()
            .with_time(IDLE_TIMEOUT)
            .with_interval(HANDSHAKE_TIMEOUT),
    )?;
    match door {
        Door::Plain(peer) => {
            timeout(HANDSHAKE_TIMEOUT, stream.readable()).await??;
            speak_http(stream, move |request| handler(peer, request)).await
        }
        Door::Tls(acceptor) => {
            let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
            let peer = if stream.get_ref().1.peer_certificates().is_some() {
                Peer::Node
            } else {
                Peer::Stranger
            };
            speak_http(stream, move |request| handler(peer, request)).await
        }
    }
}

async fn speak_http<Answer>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Fn(http::Request<Incoming>) -> Answer + Send + Sync + 'static,
) -> Result<(), tower::BoxError>
where
    Answer: Future<Output = Reply> + Send + 'static,
{
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEADER_SIZE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .max_header_list_size(MAX_HEADER_SIZE as u32)
        .max_send_buf_size(STREAM_BUFFER as usize)
        .initial_stream_window_size(STREAM_BUFFER);
    let service = hyper::service::service_fn(move |request| {
        handler(request).map(Ok::<_, Infallible>).boxed()
    });
    builder
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await
}
