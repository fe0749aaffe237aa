//! What a cluster is like before its first fault.

use std::time::Duration;

use holdfast_core::policy::PoolRules;

use super::world::{Ms, SECOND};

/// The stock controller's default: it taints one node of a zone in this time.
const STOCK_TAINT_PAUSE: Ms = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    pub interval: Ms,
    pub node_grace: Ms,
    pub toleration_seconds: i64,
}

impl Timings {
    pub const COMPRESSED: Self = Self {
        interval: 2 * SECOND,
        node_grace: 20 * SECOND,
        toleration_seconds: 5,
    };
    /// Tolerations are shorter than Kubernetes' 300 s, which only makes a wrong eviction easier.
    pub const PRODUCTION: Self = Self {
        interval: 10 * SECOND,
        node_grace: 50 * SECOND,
        toleration_seconds: 15,
    };

    /// By then each hub has its certificate, and the cloud knows whom it hears.
    pub fn formed(self) -> Ms {
        self.interval + 28 * SECOND
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub size: usize,
    pub timings: Timings,
    pub has_bad_links: bool,
    /// So many of the last nodes begin in the second pool.
    pub second_site: usize,
    pub rules: PoolRules,
    /// Between two taints of the stock controller. With none, a wrong eviction comes soonest.
    pub taint_pause: Ms,
    /// A bit for each node that has autonomy for ever.
    pub autonomous: u128,
    /// This node gets its hub only when the faults end.
    pub hubless: Option<usize>,
    /// This node's peer port is closed until then.
    pub firewalled: Option<usize>,
}

impl Setup {
    /// One pool, with Kubernetes' defaults.
    pub fn plain(size: usize, timings: Timings) -> Self {
        Self {
            size,
            timings,
            has_bad_links: false,
            second_site: 0,
            rules: PoolRules::default(),
            taint_pause: STOCK_TAINT_PAUSE,
            autonomous: 0,
            hubless: None,
            firewalled: None,
        }
    }

    pub fn draw(has_bad_links: bool, rng: &mut fastrand::Rng) -> Self {
        let timings = match rng.u8(..3) {
            0 => Timings::PRODUCTION,
            _ => Timings::COMPRESSED,
        };
        let size = match rng.u16(..1000) {
            0 => rng.usize(20..=100),
            1..10 => rng.usize(10..20),
            10..200 => rng.usize(6..=9),
            _ => rng.usize(1..=5),
        };
        let limit = Duration::from_millis(3 * timings.interval + 20 * SECOND);
        let (autonomy, max_hold) = match rng.u8(..16) {
            0 => (false, None),
            1 => (true, Some(limit)),
            _ => (true, None),
        };
        let has_two_sites = !autonomy || max_hold.is_some() || rng.u8(..16) == 0;
        Self {
            has_bad_links,
            second_site: if has_two_sites { size / 2 } else { 0 },
            rules: PoolRules { autonomy, max_hold },
            taint_pause: if rng.bool() { STOCK_TAINT_PAUSE } else { 0 },
            autonomous: rng.u128(..) & rng.u128(..) & rng.u128(..),
            hubless: (rng.u8(..16) == 0).then(|| rng.usize(..size)),
            firewalled: (rng.u8(..16) == 0).then(|| rng.usize(..size)),
            ..Self::plain(size, timings)
        }
    }
}
