//! Runs the real pool and policy cores against a model of Kubernetes, and checks after every step
//! that no pod is evicted wrongly and no dead node's pod is kept.

mod api;
mod bad_links;
mod controller;
mod edge;
mod faults;
mod lan;
mod promise;
mod routing;
mod stock;
#[cfg(test)]
mod tests;
mod uplink;
mod world;

use std::fmt;

/// A defect put between the cores and the world, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Plant {
    /// Only a Raft leader calls the roll.
    NoStandIn,
    /// A hub vouches for its kubelet after it has died.
    ImmortalKubelet,
    /// A delegate writes the time of its own clock.
    DelegatesClock,
    /// Hubs add nothing to their nodes' renewals.
    NoTestimony,
    /// The controller does not renew a dark pool's leases.
    NoLastResort,
    /// The controller marks a node NotReady without lifting its pods' time limits.
    NoLifting,
    /// Held nodes count towards their zone's disruption.
    NoExclusion,
    /// The controller leaves a lost node's pods ready.
    NoUnready,
    /// Hubs do not pass on what their kubelets report.
    NoBulletins,
    /// Hubs route as if no peer were dead.
    NoVerdict,
    /// On bad links: hubs do not ask whether a silent peer's kubelet answers.
    NoKnock,
    /// On bad links: the kubelet gets the cloud's errors, and its gets are no proof of life.
    ErrorsReachKubelet,
}

/// What a run did, so that a run in which nothing happened is not taken for a proof.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Events handled.
    pub steps: u64,
    /// Faults injected.
    pub faults: u64,
    /// Leases that hubs renewed for peers.
    pub delegations: u64,
    /// Leases that the controller renewed.
    pub last_resorts: u64,
    /// Pods evicted.
    pub evictions: u64,
    /// At production timings, the longest that a protected node's lease went unrenewed, in ms.
    pub longest_lease_gap_ms: u64,
    /// At production timings, the longest that a powered-off node kept its endpoints, in ms.
    pub slowest_endpoints_ms: u64,
    /// A hash of the events' times and order, which a replay must repeat.
    pub digest: u64,
}

impl Tally {
    /// Adds another run's tally.
    pub fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.faults += other.faults;
        self.delegations += other.delegations;
        self.last_resorts += other.last_resorts;
        self.evictions += other.evictions;
        self.longest_lease_gap_ms = self.longest_lease_gap_ms.max(other.longest_lease_gap_ms);
        self.slowest_endpoints_ms = self.slowest_endpoints_ms.max(other.slowest_endpoints_ms);
        self.digest ^= other.digest;
    }
}

/// The guarantees that are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// A protected node's pods are never evicted and never leave their endpoints.
    NoWrongEviction,
    /// A dead node's pods leave their endpoints and are evicted, once a connected peer can show it.
    NoMissedEviction,
    /// A protected node's lease is renewed within 20 s, at production timings.
    LeaseTarget,
    /// A pod that its kubelet reports unready is never made ready.
    HonestReadiness,
    /// A Raft term has one leader.
    OneLeader,
    /// When all faults have ended, each pool has a leader and nothing of Holdfast's is left.
    Recovery,
    /// A hub's endpoints follow the site's deaths and pod reports, and then the cloud again.
    SiteRouting,
}

/// A broken guarantee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The seed that replays it.
    pub seed: u64,
    /// The virtual time, in ms.
    pub at_ms: u64,
    /// What was broken.
    pub guarantee: Guarantee,
    /// How.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            seed,
            at_ms,
            guarantee,
            detail,
        } = self;
        write!(
            formatter,
            "seed {seed}, at {at_ms} ms: {guarantee:?}: {detail}"
        )
    }
}

/// Runs one seed. With `trace`, it prints each fault and each write.
pub fn run(seed: u64, plant: Option<Plant>, trace: bool) -> Result<Tally, Violation> {
    world::World::new(seed, plant, trace).run()
}

/// The same, with links that are bad but not cut among the faults, and a frozen etcd.
pub fn run_on_bad_links(seed: u64, plant: Option<Plant>, trace: bool) -> Result<Tally, Violation> {
    let mut world = world::World::new(seed, plant, trace);
    world.has_bad_links = true;
    world.run()
}
