//! Listening sockets that outlive the process, in systemd's file descriptor store.
//!
//! Socket units would keep them too, but would need each address of the configuration repeated.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;

use listenfd::ListenFd;
use parking_lot::Mutex;
use sd_notify::NotifyState;

use super::notify::notify;

/// What the last run left and this one has not asked for yet.
static INHERITED: Mutex<Vec<(SocketAddr, TcpListener)>> = Mutex::new(Vec::new());

/// Takes over the sockets that systemd passed. It changes the environment, so call it before
/// starting a thread.
pub fn inherit() {
    let mut passed = ListenFd::from_env();
    let sockets = (0..passed.len()).filter_map(|index| {
        let socket = passed.take_tcp_listener(index).ok()??;
        Some((socket.local_addr().ok()?, socket))
    });
    INHERITED.lock().extend(sockets);
}

/// The inherited socket at `address`, or else the one that `bind` makes.
pub(crate) fn listener(
    address: SocketAddr,
    bind: impl FnOnce() -> io::Result<TcpListener>,
) -> io::Result<tokio::net::TcpListener> {
    let inherited = INHERITED
        .lock()
        .extract_if(.., |(at, _)| *at == address)
        .next();
    let socket = match inherited {
        Some((_, socket)) => socket,
        // The configuration has changed, and an old socket may have the port. systemd closes its
        // copy a moment later, in time for the next start.
        None => bind()
            .inspect_err(|_| close(|at| at.port() == address.port()))
            .inspect(keep)?,
    };
    socket.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(socket)
}

/// Call once all listeners are open. Clients of the others would wait for ever.
pub(crate) fn close_unused() {
    close(|_| true);
}

fn keep(socket: &TcpListener) {
    let kept = socket.local_addr().and_then(|address| {
        let states = [NotifyState::FdStore, NotifyState::FdName(&name(address))];
        sd_notify::notify_with_fds(&states, &[socket.as_fd()])
    });
    if let Err(cause) = kept {
        tracing::warn!(%cause, "systemd did not take a socket; a restart will refuse connections");
    }
}

fn close(unwanted: impl Fn(&SocketAddr) -> bool) {
    for (address, _) in INHERITED.lock().extract_if(.., |(at, _)| unwanted(at)) {
        notify(&[
            NotifyState::FdStoreRemove,
            NotifyState::FdName(&name(address)),
        ]);
    }
}

/// systemd separates names with colons.
fn name(address: SocketAddr) -> String {
    address.to_string().replace(':', "_")
}
