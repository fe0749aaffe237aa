//! How much a download may have under way, so that it leaves a thin link's queue short.
//!
//! TCP fills whatever queue there is, and the answer to a renewal then waits behind it, or is lost.

use std::time::Duration;

use super::timeouts::Timeouts;

/// With fewer, one lost packet could be found only by a time-out.
const FEWEST_PACKETS: usize = 8;

/// The receive window of one connection: what it has received of late.
///
/// On a link with room to spare that grows with each round trip, as TCP's own window does. On a
/// full one it settles at what the link carries in [`Timeouts::in_flight`].
#[derive(Debug, Default)]
pub struct Window {
    recent_bytes: f64,
}

impl Window {
    /// Takes `bytes` that came `pause` after the last ones. Returns the window, in bytes.
    pub fn handle_received(
        &mut self,
        pause: Duration,
        bytes: usize,
        packet_bytes: usize,
        timeouts: &Timeouts,
    ) -> usize {
        let kept = (-pause.div_duration_f64(timeouts.in_flight())).exp();
        self.recent_bytes = self.recent_bytes * kept + bytes as f64;
        (self.recent_bytes as usize).max(packet_bytes * FEWEST_PACKETS)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const PACKET: usize = 1400;

    /// A sender that fills the window, for two minutes. Returns the share of the link that was
    /// used in the second, and the longest wait in its queue, in seconds.
    fn download(bytes_per_second: f64, round_trip: f64) -> (f64, f64) {
        let timeouts = Timeouts::at(Duration::from_secs_f64(round_trip));
        let (mut window, mut allowed) = (Window::default(), PACKET);
        let (mut now, mut free_at, mut longest_wait) = (0.0, 0.0_f64, 0.0_f64);
        let (mut arrivals, mut received) = (VecDeque::new(), 0);
        while now < 120.0 {
            while (arrivals.len() + 1) * PACKET <= allowed {
                longest_wait = longest_wait.max(free_at - now);
                free_at = free_at.max(now) + PACKET as f64 / bytes_per_second;
                arrivals.push_back(free_at + round_trip);
            }
            let arrival = arrivals.pop_front().unwrap();
            let pause = Duration::from_secs_f64(arrival - now);
            allowed = window.handle_received(pause, PACKET, PACKET, &timeouts);
            now = arrival;
            received += if now > 60.0 { PACKET } else { 0 };
        }
        (received as f64 / 60.0 / bytes_per_second, longest_wait)
    }

    #[test]
    fn a_download_fills_the_link_but_not_its_queue() {
        for rate in [8e3, 32e3, 250e3] {
            for round_trip in [0.001, 0.05, 0.6, 1.0, 4.0] {
                let (used, wait) = download(rate, round_trip);
                assert!(used > 0.95, "{used} of {rate} B/s at {round_trip} s");
                let most = 1.5 + round_trip / 2.0;
                assert!(wait < most, "{wait} s at {rate} B/s and {round_trip} s");
            }
        }
    }
}
