//! Taking grants from the node's record, and reporting to it.

use super::WarmPool;
use crate::ipam::book::Recovery;
use crate::ipam::{Family, PerFamily, Record, Report, Targets};

/// Whether the node should take new pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// Its pool has no address settings.
    Unmanaged,
    /// It has not met its targets yet.
    Filling,
    /// It has met its targets once, or as far as the range allows, and has an address to give.
    Ready,
    /// It has just given away its last address, and expects more.
    Refilling,
    /// It has no address of this family to give, and none is coming.
    Exhausted(Family),
}

impl WarmPool {
    /// Takes the Node's UID, or `None` if the API server says that there is no such Node.
    pub fn handle_node(&mut self, uid: Option<&str>) {
        self.node_exists = uid.is_some();
        if self.book.node_uid.as_deref() != uid {
            self.book.node_uid = uid.map(str::to_owned);
            self.targets_were_met = false;
            self.forfeit();
        }
    }

    /// Takes the node's record, which may be stale, or `None` if there is none.
    pub fn handle_record(&mut self, record: Option<&Record>) {
        let uid = record.map(|record| &record.uid);
        if self.book.record_uid.as_ref() != uid {
            self.book.record_uid = uid.cloned();
            self.forfeit();
        }
        let Some(record) = record else {
            self.book.settings = None;
            return;
        };
        if self.generation.is_some_and(|seen| record.generation < seen) {
            self.begin_session();
        }
        let session = record.report.as_ref().map(|report| &report.session);
        if !self.node_exists || session != Some(&self.session_name()) {
            return;
        }
        let grant = &record.grant;
        for &address in grant.granted.difference(&self.book.granted) {
            let requested = &mut self.requested[Family::of(address)];
            *requested = requested.saturating_sub(1);
        }
        let [old_ranges, new_ranges] =
            [&self.book.settings, &grant.settings].map(|it| it.as_ref().map(|it| &it.ranges));
        // A listing notes only addresses in the ranges, and new ranges may cover one that a pod has.
        let list_again = new_ranges.is_some() && new_ranges != old_ranges;
        self.book.recovery = match std::mem::take(&mut self.book.recovery) {
            Recovery::Blank => Recovery::Unlisted(grant.granted.clone()),
            Recovery::Listed(doubtful) if list_again => Recovery::Unlisted(doubtful),
            Recovery::Complete if list_again => Recovery::Unlisted(Default::default()),
            unchanged => unchanged,
        };
        self.generation = Some(record.generation);
        self.warm_limit = grant.warm_limit;
        self.book.settings.clone_from(&grant.settings);
        self.book.granted.clone_from(&grant.granted);
        self.book.released.retain(|it| grant.granted.contains(it));
    }

    /// What the record should say. This gives up excess addresses for good, so call it only while
    /// the cloud can be reached. Write it conditionally on the version last handled.
    pub fn poll_report(&mut self) -> Option<Report> {
        if !self.node_exists {
            return None;
        }
        if self.generation.is_some() {
            let unusable = |address: &_| self.book.ip_config(*address).is_none();
            let unusable: Vec<_> = self.book.idle().filter(unusable).collect();
            self.book.released.extend(unusable);
            for family in Family::ALL {
                self.approach_targets(family);
            }
            self.targets_were_met |= self.meets_targets();
        }
        Some(Report {
            session: self.session_name(),
            counts: PerFamily {
                v4: self.counts(Family::V4),
                v6: self.counts(Family::V6),
            },
            waiting: self.waiting(),
            released: self.book.released.clone(),
            ungranted: &self.book.assigned() - &self.book.granted,
        })
    }

    /// Whether the node should take new pods; `None` until the record has been heard from.
    pub fn supply(&self) -> Option<Supply> {
        self.generation?;
        let Some(settings) = &self.book.settings else {
            return Some(Supply::Unmanaged);
        };
        let mut supply = Supply::Ready;
        for family in settings.ranges.families() {
            let counts = self.counts(family);
            if counts.warm > 0 {
                continue;
            }
            let full = counts.used + counts.cooling >= settings.targets.capacity;
            if full || self.warm_limit[family] == Some(0) {
                return Some(Supply::Exhausted(family));
            }
            supply = Supply::Refilling;
        }
        Some(match self.targets_were_met {
            true => supply,
            false => Supply::Filling,
        })
    }

    fn approach_targets(&mut self, family: Family) {
        let settings = self.book.settings.as_ref();
        let Some(settings) = settings.filter(|it| it.ranges.families().any(|it| it == family))
        else {
            self.requested[family] = 0;
            return;
        };
        let targets = Targets {
            warm: settings.targets.warm.max(1).saturating_add(self.waiting()),
            ..settings.targets
        };
        let counts = self.counts(family);
        let available = i64::from(counts.warm + counts.requested) + targets.change(counts);
        let wanted = u32::try_from(available).unwrap_or(0);
        let keep = (counts.warm.min(wanted)).min(self.warm_limit[family].unwrap_or(u32::MAX));
        self.requested[family] = wanted - keep;
        let warm = self.book.warm().map(|ip_config| ip_config.address);
        let excess: Vec<_> = (warm.filter(|&it| Family::of(it) == family))
            .skip(keep as usize)
            .collect();
        self.book.released.extend(excess);
    }

    fn meets_targets(&self) -> bool {
        let met = |family| {
            let counts = self.counts(family);
            counts.requested == 0 || self.warm_limit[family].is_some_and(|it| counts.warm >= it)
        };
        self.book.settings.is_some() && self.knows_its_pods() && Family::ALL.into_iter().all(met)
    }

    /// The grants may have gone to others, so none counts until a current record repeats it.
    fn forfeit(&mut self) {
        self.book.granted.clear();
        self.requested = PerFamily::default();
        self.begin_session();
    }

    fn begin_session(&mut self) {
        self.session = self.session.wrapping_add(1);
        self.generation = None;
    }

    fn session_name(&self) -> String {
        format!("{:016x}", self.session)
    }
}
