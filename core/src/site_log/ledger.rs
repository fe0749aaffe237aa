//! The Leases themselves, and what may be done to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::grants::{Grants, Lease, MAX_LEASES};

/// Above any version of etcd's, so that neither side takes the other's for its own.
pub const FIRST_VERSION: u64 = 1 << 62;
const ERA_BITS: u32 = 32;
const GENERATION_BITS: u32 = 44;
/// How long a holder may go on of whom the log knows nothing, not even its duration.
const UNKNOWN_TERM: Duration = Duration::from_secs(30);

/// Grows whenever versions may have been handed out and forgotten.
pub fn era(version: u64) -> u64 {
    version >> ERA_BITS
}

/// What a record may have missed. It ends once a leader has led for the Lease's duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    /// Renewals, which a restart lost. Only its holder may have it.
    Renewals,
    /// Changes of holder, which went with a majority of the voters. Nobody may have it.
    Holder,
}

/// A Lease in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The hand-over that it came by, or a name of its own if it was created at the site.
    pub claim: String,
    /// Its resource version.
    pub version: u64,
    /// The version with which it came to the site.
    pub first_version: u64,
    /// What it may have missed.
    pub doubt: Option<Doubt>,
    /// The Lease.
    pub lease: Lease,
}

/// What a hub asks of the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// One Lease, by `namespace/name`.
    Get(String),
    /// All of them.
    List,
    /// Adds a Lease, with the name for its claim.
    Create(String, String, Lease),
    /// Replaces a Lease that is at this version.
    Update(String, u64, Lease),
    /// Removes a Lease that is at this version.
    Delete(String, u64),
    /// Passes on the cloud's word.
    Grant(Arc<Grants>),
}

/// What became of an [`Operation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The Lease as it now is.
    Record(Option<Arc<Record>>),
    /// All as they now are.
    Ledger(Arc<Ledger>),
    /// It is not at that version.
    Conflict,
    /// The cloud decides this Lease.
    NotCovered,
    /// Somebody else may still hold it.
    Doubted,
    /// The pool has all the Leases that it can take.
    Full,
    /// No quorum has confirmed it. A write may or may not have been made.
    Unavailable,
}

/// The state that the log replicates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// The cloud's latest word.
    pub grants: Arc<Grants>,
    /// By `namespace/name`. One that is being given back is kept, but not covered.
    pub records: BTreeMap<String, Arc<Record>>,
    /// That of the latest change.
    pub version: u64,
    /// The version at which a Lease last left.
    pub last_removal: u64,
    /// Leases may be missing, since a majority of the voters was lost.
    pub is_incomplete: bool,
}

impl Operation {
    /// Whether doing it twice is the same as doing it once.
    pub(super) fn is_repeatable(&self) -> bool {
        matches!(self, Self::Get(_) | Self::List | Self::Grant(_))
    }
}

impl Record {
    fn doubt_lasts(&self) -> Option<Duration> {
        let duration = Duration::from_secs(self.lease.seconds.into());
        self.doubt.map(|doubt| match doubt {
            Doubt::Renewals => duration,
            Doubt::Holder => duration.max(UNKNOWN_TERM),
        })
    }
}

impl Ledger {
    /// The Leases that the site serves.
    pub fn covered(&self) -> impl Iterator<Item = (&String, &Arc<Record>)> {
        (self.records.iter()).filter(|(key, _)| self.grants.cover(key))
    }

    /// Also says whether the change must reach the disks.
    pub(super) fn apply(&mut self, operation: Operation) -> (Reply, bool) {
        use Operation::{Create, Delete, Get, Grant, List, Update};
        let version_of = |key: &str| self.records.get(key).map(|record| record.version);
        let refusal = match operation {
            Get(key) | Create(key, ..) | Update(key, ..) | Delete(key, _)
                if !self.grants.cover(&key) =>
            {
                Reply::NotCovered
            }
            Get(key) => Reply::Record(self.records.get(&key).cloned()),
            List => Reply::Ledger(Arc::new(self.clone())),
            Create(key, ..) if self.records.contains_key(&key) => Reply::Conflict,
            Create(..) if self.is_incomplete => Reply::Doubted,
            Create(..) if self.records.len() >= MAX_LEASES => Reply::Full,
            Create(key, name, lease) => {
                let granted = self.grants.leases.get(&key);
                let granted = granted.filter(|_| self.grants.around(&key).is_none());
                let claim = granted.map_or(name, |grant| grant.claim.id.clone());
                return (self.put(key, claim, None, lease), true);
            }
            Update(key, version, _) | Delete(key, version) if version_of(&key) != Some(version) => {
                Reply::Conflict
            }
            Update(key, _, lease) => return self.update(key, lease),
            Delete(key, _) => {
                self.records.remove(&key);
                self.last_removal = self.next_version();
                return (Reply::Record(None), true);
            }
            Grant(grants) if grants.serial <= self.grants.serial => Reply::Record(None),
            Grant(grants) => {
                self.take(grants);
                return (Reply::Record(None), true);
            }
        };
        (refusal, false)
    }

