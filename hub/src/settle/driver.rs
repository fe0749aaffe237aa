//! Drives [`Settling`] with the uplink, the kubelet's renewals, the `NodePool` and a file.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::policy::{DEFAULT_SETTLE, Settling};
use holdfast_proto::node_pool::NodePool;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::gate::{Gate, OutageStatus};
use crate::cloud::Cloud;
use crate::journal::{Earlier, Journal};
use crate::pool::SiteStatus;
use crate::uplink::Uplink;

const TICK: Duration = Duration::from_millis(500);

/// On disk for as long as an outage lasts.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Saved {
    since: Timestamp,
}

pub(crate) struct Inputs {
    pub(crate) uplink: watch::Receiver<Uplink>,
    pub(crate) cloud: Cloud,
    /// Names the pool after a reboot in the dark, when the cloud cannot.
    pub(crate) site: watch::Receiver<SiteStatus>,
}

pub(crate) struct Driver {
    settling: Settling,
    origin: Instant,
    saved: Option<Saved>,
    journal: Journal<Saved>,
    earlier: Earlier<Saved>,
    outage: watch::Sender<Option<OutageStatus>>,
    settled: watch::Sender<Uplink>,
    waivers: Arc<Notify>,
    /// The lease's duration at each stored renewal.
    renewals: watch::Receiver<Duration>,
}

impl Driver {
    /// The gate is closed from the start if `file` tells of an outage.
    pub(crate) async fn open(file: PathBuf) -> (Self, Gate) {
        let (journal, earlier) = Journal::open(file, "the outage's start").await;
        let (renewed, renewals) = watch::channel(Duration::ZERO);
        let mut driver = Self {
            settling: Settling::new(Moment::default()),
            origin: Instant::now(),
            saved: None,
            journal,
            earlier,
            outage: watch::Sender::new(None),
            settled: watch::Sender::new(Uplink::Down),
            waivers: Arc::default(),
            renewals,
        };
        if let Some(saved) = driver.earlier.at_once() {
            driver.recall(saved);
            driver.publish(Uplink::Down);
        }
        let gate = Gate {
            outage: driver.outage.subscribe(),
            settled: driver.settled.subscribe(),
            waivers: driver.waivers.clone(),
            renewals: renewed,
        };
        (driver, gate)
    }

    pub(crate) async fn run(mut self, mut inputs: Inputs) {
        loop {
            let (now, uplink) = (self.now(), *inputs.uplink.borrow_and_update());
            self.read_pool(&inputs);
            self.settling.handle_uplink(now, uplink == Uplink::Up);
            self.settling.handle_tick(now);
            self.publish(uplink);
            tokio::select! {
                () = sleep(TICK) => {}
                Ok(()) = inputs.uplink.changed() => {}
                Ok(()) = self.renewals.changed() => {
                    let interval = *self.renewals.borrow_and_update() / 4;
                    self.settling.handle_renewal(self.now(), interval);
                }
                () = self.waivers.notified() => {
                    tracing::info!("the cloud's changes apply at an operator's wish");
                    self.settling.handle_waiver();
                }
                Some(saved) = self.earlier.late() => self.recall(saved),
            }
        }
    }

    fn now(&self) -> Moment {
        Moment::after_origin(self.origin.elapsed())
    }

    fn recall(&mut self, saved: Saved) {
        self.saved = Some(saved);
        self.settling.handle_recalled_outage();
    }

    /// Only the cloud's word takes the node out of its pool; a roster may be slow to load.
    fn read_pool(&mut self, inputs: &Inputs) {
        let is_outside = inputs.cloud.is_outside_pools();
        let pool = inputs.cloud.pool.borrow();
        match &pool.object {
            _ if is_outside => self.settling.handle_pool(None),
            Some(pool) => self.settling.handle_pool(Some(settle_of(pool))),
            None if pool.is_current() => self.settling.handle_pool(None),
            None if inputs.site.borrow().name.is_some() => {
                self.settling.handle_pool(Some(DEFAULT_SETTLE));
            }
            None => {}
        }
    }

    fn publish(&mut self, uplink: Uplink) {
        let outage = self.settling.outage();
        if outage.is_some() != self.saved.is_some() {
            let since = Timestamp::now();
            self.saved = outage.map(|_| Saved { since });
            self.journal.save(self.saved);
            match outage {
                Some(_) => tracing::info!("the cloud's changes wait until the uplink has held"),
                None => tracing::info!("the outage is over, and the cloud's changes apply"),
            }
        }
        let defers_changes = self.settling.defers();
        let status = outage.zip(self.saved).map(|(outage, saved)| OutageStatus {
            since: saved.since,
            flickers: outage.flickers,
            settle_seconds: self.settling.settle().unwrap_or_default().as_secs(),
            defers_changes,
        });
        let settled = if defers_changes { Uplink::Down } else { uplink };
        (self.outage).send_if_modified(|old| std::mem::replace(old, status) != status);
        (self.settled).send_if_modified(|old| std::mem::replace(old, settled) != settled);
    }
}

fn settle_of(pool: &NodePool) -> Duration {
    let given = pool.spec.settle.as_deref();
    let given = given.and_then(|text| holdfast_proto::duration::parse(text)?.try_into().ok());
    given.unwrap_or(DEFAULT_SETTLE)
}
