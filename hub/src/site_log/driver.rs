//! The task that owns the log. It waits for its own disk, and for nothing else.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::Moment;
use holdfast_core::pool::NodeName;
use holdfast_core::site_log::{
    self, Grants, Ledger, Output, Position, Reply, Saved, SiteLog, TICK,
};
use holdfast_proto::node_pool::NodePool;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::MissedTickBehavior;

use super::courier::{self, Dispatch};
use super::handle::{Input, LogStatus};
use super::peers::Peers;
use crate::cloud::Cloud;
use crate::pool::{SiteStatus, Surveyor};
use crate::uplink::Uplink;
use crate::{state_file, supervisor};

const FORMAT: u32 = 1;
const READ_AGAIN: Duration = Duration::from_secs(5);

pub(crate) struct Parts {
    pub(crate) node_name: NodeName,
    pub(crate) file: PathBuf,
    pub(crate) cloud: Cloud,
    pub(crate) uplink: watch::Receiver<Uplink>,
    pub(crate) site: watch::Receiver<SiteStatus>,
    pub(crate) surveyor: Surveyor,
}

#[derive(Default)]
pub(super) struct Sinks {
    pub grants: watch::Sender<Arc<Grants>>,
    pub ledger: watch::Sender<Arc<Ledger>>,
    pub status: watch::Sender<Option<LogStatus>>,
    pub dispatch: watch::Sender<Option<Dispatch>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    pool: String,
    log: Saved,
}

struct Driver {
    parts: Parts,
    sinks: Sinks,
    origin: Instant,
    log: SiteLog,
    /// The one that the log is of.
    pool: String,
    /// That of the roster.
    epoch: u64,
    /// The version that the log was last handed.
    seen: Option<Arc<NodePool>>,
    published: Option<Position>,
    peers: Peers,
    waiting: HashMap<u64, oneshot::Sender<Reply>>,
    tie_break: Option<JoinHandle<()>>,
    is_disk_failing: bool,
}

pub(super) async fn run(
    parts: Parts,
    sinks: Sinks,
    inbox: mpsc::Sender<Input>,
    mut inputs: mpsc::Receiver<Input>,
) {
    let (pool, saved) = load(&parts.file).await.map(|it| (it.pool, it.log)).unzip();
    let mut driver = Driver {
        log: SiteLog::new(
            Moment::default(),
            parts.node_name.clone(),
            saved,
            fastrand::u64(1..),
        ),
        origin: Instant::now(),
        pool: pool.unwrap_or_default(),
        epoch: 0,
        seen: None,
        published: None,
        peers: Peers::new(parts.surveyor.clone(), inbox),
        waiting: HashMap::new(),
        tie_break: None,
        is_disk_failing: false,
        parts,
        sinks,
    };
    driver.parts.site.mark_changed();
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick(), if !driver.log.is_idle() => driver.log.handle_tick(driver.now()),
            Some(input) = inputs.recv() => driver.handle_input(input),
            Ok(()) = driver.parts.site.changed() => driver.read_site(),
            Ok(()) = driver.parts.cloud.pool.changed() => driver.read_cloud(),
            Ok(()) = driver.parts.uplink.changed() => driver.read_cloud(),
        }
        while let Some(output) = driver.log.poll_output() {
            driver.carry_out(output).await;
        }
        driver.publish();
    }
}

/// A file that may yet be read is waited for: to start anew is to say that it is gone for good.
async fn load(file: &Path) -> Option<Stored> {
    let mut is_reported = false;
    loop {
        match state_file::off_thread(file, |file| state_file::load(file, FORMAT)).await {
            Ok(stored) => return stored,
            Err(error @ state_file::Error::Damaged(_)) => {
                tracing::warn!(%error, "joining the site's log as a new member");
                return None;
            }
            Err(error) if !std::mem::replace(&mut is_reported, true) => {
                tracing::error!(%error, "this hub serves no site Lease until it can read that");
            }
            Err(_) => {}
        }
        tokio::time::sleep(READ_AGAIN).await;
    }
}

impl Driver {
    fn now(&self) -> Moment {
        Moment::after_origin(self.origin.elapsed())
    }

    fn handle_input(&mut self, input: Input) {
        let now = self.now();
        match input {
            Input::Operation(operation, reply) if !reply.is_closed() => {
                (self.waiting).insert(self.log.handle_operation(now, operation), reply);
            }
            Input::Operation(..) => {}
            Input::Message(from, message) => self.log.handle_message(now, &from, message),
            Input::Unable(node) => self.log.handle_unable(&node),
        }
    }

    fn read_site(&mut self) {
        let site = self.parts.site.borrow_and_update().clone();
        if let Some(pool) = site.name.filter(|pool| *pool != self.pool) {
            let name = self.parts.node_name.clone();
            self.log = SiteLog::new(self.now(), name, None, fastrand::u64(1..));
            (self.pool, self.published) = (pool, None);
            self.waiting.clear();
            self.sinks.ledger.send_replace(Arc::default());
        }
        if std::mem::replace(&mut self.epoch, site.epoch) != site.epoch {
            self.peers.forget();
        }
        (self.log).handle_members(site.members.iter().map(|it| it.as_str().into()).collect());
        self.read_cloud();
    }

