//! A TCP connection that reports signs of life, and fails as soon as its route is given up.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::config::Server;

/// One spell of using one address. All its connections end with it.
pub(super) struct Route {
    pub(super) server: Server,
    pub(super) abandoned: CancellationToken,
    last_heard: Mutex<Instant>,
}

impl Route {
    pub(super) fn new(server: Server) -> Arc<Self> {
        Arc::new(Self {
            server,
            abandoned: CancellationToken::new(),
            last_heard: Mutex::new(Instant::now()),
        })
    }

    /// When a byte last arrived on any of its connections.
    pub(super) fn last_heard(&self) -> Instant {
        *self.last_heard.lock()
    }
}

pub(super) struct Socket {
    stream: TcpStream,
    route: Arc<Route>,
    abandoned: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, route: Arc<Route>) -> Self {
        let abandoned = Box::pin(route.abandoned.clone().cancelled_owned());
        Self {
            stream,
            route,
            abandoned,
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
            let _ =
                socket2::SockRef::from(&self.stream).set_linger(Some(std::time::Duration::ZERO));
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
            *self.route.last_heard.lock() = Instant::now();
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
        self.live(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
