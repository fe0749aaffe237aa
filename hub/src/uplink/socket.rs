//! A TCP connection that reports signs of life, and fails as soon as its route is given up.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use holdfast_core::uplink::Timeouts;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::records::Records;
use super::window::ReceiveWindow;
use crate::config::Server;

/// Bookmarks and most heartbeats come in less.
const FULL_PACKET: usize = 1000;
/// So many bytes in full packets on one connection are a download.
const DOWNLOAD: usize = 4 << 10;

/// When something last happened.
#[derive(Default)]
pub(super) struct Mark(Mutex<Option<Instant>>);

impl Mark {
    pub(super) fn set(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub(super) fn last(&self) -> Option<Instant> {
        *self.0.lock()
    }

    pub(super) fn after(&self, earlier: Instant) -> Option<Instant> {
        self.last().filter(|last| *last > earlier)
    }
}

/// The signs of life of one connection.
#[derive(Default)]
pub(super) struct Pulse {
    pub(super) heard: Mark,
    pub(super) downloaded: Mark,
}

/// One spell of using one address. All its connections end with it.
pub(super) struct Route {
    pub(super) server: Server,
    /// The peer that it leads through.
    pub(super) relay: Option<Arc<str>>,
    pub(super) abandoned: CancellationToken,
    /// It takes no new requests, and will be abandoned soon.
    pub(super) is_superseded: AtomicBool,
    /// On any of its connections, or on those that are carried for peers.
    pub(super) downloaded: Arc<Mark>,
    pub(super) own_download: Mark,
    pub(super) timeouts: Arc<Mutex<Timeouts>>,
}

impl Route {
    pub(super) fn new(
        server: Server,
        relay: Option<Arc<str>>,
        timeouts: Arc<Mutex<Timeouts>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            server,
            relay,
            abandoned: CancellationToken::new(),
            is_superseded: AtomicBool::new(false),
            downloaded: Arc::default(),
            own_download: Mark::default(),
            timeouts,
        })
    }

    /// For one connection of a peer's, which ends with this route.
    pub(super) fn for_peer(&self, server: Server) -> Arc<Self> {
        Arc::new(Self {
            server,
            relay: None,
            abandoned: self.abandoned.child_token(),
            is_superseded: AtomicBool::new(false),
            downloaded: self.downloaded.clone(),
            own_download: Mark::default(),
            timeouts: self.timeouts.clone(),
        })
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.abandoned.is_cancelled() && !self.is_superseded.load(Ordering::Relaxed)
    }
}

pub(super) struct Socket {
    stream: TcpStream,
    pub(super) route: Arc<Route>,
    pulse: Arc<Pulse>,
    abandoned: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Bytes since the last mark of a download.
    received: usize,
    records: Records,
    /// Whether a packet of those was full, which no lease's is, however near it comes.
    has_full_packet: bool,
    window: ReceiveWindow,
    user_timeout: Duration,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, route: Arc<Route>, pulse: Arc<Pulse>) -> Self {
        let abandoned = Box::pin(route.abandoned.clone().cancelled_owned());
        Self {
            window: ReceiveWindow::new(&stream),
            stream,
            route,
            pulse,
            abandoned,
            received: 0,
            records: Records::default(),
            has_full_packet: false,
            user_timeout: Duration::ZERO,
        }
    }

    /// Ends one connection that has died on a live link, as when a NAT has forgotten it.
    fn follow_round_trip(&mut self) -> io::Result<()> {
        let wanted = self.route.timeouts.lock().unacknowledged();
        if std::mem::replace(&mut self.user_timeout, wanted) != wanted {
            socket2::SockRef::from(&self.stream).set_tcp_user_timeout(Some(wanted))?;
        }
        Ok(())
    }

    fn count(&mut self, bytes: &[u8]) {
        self.pulse.heard.set();
        self.has_full_packet |= self.records.end_within_one(bytes);
        if bytes.len() >= FULL_PACKET {
            self.received += bytes.len();
        }
        if self.received >= DOWNLOAD {
            let (received, timeouts) = (
                std::mem::take(&mut self.received),
                *self.route.timeouts.lock(),
            );
            self.window.follow(&self.stream, received, &timeouts);
            self.pulse.downloaded.set();
            self.route.own_download.set();
            // That excuses late probes, which a link that drops full packets must not be.
            if std::mem::take(&mut self.has_full_packet) {
                self.route.downloaded.set();
            }
        }
    }

    fn live(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        if self.route.abandoned.is_cancelled() || self.abandoned.as_mut().poll(context).is_ready() {
            return Err(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "the uplink is down",
            ));
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Else the kernel would deliver old writes, such as a lease renewal, when the link returns.
        if self.route.abandoned.is_cancelled() {
            let _ = socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.live(context)?.poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.count(&buffer.filled()[before..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.follow_round_trip()?;
        self.live(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
