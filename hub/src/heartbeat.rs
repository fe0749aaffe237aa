//! Where the proxy and the pool meet: the kubelet's lease renewals go one way, and what the pool
//! wants written on them goes the other.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use holdfast_core::pool::Outcome;
use holdfast_core::pool::PAUSE;
use holdfast_proto::names::NO_WITNESS;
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

impl Renewal {
    /// Whether the lease that it asked for would still run.
    pub(crate) fn is_recent(&self) -> bool {
        self.at.elapsed() < self.lease_duration
    }
}

/// The `holdfast.dev/` annotations that the kubelet's next renewal must carry, and no others.
pub type Testimony = BTreeMap<&'static str, String>;

/// Why a hub that has just started, thawed or reconnected is no witness.
pub(crate) const CATCHING_UP: &str = "the hub has not called its peers yet";

/// The proxy's end.
#[derive(Clone, Debug)]
pub struct ProxyEnd {
    /// Told of each renewal when it arrives and when it ends.
    pub renewals: watch::Sender<Option<Renewal>>,
    testimony: watch::Receiver<(Instant, Testimony)>,
}

impl ProxyEnd {
    /// What a renewal that goes upstream now must carry.
    pub fn testimony(&self) -> Testimony {
        let (given, testimony) = &*self.testimony.borrow();
        // After a freeze, the kubelet's request may be handled before the pool's next tick.
        if given.elapsed() > PAUSE {
            return catching_up();
        }
        testimony.clone()
    }

    /// False if the pool's task has died or hangs. A mere pause is shorter.
    pub(crate) fn pool_is_ticking(&self) -> bool {
        self.testimony.borrow().0.elapsed() < PAUSE * 5
    }
}

fn catching_up() -> Testimony {
    [(NO_WITNESS, CATCHING_UP.to_owned())].into()
}

/// The pool's end.
#[derive(Debug)]
pub struct PoolEnd {
    /// The latest renewal.
    pub renewals: watch::Receiver<Option<Renewal>>,
    /// The pool's testimony and when it gave it, which it does at every tick.
    pub testimony: watch::Sender<(Instant, Testimony)>,
}

/// Makes the two ends.
pub fn channel() -> (ProxyEnd, PoolEnd) {
    let (renewals_in, renewals_out) = watch::channel(None);
    let (testimony_in, testimony_out) = watch::channel((Instant::now(), catching_up()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn testimony_from_before_a_pause_is_no_evidence() {
        let (proxy, pool) = channel();
        assert!(proxy.testimony().contains_key(NO_WITNESS));
        let ahead = Instant::now() + Duration::from_secs(3600);
        pool.testimony.send_replace((ahead, Testimony::new()));
        assert!(proxy.testimony().is_empty());
        let before = Instant::now() - PAUSE * 2;
        pool.testimony.send_replace((before, Testimony::new()));
        assert!(proxy.testimony().contains_key(NO_WITNESS));
    }
}
