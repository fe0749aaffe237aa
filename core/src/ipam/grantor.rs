//! The controller's side: which node gets which address.
//!
//! An address is first offered, and granted only from a snapshot in which it is offered to that
//! node and is in no other record. Of two rival offers the later one's snapshot shows the earlier,
//! so any number of controllers may plan at once, from snapshots of any age.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use super::shares::{self, Claim};
use super::{Family, Grant, Record, Report, Settings};

/// What the grantor needs to know of a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its pool, if it has one.
    pub pool: Option<String>,
    /// Whether the cloud hears from it. Nothing is given to or expected from a node that is away.
    pub connected: bool,
}

/// The cluster as a controller sees it.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The pools that have address settings, by name.
    pub pools: BTreeMap<String, Settings>,
    /// All Nodes, by name.
    pub nodes: BTreeMap<String, Member>,
    /// All records, by node, as they were at one instant. A watch gives that; separate reads do not.
    pub records: BTreeMap<String, Record>,
}

/// A write to one node's record, conditional on the version in the snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Create the record.
    Create(Grant),
    /// Replace its grant.
    Update(Grant),
    /// Delete it: it holds nothing, and the node's pool has no settings.
    Delete,
    /// Delete it, if the API server says now that neither the Node nor a pod of it exists.
    DeleteIfNodeIsGone,
}

/// What to do about a [`Snapshot`]. Any subset of it is safe, in any order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The writes, by node.
    pub writes: BTreeMap<String, Write>,
    /// The nodes that have no address for a new pod and none coming.
    pub exhausted: BTreeSet<String>,
}

/// Plans the next step towards every node's targets.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut holders = Holders::of(&snapshot.records);
    let mut plan = Plan::default();
    let mut grants = BTreeMap::new();
    let mut pools: BTreeMap<&str, Vec<Applicant>> = BTreeMap::new();
    for (name, member) in &snapshot.nodes {
        let pool = member.pool.as_ref();
        let settings = pool.and_then(|pool| snapshot.pools.get(pool));
        let Some(record) = snapshot.records.get(name) else {
            if settings.is_some() {
                let grant = Grant {
                    settings: settings.cloned(),
                    ..Grant::default()
                };
                plan.writes.insert(name.clone(), Write::Create(grant));
            }
            continue;
        };
        let mut grant = settle(name, record, settings, &holders);
        match (settings, &record.report) {
            (Some(settings), Some(report)) if member.connected => {
                adopt(report, settings, &mut grant, &mut holders);
                let applicants = pools.entry(&settings.pool).or_default();
                applicants.push(Applicant {
                    name,
                    record,
                    report,
                    grant,
                });
            }
            _ => drop(grants.insert(name.as_str(), grant)),
        }
    }
    for (pool, mut applicants) in pools {
        if let Some(settings) = snapshot.pools.get(pool) {
            for family in settings.ranges.families() {
                let exhausted = share_out(settings, family, &mut applicants, &mut holders);
                plan.exhausted.extend(exhausted);
            }
        }
        grants.extend(applicants.into_iter().map(|it| (it.name, it.grant)));
    }
    for (name, record) in &snapshot.records {
        let write = match grants.remove(name.as_str()) {
            None => Write::DeleteIfNodeIsGone,
            Some(grant) if grant == Grant::default() => Write::Delete,
            Some(grant) if grant != record.grant => Write::Update(grant),
            Some(_) => continue,
        };
        plan.writes.insert(name.clone(), write);
    }
    plan
}

/// For each address that is not free, the records that hold it.
struct Holders<'a>(HashMap<IpAddr, Holding<'a>>);

#[derive(Default)]
struct Holding<'a> {
    records: u32,
    granted: bool,
    /// Of rival offers, the one to the node that sorts first stands.
    first_offer: Option<&'a str>,
}

impl<'a> Holders<'a> {
    fn of(records: &'a BTreeMap<String, Record>) -> Self {
        let mut holders: HashMap<IpAddr, Holding> = HashMap::new();
        for (name, Record { grant, .. }) in records {
            for address in grant.granted.union(&grant.offered) {
                let holding = holders.entry(*address).or_default();
                holding.records += 1;
                holding.granted |= grant.granted.contains(address);
                holding.first_offer.get_or_insert(name);
            }
        }
        Self(holders)
    }

    fn is_free(&self, address: IpAddr) -> bool {
        !self.0.contains_key(&address)
    }

