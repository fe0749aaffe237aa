//! The hub's side: the addresses of one node.

mod cloud;
mod reclaim;
mod sandboxes;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

pub use cloud::Supply;
pub use reclaim::PodLifecycle;
pub use sandboxes::{AddRequest, Refusal};

use super::{Book, Counts, Family, PerFamily, Pod};
use crate::Moment;

/// A refused pod counts as waiting for this long. The kubelet tries again within 15 s.
const REFUSED_POD_WAITS: Duration = Duration::from_secs(40);
/// The cool-down once the pool's settings are gone.
const LAST_COOL_DOWN: Duration = Duration::from_secs(30);

/// One node's addresses.
///
/// Call [`handle_time`](Self::handle_time) before anything else that happens, and at least once a
/// second. After any call, store the [`book`](Self::book) if it changed, and only then pass on what
/// the call returned. If it cannot be stored, go back to a clone from before the call.
#[derive(Clone, Debug)]
pub struct WarmPool {
    book: Book,
    now: Moment,
    session: u64,
    /// The Node has been seen in this run, and not seen to be deleted.
    node_exists: bool,
    /// The newest generation of the record seen in this session.
    generation: Option<i64>,
    warm_limit: PerFamily<Option<u32>>,
    requested: PerFamily<u32>,
    targets_were_met: bool,
    /// Cool-downs start again after a restart, since no clock at a site can be trusted.
    cooling_since: BTreeMap<IpAddr, Moment>,
    refused_at: BTreeMap<String, Moment>,
    inquiries: BTreeMap<Pod, reclaim::Inquiry>,
    /// When the hub was last out of touch. Kubelets need a while after that to report addresses.
    in_touch_since: Moment,
}

impl WarmPool {
    /// Resumes from `book`, which is the default one if none was stored. `seed` must be random.
    pub fn new(now: Moment, book: Book, seed: u64) -> Self {
        Self {
            cooling_since: book.cooling.iter().map(|&it| (it, now)).collect(),
            book,
            now,
            session: seed,
            node_exists: false,
            generation: None,
            warm_limit: PerFamily::default(),
            requested: PerFamily::default(),
            targets_were_met: false,
            refused_at: BTreeMap::new(),
            inquiries: BTreeMap::new(),
            in_touch_since: now,
        }
    }

    /// What must be on disk.
    pub fn book(&self) -> &Book {
        &self.book
    }

    /// Advances the clock. `connected` says whether the cloud can be reached.
    pub fn handle_time(&mut self, now: Moment, connected: bool) {
        self.now = now;
        if !connected || self.generation.is_none() {
            self.in_touch_since = now;
        }
        let cool_down = self.cool_down();
        let cooling = &mut self.cooling_since;
        cooling.retain(|_, since| now.since(*since) < cool_down);
        self.book.cooling.retain(|it| cooling.contains_key(it));
        self.refused_at
            .retain(|_, at| now.since(*at) < REFUSED_POD_WAITS);
    }

    /// The granted addresses of one family, by state.
    pub fn counts(&self, family: Family) -> Counts {
        let assigned = self.book.assigned();
        let granted = &self.book.granted;
        let unassigned = granted.difference(&assigned).copied();
        Counts {
            used: family.count(granted.intersection(&assigned).copied()),
            warm: family.count(self.book.warm().map(|ip_config| ip_config.address)),
            cooling: family.count(unassigned.filter(|it| self.book.is_resting(it))),
            requested: self.requested[family],
        }
    }

    /// How many pods were refused an address and will ask again.
    pub fn waiting(&self) -> u32 {
        u32::try_from(self.refused_at.len()).unwrap_or(u32::MAX)
    }

    fn cool_down(&self) -> Duration {
        let settings = self.book.settings.as_ref();
        settings.map_or(LAST_COOL_DOWN, |it| it.cool_down)
    }

    fn cool(&mut self, address: IpAddr) {
        self.book.cooling.insert(address);
        self.cooling_since.insert(address, self.now);
    }
}
