//! A link that delays, queues and loses frames, between two tap devices: not every kernel has netem.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::faults::Shape;
use super::{ip, wiring};

const MAX_IN_FLIGHT: usize = 8192;
const MAX_FRAME: usize = 2048;
const ETHERNET_HEADER: usize = 14;
/// What waits for a thin link: eight seconds' worth at 64 kbit/s.
const QUEUE_BYTES: usize = 64 << 10;
const STOP_CHECK: Duration = Duration::from_millis(100);

/// A bridge whose only way to the cloud is impaired.
pub(super) struct SlowLink {
    bridge: String,
    shape: Shape,
    stop: Arc<AtomicBool>,
    carrier: Option<JoinHandle<()>>,
}

impl SlowLink {
    pub(super) fn start(host: u16, shape: Shape) -> Result<Self> {
        let [bridge, near, far] = ["slow", "near", "far"].map(|role| format!("{role}{host}"));
        let taps = [open_tap(&near)?, open_tap(&far)?];
        ip::run(
            &[
                wiring::add_bridge(&bridge),
                wiring::plug(&near, Some(&bridge)),
                wiring::plug(&far, Some(wiring::WAN)),
            ]
            .concat(),
        )?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let carrier = Some(std::thread::spawn(move || carry(&taps, shape, &stopped)));
        Ok(Self {
            bridge,
            shape,
            stop,
            carrier,
        })
    }

    pub(super) fn bridge(&self) -> &str {
        &self.bridge
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        // The taps vanish with the thread that has them open.
        let _ = self.carrier.take().map(JoinHandle::join);
        if let Err(error) = ip::run(&format!("link del {}\n", self.bridge)) {
            eprintln!("{error:#}");
        }
    }
}

/// One direction of the link.
struct Lane<'a> {
    from: &'a File,
    to: &'a File,
    /// When all that is queued will have been sent.
    free_at: Instant,
    in_flight: VecDeque<(Instant, Vec<u8>)>,
}

impl Lane<'_> {
    fn carry(&mut self, shape: Shape) {
        let mut buffer = [0; MAX_FRAME];
        while let Ok(length @ 1..) = self.from.read(&mut buffer) {
            if let Some(due) = self.admit(length.saturating_sub(ETHERNET_HEADER), shape) {
                self.in_flight.push_back((due, buffer[..length].to_vec()));
            }
        }
        while let Some((_, frame)) =
            (self.in_flight).pop_front_if(|(due, _)| *due <= Instant::now())
        {
            // A frame that the tap refuses is one more lost frame.
            let _ = self.to.write(&frame);
        }
    }

    /// When a packet arrives, if it does.
    fn admit(&mut self, bytes: usize, shape: Shape) -> Option<Instant> {
        let time_for = |bytes: usize| {
            let seconds = |rate| (bytes * 8) as f64 / rate as f64;
            Duration::from_secs_f64(shape.bits_per_second.map_or(0.0, seconds))
        };
        let now = Instant::now();
        if shape.packet_bytes.is_some_and(|most| bytes > most.into())
            || self.free_at > now + time_for(QUEUE_BYTES)
            || self.in_flight.len() >= MAX_IN_FLIGHT
        {
            return None;
        }
        self.free_at = self.free_at.max(now) + time_for(bytes);
        match shape.impairment {
            Some(how) => (fastrand::f64() >= how.loss).then(|| self.free_at + how.round_trip / 2),
            None => Some(self.free_at),
        }
    }
}

fn carry(taps: &[File; 2], shape: Shape, stop: &AtomicBool) {
    let mut lanes = [(&taps[0], &taps[1]), (&taps[1], &taps[0])].map(|(from, to)| Lane {
        from,
        to,
        free_at: Instant::now(),
        in_flight: VecDeque::new(),
    });
    while !stop.load(Ordering::Relaxed) {
        let next = lanes.iter().filter_map(|lane| lane.in_flight.front());
        let next = next.map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let pause = (next.min().unwrap_or(STOP_CHECK)).clamp(Duration::from_millis(1), STOP_CHECK);
        let mut readable = taps
            .each_ref()
            .map(|tap| PollFd::new(tap.as_fd(), PollFlags::POLLIN));
        let _ = poll(
            &mut readable,
            PollTimeout::try_from(pause).unwrap_or(PollTimeout::ZERO),
        );
        lanes.iter_mut().for_each(|lane| lane.carry(shape));
    }
}

#[allow(
    unsafe_code,
    reason = "a tap is made with an ioctl, for which nix has no safe wrapper"
)]
fn open_tap(name: &str) -> Result<File> {
    let tap = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/net/tun")
        .context("a slow link needs /dev/net/tun; run as root, or `sudo chmod 666 /dev/net/tun`")?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: (libc::IFF_TAP | libc::IFF_NO_PI).try_into()?,
        },
    };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1]
        .iter_mut()
        .zip(name.bytes())
    {
        *slot = libc::c_char::from_ne_bytes([byte]);
    }
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, which outlives the call.
    let outcome = unsafe { libc::ioctl(tap.as_raw_fd(), libc::TUNSETIFF, &raw mut request) };
    nix::Error::result(outcome).context("cannot make a tap device")?;
    Ok(tap)
}
