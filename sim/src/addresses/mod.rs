//! Runs the grantor and the hubs' warm pools through crashes, partitions and changes of settings.
//!
//! After every step no address may have two holders, and a pod must keep its address. Once the
//! faults end, every node must come to rest at its targets, and no address may have leaked.

mod api;
mod checks;
mod controller;
mod host;
mod world;

use std::fmt;

/// A mistake built into a run, to show that the checks find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mistake {
    /// The controller grants addresses without offering them first.
    GrantsAtOnce,
    /// The controller's writes are not conditional on the version that it read.
    WritesBlindly,
    /// The controller takes its word for a Node's deletion from its cache.
    TrustsItsCache,
    /// The controller never takes back a released address.
    IgnoresReleases,
    /// The controller never limits a node's spares.
    NeverRecallsSpares,
    /// The hub answers ADD before its book is on disk.
    AnswersBeforeStoring,
    /// The hub takes any record for a current one.
    TrustsStaleRecords,
    /// The hub does not list its pods after it has lost its book.
    ForgetsItsPods,
    /// The hub frees an address on DEL, although the pod lives on.
    FreesOnDel,
    /// The hub does not look for sandboxes that ended with no DEL.
    NeverReclaims,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The seed that replays it.
    pub seed: u64,
    /// The virtual second at which it showed.
    pub second: u64,
    /// What went wrong.
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, second, what } = self;
        write!(formatter, "seed {seed}, at {second} s: {what}")
    }
}

impl std::error::Error for Violation {}

/// Runs one seed, and returns what happened in it with how it ended.
pub fn run(seed: u64, mistake: Option<Mistake>) -> (Vec<String>, Result<(), Violation>) {
    let mut world = world::World::new(seed, mistake);
    let outcome = world.run().map_err(|what| Violation {
        seed,
        second: world.second(),
        what,
    });
    (world.history, outcome)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEEDS: u64 = 30;
    /// Each loses a book at an awkward moment.
    const HARD_SEEDS: [u64; 4] = [196, 437, 593, 963];

    #[test]
    fn no_address_has_two_holders_and_none_leaks() {
        let mut happened = String::new();
        for seed in (0..SEEDS).chain(HARD_SEEDS) {
            let (history, outcome) = run(seed, None);
            if let Err(violation) = outcome {
                panic!("{}\n{violation}", history.join("\n"));
            }
            happened.extend(history);
        }
        for fault in [
            "freezes",
            "loses its book",
            "is deleted",
            "moves",
            "reboots",
            "is refused",
        ] {
            assert!(happened.matches(fault).count() > 15, "too few of: {fault}");
        }
    }

    #[test]
    fn every_planted_mistake_is_found_and_its_seed_replays() {
        for (mistake, signs) in [
            (Mistake::GrantsAtOnce, &["is granted to both"][..]),
            (
                Mistake::WritesBlindly,
                &["is granted to both", "has no grant"],
            ),
            (Mistake::TrustsItsCache, &["has no grant"]),
            (Mistake::IgnoresReleases, &["leaked"]),
            (Mistake::NeverRecallsSpares, &["has a spare"]),
            (Mistake::AnswersBeforeStoring, &["is held by both"]),
            (Mistake::TrustsStaleRecords, &["has no grant"]),
            (
                Mistake::ForgetsItsPods,
                &["is held by both", "has no grant"],
            ),
            (Mistake::FreesOnDel, &["did not keep"]),
            (Mistake::NeverReclaims, &["leaked"]),
        ] {
            let shows = |it: &Violation| signs.iter().any(|sign| it.what.contains(sign));
            let found = (0..SEEDS).find_map(|seed| run(seed, Some(mistake)).1.err().filter(shows));
            let found = found.unwrap_or_else(|| panic!("{mistake:?} went unnoticed"));
            assert_eq!(run(found.seed, Some(mistake)).1, Err(found));
        }
    }
}
