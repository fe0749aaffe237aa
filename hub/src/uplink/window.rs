//! Tells the kernel how large a receive window to offer.

use std::time::Duration;

use holdfast_core::uplink::{Timeouts, Window};
use nix::sys::socket::setsockopt;
use nix::{setsockopt_impl, sockopt_impl};
use tokio::net::TcpStream;
use tokio::time::Instant;

/// The largest that TCP can offer.
const LARGEST: usize = 1 << 30;
/// The kernel's own tuning writes over the window, so even a steady one is set this often.
const REPEAT: Duration = Duration::from_millis(250);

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
    /// What the kernel was last told, and when.
    offered: (usize, Instant),
}

impl ReceiveWindow {
    pub(super) fn new(stream: &TcpStream) -> Self {
        Self {
            window: Window::default(),
            last_received: Instant::now(),
            packet_bytes: socket2::SockRef::from(stream).tcp_mss().ok(),
            offered: (0, Instant::now()),
        }
    }

    /// A kernel that will not have it leaves the download as it was.
    pub(super) fn follow(&mut self, stream: &TcpStream, bytes: usize, timeouts: &Timeouts) {
        let Some(packet) = self.packet_bytes else {
            return;
        };
        let now = Instant::now();
        let pause = now - std::mem::replace(&mut self.last_received, now);
        let window = (self.window).handle_received(pause, bytes, packet as usize, timeouts);
        let (offered, at) = self.offered;
        if now - at >= REPEAT || window.abs_diff(offered) > offered / 8 {
            self.offered = (window, now);
            let _ = setsockopt(stream, WindowClamp, &window.min(LARGEST));
        }
    }
}
