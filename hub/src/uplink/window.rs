//! Tells the kernel how large a receive window to offer.

use holdfast_core::uplink::{Timeouts, Window};
use nix::sys::socket::setsockopt;
use nix::{setsockopt_impl, sockopt_impl};
use tokio::net::TcpStream;
use tokio::time::Instant;

/// The largest that TCP can offer.
const LARGEST: usize = 1 << 30;

sockopt_impl!(
    WindowClamp,
    SetOnly,
    libc::IPPROTO_TCP,
    libc::TCP_WINDOW_CLAMP,
    usize
);

pub(super) struct ReceiveWindow {
    window: Window,
    last_received: Instant,
    packet_bytes: Option<u32>,
}

impl ReceiveWindow {
    pub(super) fn new(stream: &TcpStream) -> Self {
        Self {
            window: Window::default(),
            last_received: Instant::now(),
            packet_bytes: socket2::SockRef::from(stream).tcp_mss().ok(),
        }
    }

    /// It is set each time, as the kernel's own tuning writes over it. A kernel that will not have
    /// it leaves the download as it was.
    pub(super) fn follow(&mut self, stream: &TcpStream, bytes: usize, timeouts: &Timeouts) {
        let Some(packet) = self.packet_bytes else {
            return;
        };
        let now = Instant::now();
        let pause = now - std::mem::replace(&mut self.last_received, now);
        let window = (self.window).handle_received(pause, bytes, packet as usize, timeouts);
        let _ = setsockopt(stream, WindowClamp, &window.min(LARGEST));
    }
}
