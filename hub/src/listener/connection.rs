//! Serves HTTP/1.1 or HTTP/2 on one connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::arrival::{Arrival, Peer};
use super::occupancy::Occupant;
use super::tls::Acceptor;
use crate::body::Reply;
use crate::local_authority::SITE_USER;
use crate::node_credential::subject_and_expiry;

const MAX_STREAMS_PER_CONNECTION: u32 = 1000;
const MAX_HEADER_SIZE: usize = 64 << 10;
/// What waits in the hub for a slow reader or writer, for each stream.
const STREAM_BUFFER: u32 = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which Go keeps an idle connection, so that it is the one to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Answers the requests of one listener.
pub(crate) type Handler = Arc<dyn Fn(Arrival, Incoming) -> BoxFuture<'static, Reply> + Send + Sync>;

/// A connection's life after its handshake.
pub(super) type Conversation = BoxFuture<'static, Result<(), BoxError>>;

/// Finds who is connecting. No request is read until the conversation is polled.
pub(super) async fn open(
    stream: TcpStream,
    occupant: Arc<Occupant>,
    acceptor: Acceptor,
    handler: Handler,
    closing: CancellationToken,
) -> Result<(Peer, Conversation), BoxError> {
    stream.set_nodelay(true)?;
    // A pod that is deleted takes its network with it, and closes nothing.
    SockRef::from(&stream).set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(IDLE_TIMEOUT)
            .with_interval(HANDSHAKE_TIMEOUT),
    )?;
    match acceptor {
        Acceptor::Plain(peer) => {
            timeout(HANDSHAKE_TIMEOUT, stream.readable()).await??;
            Ok((peer, speak_http(stream, peer, occupant, handler, closing)))
        }
        Acceptor::Tls(acceptor) => {
            let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
            let certificate = stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first);
            let peer = match certificate.map(subject_and_expiry) {
                Some(Some((name, _))) if name == SITE_USER => Peer::Technician,
                Some(_) => Peer::Node,
                None => Peer::Stranger,
            };
            Ok((peer, speak_http(stream, peer, occupant, handler, closing)))
        }
    }
}

/// Not `async`: rustc cannot prove hyper's connection `Send` across an await.
fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    occupant: Arc<Occupant>,
    handler: Handler,
    closing: CancellationToken,
) -> Conversation {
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
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let is_head = head.method == http::Method::HEAD;
        let reply = handler(Arrival::new(peer, occupant.clone(), head), body);
        reply
            .map(move |reply| {
                Ok::<_, Infallible>(if is_head { without_body(reply) } else { reply })
            })
            .boxed()
    });
    let mut connection = Box::pin(
        builder
            .serve_connection_with_upgrades(TokioIo::new(stream), service)
            .into_owned(),
    );
    let mut closing = Box::pin(closing.cancelled_owned().fuse());
    Box::pin(poll_fn(move |context| {
        if closing.as_mut().poll(context).is_ready() {
            connection.as_mut().graceful_shutdown();
        }
        connection.as_mut().poll(context)
    }))
}

/// Over HTTP/2, hyper would send the body of an answer to HEAD, which clients take for an error.
fn without_body(reply: Reply) -> Reply {
    reply.map(|_| crate::body::whole(""))
}
