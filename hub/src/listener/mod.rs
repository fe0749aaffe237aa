//! Accepts connections, within bounds.

mod connection;
mod local_authority;
mod tls;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::local_authority::LocalAuthority;
pub(crate) use self::tls::{for_kubelet, for_pods};
use crate::proxy::{Peer, Reply};

const MAX_CONNECTIONS: usize = 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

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

/// Answers the requests of one listener.
pub(crate) type Handler =
    Arc<dyn Fn(Peer, http::Request<Incoming>) -> BoxFuture<'static, Reply> + Send + Sync>;

/// The listeners and their connections, which stop together.
#[derive(Clone, Default)]
pub(crate) struct Listeners {
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Listeners {
    /// Cancelled when the hub begins to stop.
    pub(crate) fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    pub(crate) fn serve(&self, listener: TcpListener, door: Door, handler: Handler) {
        tokio::spawn(
            self.closing()
                .run_until_cancelled_owned(self.clone().accept(listener, door, handler)),
        );
    }

    /// Accepts no more, and gives the requests in flight a moment to finish.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        let _ = timeout(DRAIN_TIMEOUT, self.connections.wait()).await;
    }

    async fn accept(self, listener: TcpListener, door: Door, handler: Handler) {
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
            was_full =
                slot.is_err() || (was_full && slots.available_permits() < MAX_CONNECTIONS / 2);
            let Ok(slot) = slot else { continue };
            let served = connection::serve(stream, door.clone(), handler.clone(), self.closing());
            self.connections.spawn(async move {
                let _slot = slot;
                if let Err(cause) = served.await {
                    tracing::debug!(%cause, "a client's connection has failed");
                }
            });
        }
    }
}