    fn update(&mut self, key: String, lease: Lease) -> (Reply, bool) {
        let Some(old) = self.records.get(&key).cloned() else {
            return (Reply::Conflict, false);
        };
        let is_taken = !lease.holder.is_empty() && lease.holder != old.lease.holder;
        if lease == old.lease {
            return (Reply::Record(Some(old)), false);
        }
        if old.doubt == Some(Doubt::Holder) || (old.doubt.is_some() && is_taken) {
            return (Reply::Doubted, false);
        }
        let is_renewal = (&lease.holder, lease.seconds, &lease.rest)
            == (&old.lease.holder, old.lease.seconds, &old.lease.rest);
        let doubt = (old.doubt).filter(|_| lease.renewed == old.lease.renewed);
        let doubt = doubt.filter(|_| !lease.holder.is_empty());
        let reply = self.put(key, old.claim.clone(), doubt, lease);
        // The disks are never a whole era behind.
        let must_be_stored = !is_renewal || self.version.trailing_zeros() >= ERA_BITS - 1;
        (reply, must_be_stored)
    }

    fn put(&mut self, key: String, claim: String, doubt: Option<Doubt>, lease: Lease) -> Reply {
        let version = self.next_version();
        let record = Arc::new(Record {
            version,
            first_version: (self.records.get(&key)).map_or(version, |old| old.first_version),
            claim,
            doubt,
            lease,
        });
        self.records.insert(key, record.clone());
        Reply::Record(Some(record))
    }

    fn take(&mut self, new: Arc<Grants>) {
        let old = std::mem::replace(&mut self.grants, new.clone());
        self.records.retain(|key, record| {
            let own = new.leases.get(key).map(|grant| &grant.claim);
            let own = own.filter(|claim| claim.id == record.claim);
            match (old.around(key), new.around(key)) {
                (Some(before), Some(now)) if before.id != now.id => own.is_some(),
                (_, Some(now)) => now.returning || own.is_none_or(|claim| !claim.returning),
                (_, None) => own.is_some(),
            }
        });
        for (key, grant) in &new.leases {
            let is_new = (old.leases.get(key)).is_none_or(|it| it.claim.id != grant.claim.id);
            let is_deleted = grant.claim.returning && new.cover(key);
            if let Some(seed) = &grant.seed
                && is_new
                && !is_deleted
                && !self.records.contains_key(key)
            {
                let doubt = self.is_incomplete.then_some(Doubt::Holder);
                self.put(key.clone(), grant.claim.id.clone(), doubt, seed.clone());
            }
        }
        self.last_removal = self.next_version();
    }

    /// Gives each Lease a version that nobody has seen, and doubts it.
    pub(super) fn doubt(&mut self, doubt: Doubt, generation: u64) {
        let floor = FIRST_VERSION | (generation << GENERATION_BITS) & (FIRST_VERSION - 1);
        self.version = (era(self.version).saturating_add(2) << ERA_BITS).max(floor);
        self.is_incomplete |= doubt == Doubt::Holder;
        if self.is_incomplete {
            self.last_removal = self.version;
        }
        for (key, record) in self.records.clone() {
            let applies = doubt == Doubt::Holder || !record.lease.holder.is_empty();
            let doubt = record.doubt.max(applies.then_some(doubt));
            self.put(key, record.claim.clone(), doubt, record.lease.clone());
        }
    }

    /// Whether [`Self::end_doubts`] has anything to do.
    pub(super) fn has_outlived_doubts(&self, led_for: Duration) -> bool {
        let mut spans = self.records.values().filter_map(|it| it.doubt_lasts());
        (self.is_incomplete && led_for >= UNKNOWN_TERM) || spans.any(|span| led_for >= span)
    }

    pub(super) fn end_doubts(&mut self, led_for: Duration) {
        self.is_incomplete &= led_for < UNKNOWN_TERM;
        for record in self.records.values_mut() {
            if record.doubt_lasts().is_some_and(|span| led_for >= span) {
                Arc::make_mut(record).doubt = None;
            }
        }
        self.next_version();
    }

    fn next_version(&mut self) -> u64 {
        self.version = self.version.max(FIRST_VERSION).saturating_add(1);
        self.version
    }
}
