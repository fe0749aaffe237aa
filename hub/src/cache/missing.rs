//! The views that were dropped for room, and when each is worth fetching again.
//!
//! Time here is in minutes online, so an outage changes nothing.

use std::collections::BTreeMap;

use super::identity::Identity;
use super::room::Load;
use super::share;
use super::view::ViewKey;

/// More than there can be watches.
const MAX_REMEMBERED: usize = 4096;
/// A watch asks about its view each minute, so after this long there is none.
const WATCH_SILENCE: u32 = 2;
/// After this long back in the cache, or with nobody asking, a view's past counts no more.
const MEMORY: u32 = 60;
/// How often one of the node's views is fetched in vain, as when its resource is gone.
const MAX_OFFERS: u32 = 30;

#[derive(Default)]
pub(super) struct Missing {
    dropped: BTreeMap<ViewKey, Dropped>,
    minute: u32,
}

struct Dropped {
    /// What it took, as far as is known.
    need: Load,
    /// How often it has been dropped in a row.
    strikes: u32,
    is_back: bool,
    /// When it was dropped, or came back.
    since: u32,
    /// When a watch was last known to be open on it.
    watched: Option<u32>,
    offers: u32,
}

impl Missing {
    pub(super) fn add(&mut self, key: ViewKey, need: Load, is_watched: bool) {
        let before = self.dropped.remove(&key);
        let watched = before.as_ref().and_then(|before| before.watched);
        let dropped = Dropped {
            need,
            strikes: before.map_or(1, |before| before.strikes.saturating_add(1)),
            is_back: false,
            since: self.minute,
            watched: is_watched.then_some(self.minute).or(watched),
            offers: 0,
        };
        if self.dropped.len() >= MAX_REMEMBERED {
            self.thin_out();
        }
        self.dropped.insert(key, dropped);
    }

    pub(super) fn came_back(&mut self, key: &ViewKey) {
        if let Some(dropped) = self.dropped.get_mut(key) {
            (dropped.is_back, dropped.since) = (true, self.minute);
        }
    }

    pub(super) fn forget(&mut self, key: &ViewKey) {
        self.dropped.remove(key);
    }

    pub(super) fn forget_where(&mut self, is_void: impl Fn(&ViewKey) -> bool) {
        self.dropped.retain(|key, _| !is_void(key));
    }

    /// A watch has seen one of the view's objects go.
    pub(super) fn shrink(&mut self, key: &ViewKey) {
        if let Some(Dropped { need, .. }) = self.dropped.get_mut(key)
            && need.members > 0
        {
            need.bytes -= need.bytes / need.members;
            need.members -= 1;
        }
    }

    /// A watch asks whether to fetch its view.
    pub(super) fn wants(&mut self, key: &ViewKey, fits: impl FnOnce(Load) -> bool) -> bool {
        self.dropped.get_mut(key).is_none_or(|dropped| {
            dropped.watched = Some(self.minute);
            dropped.is_back || dropped.is_due(self.minute, fits)
        })
    }

    /// A minute has passed. Returns the node's views that are due and have no watch to fetch them.
    pub(super) fn tick(&mut self, fits: impl Fn(Load) -> bool) -> Vec<ViewKey> {
        self.minute += 1;
        let (now, mut due) = (self.minute, Vec::new());
        self.dropped.retain(|key, dropped| {
            if dropped.is_back || key.identity != Identity::Node {
                return now - dropped.since < MEMORY || dropped.is_needed(key, now);
            }
            if !dropped.is_watched(now) && dropped.is_due(now, &fits) {
                dropped.offers += 1;
                due.push(key.clone());
            }
            dropped.offers < MAX_OFFERS
        });
        due
    }

    /// Those that an offline reboot would miss: the node's, and any that is being watched.
    pub(super) fn needed(&self) -> impl Iterator<Item = (&ViewKey, Load)> {
        (self.dropped.iter())
            .filter(|(key, dropped)| dropped.is_needed(key, self.minute))
            .map(|(key, dropped)| (key, dropped.need))
    }

    /// Forgets the unneeded views of whoever has most here, or all of them if that is too few.
    fn thin_out(&mut self) {
        let greediest = share::greediest(self.dropped.keys().map(|key| (key.identity, 1)));
        let now = self.minute;
        (self.dropped)
            .retain(|key, dropped| Some(key.identity) != greediest || dropped.is_needed(key, now));
        if self.dropped.len() >= MAX_REMEMBERED {
            self.forget_where(|key| Some(key.identity) == greediest);
        }
    }
}

impl Dropped {
    fn is_watched(&self, now: u32) -> bool {
        self.watched.is_some_and(|then| now - then < WATCH_SILENCE)
    }

    fn is_needed(&self, key: &ViewKey, now: u32) -> bool {
        !self.is_back && (key.identity == Identity::Node || self.is_watched(now))
    }

    /// What a view takes is known only from when it was dropped. So one that seems to fit waits if
    /// it has seemed so in vain before, and one that does not is still tried now and then.
    fn is_due(&self, now: u32, fits: impl FnOnce(Load) -> bool) -> bool {
        let (if_it_fits, regardless) = match self.strikes {
            0 | 1 => (0, 5),
            2 => (0, 20),
            3 => (2, 80),
            4 => (10, 320),
            _ => (60, 24 * 60),
        };
        let waited = now - self.since;
        waited >= regardless || (waited >= if_it_fits && fits(self.need))
    }
}