    fn offer(&mut self, address: IpAddr, grant: &mut Grant) {
        self.0.entry(address).or_default();
        grant.offered.insert(address);
    }
}

/// The record's grant with releases taken back and offers granted or withdrawn.
fn settle(name: &str, record: &Record, settings: Option<&Settings>, holders: &Holders) -> Grant {
    let mut grant = Grant {
        settings: settings.cloned(),
        granted: record.grant.granted.clone(),
        ..Grant::default()
    };
    for &address in &record.grant.offered {
        let usable = settings.is_some_and(|it| it.ranges.contains(address));
        let Some(holding) = holders.0.get(&address).filter(|_| usable) else {
            continue;
        };
        if holding.records == 1 {
            grant.granted.insert(address);
        } else if !holding.granted && holding.first_offer == Some(name) {
            grant.offered.insert(address);
        }
    }
    if let Some(report) = &record.report {
        grant.granted.retain(|it| !report.released.contains(it));
    }
    grant
}

/// Offers a node the free addresses that its pods have already.
fn adopt(report: &Report, settings: &Settings, grant: &mut Grant, holders: &mut Holders) {
    for &address in report.ungranted.difference(&report.released) {
        let room = Family::of(address).count(held(grant)) < settings.targets.capacity;
        if room && settings.ranges.contains(address) && holders.is_free(address) {
            holders.offer(address, grant);
        }
    }
}

fn held(grant: &Grant) -> impl Iterator<Item = IpAddr> {
    grant.granted.union(&grant.offered).copied()
}

/// A connected node that has reported, and the grant planned for it so far.
struct Applicant<'a> {
    name: &'a str,
    record: &'a Record,
    report: &'a Report,
    grant: Grant,
}

impl Applicant<'_> {
    /// Its claim, and whether its pods leave no room under `capacity`. A hub's numbers are not
    /// trusted: no report gets a node more than the capacity.
    fn claim(&self, family: Family, capacity: u32) -> (Claim, bool) {
        let counts = self.report.counts[family];
        let adopted = held(&self.grant).filter(|it| self.report.ungranted.contains(it));
        let busy = (counts.used.saturating_add(counts.cooling))
            .saturating_add(family.count(adopted))
            .min(family.count(held(&self.grant)));
        let room = capacity.saturating_sub(busy);
        let claim = Claim {
            spare: family.count(held(&self.grant)) - busy,
            wanted: counts.warm.saturating_add(counts.requested).min(room),
            waiting: self.report.waiting,
        };
        (claim, room == 0)
    }
}

/// Offers free addresses of one family and, if they are too few, limits the nodes' spares.
/// Returns the nodes that are left with none.
fn share_out(
    settings: &Settings,
    family: Family,
    applicants: &mut [Applicant],
    holders: &mut Holders,
) -> Vec<String> {
    let capacity = settings.targets.capacity;
    let (claims, full): (Vec<Claim>, Vec<bool>) =
        (applicants.iter().map(|it| it.claim(family, capacity))).unzip();
    let mut free: Vec<IpAddr> = (settings.ranges.addresses(family))
        .filter(|&address| holders.is_free(address))
        .take(claims.iter().map(|claim| claim.shortfall()).sum())
        .collect();
    // What this plan takes back is free in the next, and need not be asked of anyone else.
    let returning = applicants.iter().flat_map(|it| {
        let released = it.record.grant.granted.intersection(&it.report.released);
        released.copied().filter(|&it| settings.ranges.contains(it))
    });
    let spares: usize = claims.iter().map(|claim| claim.spare as usize).sum();
    let supply = free.len() + spares + family.count(returning) as usize;

    let mut shares = vec![0; claims.len()];
    for place in shares::fill(&claims, supply) {
        shares[place.claim] += 1;
        let applicant = &mut applicants[place.claim];
        // While a report lists an address as released, a new grant of it would read as released too.
        let fresh = |address: &IpAddr| !applicant.report.released.contains(address);
        if place.empty
            && let Some(index) = free.iter().position(fresh)
        {
            holders.offer(free.remove(index), &mut applicant.grant);
        }
    }
    let mut exhausted = Vec::new();
    for (index, applicant) in applicants.iter_mut().enumerate() {
        let limit = (shares[index] < claims[index].wanted).then_some(shares[index]);
        applicant.grant.warm_limit[family] = limit;
        if claims[index].spare == 0 && (limit == Some(0) || full[index]) {
            exhausted.push(applicant.name.to_owned());
        }
    }
    exhausted
}