    fn read_cloud(&mut self) {
        let is_up = *self.parts.uplink.borrow_and_update() == Uplink::Up;
        let seen = self.parts.cloud.pool.borrow_and_update();
        let pool = seen.object.clone().filter(|_| is_up && seen.is_current());
        drop(seen);
        self.seen = pool.filter(|pool| pool.name_any() == self.pool);
        (self.log).handle_cloud(self.now(), self.seen.as_deref().and_then(cloud_of));
    }

    async fn carry_out(&mut self, output: Output) {
        match output {
            Output::Save(log) => {
                let pool = self.pool.clone();
                let store = |file: &Path| state_file::store(file, FORMAT, &Stored { pool, log });
                let stored = state_file::off_thread(&self.parts.file, store).await;
                if let (Err(error), false) = (&stored, self.is_disk_failing) {
                    tracing::error!(%error, "this hub has no vote on site Leases until it can write");
                }
                self.is_disk_failing = stored.is_err();
                self.log.handle_saved(self.now(), stored.is_ok());
            }
            Output::Send(to, message) => drop(self.peers.send(&self.pool, to, &message).await),
            Output::Answer(id, reply) => drop(self.waiting.remove(&id).map(|it| it.send(reply))),
            Output::TieBreak(wanted) => {
                let client = self.parts.cloud.client.borrow().clone();
                if let Some((client, pool)) = client.zip(self.seen.clone())
                    && self.tie_break.as_ref().is_none_or(JoinHandle::is_finished)
                {
                    let writing = courier::break_tie(client, pool, wanted);
                    self.tie_break = Some(supervisor::short_lived(writing));
                }
            }
        }
    }

    fn publish(&mut self) {
        let has_left = self.epoch == 0 && self.parts.cloud.node.borrow().is_current();
        let grants = self.log.grants().filter(|_| !has_left).cloned();
        let grants = grants.unwrap_or_default();
        let is_used = !grants.is_empty();
        (self.sinks.grants)
            .send_if_modified(|shown| std::mem::replace(shown, grants).serial != shown.serial);
        let committed = self.log.committed();
        if let Some((position, ledger)) = committed.filter(|it| Some(it.0) != self.published) {
            self.published = Some(position);
            if ledger.version != self.sinks.ledger.borrow().version {
                self.sinks.ledger.send_replace(Arc::new(ledger.clone()));
            }
        }
        let ledger = self.sinks.ledger.borrow().clone();
        let holders = (ledger.covered()).map(|(key, it)| (key.clone(), it.lease.holder.clone()));
        let status = is_used.then(|| LogStatus {
            leader: self.log.leader().cloned(),
            voters: self.log.voters().cloned().collect(),
            holders: holders.collect(),
        });
        self.sinks
            .status
            .send_if_modified(|shown| become_and_log(shown, status));
        let is_due = is_used && self.log.is_courier() && !ledger.is_incomplete;
        let dispatch = self.published.filter(|_| is_due).map(|position| Dispatch {
            pool: self.pool.clone(),
            position,
            ledger,
        });
        let version = |it: &Option<Dispatch>| it.as_ref().map(|it| it.ledger.version);
        (self.sinks.dispatch).send_if_modified(|shown| {
            version(&std::mem::replace(shown, dispatch)) != version(shown)
        });
    }
}

/// `None` if a later release has written it in a format of its own.
fn cloud_of(pool: &NodePool) -> Option<site_log::Cloud> {
    let status = pool.status.as_ref()?;
    let grants = status
        .site_leases
        .as_ref()
        .map_or(Some(Grants::default()), |it| it.read());
    let out_of_service = status.out_of_service.iter().flatten();
    Some(site_log::Cloud {
        members: status
            .nodes
            .iter()
            .map(|it| it.name.as_str().into())
            .collect(),
        out_of_service: out_of_service.map(|it| it.as_str().into()).collect(),
        grants: Arc::new(grants?),
        tie_break: status.tie_break.as_ref().map(Into::into),
    })
}

fn become_and_log(shown: &mut Option<LogStatus>, next: Option<LogStatus>) -> bool {
    let outline = |it: &Option<LogStatus>| it.clone().map(|it| (it.leader, it.voters));
    let is_new = *shown != next;
    if is_new
        && let Some((leader, voters)) = outline(&next).filter(|_| outline(shown) != outline(&next))
    {
        let leader = leader.as_ref().map(NodeName::as_str);
        let voters = Vec::from_iter(voters.iter().map(NodeName::as_str));
        tracing::info!(
            leader,
            ?voters,
            "the site's log has changed its leader or voters"
        );
    }
    *shown = next;
    is_new
}
