//! Where the proxy and the pool meet: the kubelet's lease renewals go one way, and what the pool
//! wants written on them goes the other.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use holdfast_core::pool::Outcome;
use tokio::sync::watch;

/// The latest news of the kubelet's attempts to renew its own lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// When the kubelet was last seen making, or waiting for, the attempt.
    pub at: Instant,
    /// The lease's `leaseDurationSeconds`. A kubelet renews four times in that span.
    pub lease_duration: Duration,
    /// How far the attempt has come.
    pub outcome: Outcome,
}

/// The `holdfast.dev/` annotations that the kubelet's next renewal must carry, and no others.
pub type Testimony = BTreeMap<&'static str, String>;

/// The proxy's end.
#[derive(Clone, Debug)]
pub struct ProxyEnd {
    /// Told of each renewal when it arrives and when it ends.
    pub renewals: watch::Sender<Option<Renewal>>,
    /// Read as each renewal goes upstream.
    pub testimony: watch::Receiver<Testimony>,
}

/// The pool's end.
#[derive(Debug)]
pub struct PoolEnd {
    /// The latest renewal.
    pub renewals: watch::Receiver<Option<Renewal>>,
    /// Kept current by the pool.
    pub testimony: watch::Sender<Testimony>,
}

/// Makes the two ends.
pub fn channel() -> (ProxyEnd, PoolEnd) {
    let (renewals_in, renewals_out) = watch::channel(None);
    let (testimony_in, testimony_out) = watch::channel(Testimony::new());
    let proxy = ProxyEnd {
        renewals: renewals_in,
        testimony: testimony_out,
    };
    let pool = PoolEnd {
        renewals: renewals_out,
        testimony: testimony_in,
    };
    (proxy, pool)
}
