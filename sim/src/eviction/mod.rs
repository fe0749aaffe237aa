//! Runs the real pool and policy cores against a model of Kubernetes, and checks after every step
//! that no pod is evicted wrongly and no dead node's pod is kept.

mod api;
mod bad_links;
mod control_plane;
mod controller;
mod earshot;
mod edge;
mod faults;
mod lan;
mod promise;
mod relay;
mod roster;
mod routing;
mod scenarios;
mod setup;
mod stock;
#[cfg(test)]
mod tests;
mod truth;
mod uplink;
mod watches;
mod world;

use std::fmt;

pub use scenarios::{Scenario, scenarios};
use setup::Setup;
use world::World;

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
    /// The controller finds every node of a dark pool lost.
    DarkIsLost,
    /// Every member is a witness against every other, whether or not it could hear it.
    NoMesh,
    /// Time limits end holds although all sites went dark together.
    NoBrake,
    /// The stock controller may give up any node.
    NoVouching,
    /// The controller does not notice that the API server was away.
    NoGap,
    /// The controller does not list again after a restore of etcd.
    NoRelist,
    /// The controller sets no taint of its own.
    NoOwnTaints,
    /// The controller's renewals arrive five seconds late.
    LateLastResort,
    /// The controller takes every unready pod for one that a controller made so.
    ReadiesAll,
    /// A hub saves its roster, and not its votes.
    ForgetsVotes,
    /// The controller leaves its record on a node that is back.
    KeepsRecord,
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
    /// The time of all nodes together, in ms.
    pub node_ms: u64,
    /// How much of that a check let a node off, in ms.
    pub exempt_node_ms: u64,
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
        self.node_ms += other.node_ms;
        self.exempt_node_ms += other.exempt_node_ms;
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
    /// A healthy node stays Ready, and an absent one is closed to new pods in time.
    NodeStatus,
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
    run_drawn(seed, false, plant, trace)
}

/// The same, with links that are bad but not cut among the faults, and a frozen etcd.
pub fn run_on_bad_links(seed: u64, plant: Option<Plant>, trace: bool) -> Result<Tally, Violation> {
    run_drawn(seed, true, plant, trace)
}

fn run_drawn(
    seed: u64,
    bad_links: bool,
    plant: Option<Plant>,
    trace: bool,
) -> Result<Tally, Violation> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let setup = Setup::draw(bad_links, &mut rng);
    let mut world = World::new(seed, rng, setup, plant, trace);
    world.plan_faults();
    world.run()
}
