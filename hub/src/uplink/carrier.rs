//! Carries a peer's connection to the API server.

use std::io;
use std::sync::Arc;

use holdfast_core::uplink::relay_pause;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::link::Link;
use super::socket::{Route, Socket};

/// A renewal passes in one piece, and so is never held back.
const SMALL: usize = 4 << 10;
const BUFFER: usize = 16 << 10;

/// A connection to the API server, opened for a peer.
pub(crate) struct Carrier {
    socket: Socket,
    own: Arc<Route>,
}

impl Carrier {
    /// Only over the node's own link, and to `wanted` only if that is one of its own addresses.
    pub(super) async fn open(link: &Link, wanted: &str) -> Option<Self> {
        let own = link.current_route().filter(|route| route.relay.is_none())?;
        let known = link.servers.iter().find(|it| it.to_string() == wanted);
        let route = own.for_peer(known.unwrap_or(&own.server).clone());
        let opening = timeout(
            link.timeouts().exchange(),
            link.dialer.tcp(&route, Arc::default()),
        );
        let socket = own
            .abandoned
            .run_until_cancelled(opening)
            .await?
            .ok()?
            .ok()?;
        Some(Self { socket, own })
    }

    /// Until either side ends, or this node's link does. Both are then reset, so that no old write
    /// arrives late.
    pub(crate) async fn carry(self, mut peer: TcpStream) {
        let Self { socket, own } = self;
        let (route, limit) = (socket.route.clone(), own.timeouts.lock().unacknowledged());
        let keepalive = socket2::TcpKeepalive::new()
            .with_time(limit)
            .with_interval(limit / 4)
            .with_retries(4);
        SockRef::from(&peer).set_tcp_keepalive(&keepalive).ok();
        let ((mut from_peer, mut to_peer), (mut from_server, mut to_server)) =
            (peer.split(), tokio::io::split(socket));
        let ending = tokio::select! {
            ending = copy(&mut from_peer, &mut to_server, &own) => ending,
            ending = copy(&mut from_server, &mut to_peer, &own) => ending,
            () = route.abandoned.cancelled() => Err(io::ErrorKind::ConnectionAborted.into()),
        };
        if ending.is_err() {
            route.abandoned.cancel();
            SockRef::from(&peer)
                .set_linger(Some(std::time::Duration::ZERO))
                .ok();
        }
    }
}

async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    own: &Route,
) -> io::Result<()> {
    let (mut buffer, mut unpaused) = (vec![0; BUFFER], 0);
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
        let idle = own.own_download.last().map(|at| at.elapsed());
        let pause = relay_pause(&own.timeouts.lock(), idle);
        unpaused = pause.map_or(0, |_| unpaused + length);
        if let Some(pause) = pause.filter(|_| unpaused >= SMALL) {
            sleep(pause * u32::try_from(std::mem::take(&mut unpaused) / SMALL).unwrap_or(1)).await;
        }
    }
}
