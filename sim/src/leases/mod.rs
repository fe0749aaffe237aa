//! Runs the site's log under faults, with a candidate for one Lease on each node.
//!
//! No two may hold it at once, and what they are told must be linearizable. Once the faults end,
//! one must hold it for good, at no cost to a disk or to the cloud.

mod elector;
mod faults;
mod history;
#[cfg(test)]
mod tests;
mod world;

use std::time::Duration;

pub use self::elector::Elector;
pub use self::history::{Call, Exchange, Outcome, Sighting, check_linearizable, check_one_holder};
use self::world::{DURATION, World};
use crate::addresses::Violation;

const FAULTS: usize = 30;
const RECOVERY: Duration = Duration::from_secs(70);
const REST: Duration = Duration::from_secs(15);

/// A defect built into a run, to show that the checks find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Plant {
    /// A hub answers a get from its own replica.
    ReadsLocally,
    /// A disk says that it has stored what it has not.
    NeverSyncs,
    /// A hub takes the cloud's tie-break for won without writing it.
    TrustsItsOwnWrite,
    /// A candidate waits only half of a rival's term.
    TakesEarly,
}

/// Runs one seed, and returns its faults with how it ended.
pub fn run(seed: u64, plant: Option<Plant>) -> (Vec<String>, Result<(), Violation>) {
    let mut world = World::new(seed, 1 + (seed % 6) as usize, plant);
    let mut log = Vec::new();
    for _ in 0..FAULTS {
        let most = if world.rng.bool() { 1500 } else { 12_000 };
        let pause = Duration::from_millis(world.rng.u64(..most));
        world.run_for(pause);
        let fault = faults::inflict(&mut world);
        log.push(format!("{:8.1?} {fault}", world.now));
    }
    faults::mend(&mut world);
    world.run_for(RECOVERY);
    let outcome = check_rest(&mut world).and(check_history(&world));
    let violation = |what| Violation {
        seed,
        second: world.now.as_secs(),
        what,
    };
    (log, outcome.map_err(violation))
}

fn check_rest(world: &mut World) -> Result<(), String> {
    let (since, costs) = (world.now, (world.saves, world.cloud_writes));
    world.run_for(REST);
    match world.holders_since(since).len() {
        1 if (world.saves, world.cloud_writes) == costs => Ok(()),
        1 => Err("renewals are written to a disk or to the cloud".into()),
        count => Err(format!(
            "with all mended, {count} candidates hold the Lease"
        )),
    }
}

/// A log that has lost a majority of its voters may have lost writes, so its history begins anew.
fn check_history(world: &World) -> Result<(), String> {
    check_one_holder(&world.history, DURATION)?;
    let starts = [Duration::ZERO].into_iter().chain(world.refounded.clone());
    let ends = world.refounded.iter().copied().chain([Duration::MAX]);
    starts.zip(ends).try_for_each(|(start, end)| {
        let begun = (world.history.iter()).filter(|it| it.ended >= start && it.began < end);
        let within = begun.cloned().map(|mut exchange| {
            if exchange.began < start || exchange.ended >= end {
                exchange.outcome = Outcome::Unknown;
            }
            exchange
        });
        check_linearizable(&Vec::from_iter(within))
    })
}
