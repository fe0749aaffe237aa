//! A link that delays and loses frames, between two tap devices: not every kernel has netem.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Impairment, ip, wiring};

const MAX_IN_FLIGHT: usize = 8192;
const MAX_FRAME: usize = 2048;
const MAX_ROUND_TRIP: Duration = Duration::from_secs(600);
const STOP_CHECK: Duration = Duration::from_millis(100);

/// A bridge whose only way to the cloud is impaired.
pub(super) struct SlowLink {
    bridge: String,
    impairment: Impairment,
    stop: Arc<AtomicBool>,
    carrier: Option<JoinHandle<()>>,
}

impl SlowLink {
    pub(super) fn start(host: u16, impairment: Impairment) -> Result<Self> {
        ensure!(
            (0.0..=1.0).contains(&impairment.loss),
            "the loss must be between 0 and 100 %"
        );
        ensure!(
            impairment.round_trip <= MAX_ROUND_TRIP,
            "the round trip must be 10 minutes at most"
        );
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
        let carrier = Some(std::thread::spawn(move || {
            carry(&taps, impairment, &stopped)
        }));
        Ok(Self {
            bridge,
            impairment,
            stop,
            carrier,
        })
    }

    pub(super) fn bridge(&self) -> &str {
        &self.bridge
    }

    pub(super) fn impairment(&self) -> Impairment {
        self.impairment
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

fn carry(taps: &[File; 2], impairment: Impairment, stop: &AtomicBool) {
    let mut in_flight: VecDeque<(Instant, &File, Vec<u8>)> = VecDeque::new();
    let mut buffer = [0; MAX_FRAME];
    while !stop.load(Ordering::Relaxed) {
        let next = in_flight
            .front()
            .map(|(due, ..)| due.saturating_duration_since(Instant::now()));
        let pause = next
            .unwrap_or(STOP_CHECK)
            .clamp(Duration::from_millis(1), STOP_CHECK);
        let mut readable = taps
            .each_ref()
            .map(|tap| PollFd::new(tap.as_fd(), PollFlags::POLLIN));
        let _ = poll(
            &mut readable,
            PollTimeout::try_from(pause).unwrap_or(PollTimeout::ZERO),
        );
        for (mut from, to) in [(&taps[0], &taps[1]), (&taps[1], &taps[0])] {
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if fastrand::f64() >= impairment.loss && in_flight.len() < MAX_IN_FLIGHT {
                    let due = Instant::now() + impairment.round_trip / 2;
                    in_flight.push_back((due, to, buffer[..length].to_vec()));
                }
            }
        }
        while let Some((_, mut to, frame)) =
            in_flight.pop_front_if(|(due, ..)| *due <= Instant::now())
        {
            // A frame that the tap refuses is one more lost frame.
            let _ = to.write(&frame);
        }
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
