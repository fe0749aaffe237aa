//! Accepts connections, within bounds.

mod arrival;
mod connection;
mod occupancy;
mod tls;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::arrival::{Arrival, Peer};
pub(crate) use self::connection::Handler;
pub(crate) use self::occupancy::NODE;
use self::occupancy::Occupancy;
pub(crate) use self::tls::{Acceptor, for_kubelet, for_pods};
use crate::supervisor;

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

    /// The node's own connections stay on the present thread, and all others move to `strangers`.
    pub(crate) fn serve(
        &self,
        listener: TcpListener,
        acceptor: Acceptor,
        handler: Handler,
        strangers: Handle,
    ) {
        let (closing, accept) = (
            self.closing(),
            self.clone().accept(listener, acceptor, handler, strangers),
        );
        supervisor::essential("listener", async move {
            closing.run_until_cancelled(accept).await;
            // A stop is no failure.
            std::future::pending::<()>().await;
        });
    }

    /// Accepts no more, and gives the requests in flight a moment to finish.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        let _ = timeout(DRAIN_TIMEOUT, self.connections.wait()).await;
    }

    async fn accept(
        self,
        listener: TcpListener,
        acceptor: Acceptor,
        handler: Handler,
        strangers: Handle,
    ) {
        let occupancy = Occupancy::default();
        loop {
            let Ok((stream, from)) = listener.accept().await else {
                // Out of file descriptors, most likely, and some will be closed.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (place, tracked) = (occupancy.admit(from.ip()), self.connections.token());
            let (occupant, evicted) = (place.occupant.clone(), place.occupant.evicted.clone());
            let opening = connection::open(
                stream,
                occupant,
                acceptor.clone(),
                handler.clone(),
                self.closing(),
            );
            let strangers = strangers.clone();
            supervisor::short_lived(async move {
                let opened = evicted.run_until_cancelled(Box::pin(opening)).await?;
                let (peer, conversation) = opened.inspect_err(log_failure).ok()?;
                let _moved = (peer != Peer::Node).then(|| strangers.enter());
                Some(supervisor::short_lived(async move {
                    let _held = (place, tracked);
                    evicted
                        .run_until_cancelled(conversation)
                        .await?
                        .inspect_err(log_failure)
                        .ok()
                }))
            });
            // An evicted connection gives its file descriptor back before the next takes one.
            tokio::task::yield_now().await;
        }
    }
}

fn log_failure(cause: &tower::BoxError) {
    tracing::debug!(%cause, "a client's connection has failed");
}
