//! Joins a client to the runtime's own streaming server. The hub only copies bytes.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{StatusCode, Uri};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::io::ReaderStream;
use tower::BoxError;

use crate::answer::Refusal;
use crate::{body, supervisor};

pub(in crate::site_api) const SPDY: &str = "SPDY/3.1";
const PIECE: usize = 32 << 10;
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a client sends.
pub(in crate::site_api) type Input = BoxStream<'static, Bytes>;

pub(in crate::site_api) struct Session {
    /// The protocol that the streams speak inside SPDY; empty for plain text.
    pub protocol: String,
    /// What the client is sent. Dropping it ends the session.
    pub output: BoxStream<'static, io::Result<Bytes>>,
}

impl Session {
    /// The header in which the client offers protocols, and the server names its choice.
    pub const PROTOCOL_HEADER: &str = "x-stream-protocol-version";
}

/// The bytes of a connection, until it ends or fails.
pub(in crate::site_api) fn received(connection: impl AsyncRead + Send + 'static) -> Input {
    let pieces = ReaderStream::with_capacity(connection, PIECE);
    pieces
        .scan((), |(), piece| std::future::ready(piece.ok()))
        .boxed()
}

pub(super) async fn join(
    url: &str,
    protocols: &[String],
    mut input: Input,
) -> Result<Session, Refusal> {
    let switched = tokio::time::timeout(TIMEOUT, switch(url, protocols)).await;
    let (protocol, connection) =
        switched
            .unwrap_or_else(|late| Err(late.into()))
            .map_err(|cause| {
                let words =
                    format!("cannot reach the container runtime's streaming server: {cause}");
                Refusal::stated(StatusCode::BAD_GATEWAY, words)
            })?;
    let (from_runtime, mut to_runtime) = tokio::io::split(TokioIo::new(connection));
    let sending = tokio_util::task::AbortOnDropHandle::new(supervisor::short_lived(async move {
        while let Some(piece) = input.next().await {
            to_runtime.write_all(&piece).await?;
        }
        to_runtime.shutdown().await
    }));
    let output = ReaderStream::with_capacity(from_runtime, PIECE).inspect_ok(move |_| {
        let _held = &sending;
    });
    let output = output.boxed();
    Ok(Session { protocol, output })
}

async fn switch(url: &str, protocols: &[String]) -> Result<(String, Upgraded), BoxError> {
    let url: Uri = url.parse()?;
    let address = url.authority().filter(|_| url.scheme_str() == Some("http"));
    let address = address
        .ok_or("it is not on plain HTTP; switch its streaming TLS off")?
        .as_str();
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    supervisor::short_lived(connection.with_upgrades());
    let mut request = http::Request::post(url.path())
        .header(HOST, address)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, SPDY);
    for protocol in protocols {
        request = request.header(Session::PROTOCOL_HEADER, protocol);
    }
    let reply = sender.send_request(request.body(body::whole(""))?).await?;
    if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(format!("it answers {}", reply.status()).into());
    }
    let chosen = reply
        .headers()
        .get(Session::PROTOCOL_HEADER)
        .ok_or("it names no protocol")?;
    let chosen = chosen.to_str()?.to_owned();
    Ok((chosen, hyper::upgrade::on(reply).await?))
}
