//! Runs the simulators on many seeds, or replays one.

use std::fmt::Display;
use std::io::Write;
use std::num::NonZeroU32;
use std::ops::Range;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser};
use holdfast_sim::{addresses, eviction, fleet, leases};

/// Checks Holdfast's promises on virtual time.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// No wrong eviction and no missed one.
    Eviction {
        #[command(flatten)]
        seeds: Seeds,
        /// Put in a defect that the checks should find.
        #[arg(long)]
        plant: Option<eviction::Plant>,
        /// Mix in links that are bad but not cut, crashing hubs and a frozen etcd.
        #[arg(long)]
        bad_links: bool,
        /// Run this script of faults in place of random ones.
        #[arg(long, conflicts_with = "bad_links", value_parser = PossibleValuesParser::new(eviction::scenarios().iter().map(|it| it.name)))]
        scenario: Option<String>,
    },
    /// No address with two holders, and none lost.
    Addresses {
        #[command(flatten)]
        seeds: Seeds,
        /// Put in a defect that the checks should find.
        #[arg(long)]
        plant: Option<addresses::Mistake>,
    },
    /// No site Lease with two holders, and a linearizable history.
    Leases {
        #[command(flatten)]
        seeds: Seeds,
        /// Put in a defect that the checks should find.
        #[arg(long)]
        plant: Option<leases::Plant>,
    },
    /// No pod turns unready when every pool goes dark at once.
    Fleet {
        /// How many nodes, in pools of ten and with ten pods each.
        #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        nodes: u32,
        /// How many of the controller's writes the API server takes in a second.
        #[arg(long, default_value = "500")]
        rate: NonZeroU32,
    },
}

#[derive(Args)]
struct Seeds {
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Replay this seed alone, and print what happens.
    #[arg(long, conflicts_with_all = ["seeds", "first"])]
    seed: Option<u64>,
}

impl Seeds {
    fn range(&self) -> Range<u64> {
        let (first, count) = self.seed.map_or((self.first, self.seeds), |seed| (seed, 1));
        first..first.saturating_add(count)
    }
}

fn main() -> ExitCode {
    let failed = match Command::parse() {
        Command::Eviction {
            seeds,
            plant,
            bad_links,
            scenario,
        } => {
            let (scenarios, trace) = (eviction::scenarios(), seeds.seed.is_some());
            let script = (scenarios.iter()).find(|it| Some(it.name) == scenario.as_deref());
            run_eviction(&seeds, |seed| match script {
                Some(script) => script.run(seed, plant, trace),
                None if bad_links => eviction::run_on_bad_links(seed, plant, trace),
                None => eviction::run(seed, plant, trace),
            })
        }
        Command::Addresses { seeds, plant } => run_each(&seeds, |seed| addresses::run(seed, plant)),
        Command::Leases { seeds, plant } => run_each(&seeds, |seed| leases::run(seed, plant)),
        Command::Fleet { nodes, rate } => {
            let outcome = fleet::run(nodes, rate);
            print(format_args!("{outcome:#?}"));
            u64::from(outcome.pods_unready > 0 || outcome.all_held_after.is_none())
        }
    };
    ExitCode::from(u8::from(failed > 0))
}

/// Says how many seeds failed.
fn run_eviction(
    seeds: &Seeds,
    run: impl Fn(u64) -> Result<eviction::Tally, eviction::Violation>,
) -> u64 {
    let (mut total, mut passed, mut failed) = (eviction::Tally::default(), 0, 0);
    for seed in seeds.range() {
        match run(seed) {
            Ok(tally) => {
                total.add(&tally);
                passed += 1;
            }
            Err(violation) => {
                print(&violation);
                failed += 1;
            }
        }
    }
    let exempt = 100.0 * total.exempt_node_ms as f64 / total.node_ms.max(1) as f64;
    print(format_args!(
        "{total:#?}\n{exempt:.2} % of node-seconds were exempt\n{passed} passed, {failed} failed"
    ));
    failed
}

/// Says how many seeds failed.
fn run_each(
    seeds: &Seeds,
    run: impl Fn(u64) -> (Vec<String>, Result<(), addresses::Violation>),
) -> u64 {
    let (mut passed, mut failed) = (0, 0);
    for seed in seeds.range() {
        let (history, outcome) = run(seed);
        if seeds.seed.is_some() {
            print(history.join("\n"));
        }
        match outcome {
            Ok(()) => passed += 1,
            Err(violation) => {
                print(&violation);
                failed += 1;
            }
        }
    }
    print(format_args!("{passed} passed, {failed} failed"));
    failed
}

/// A reader such as `head` may have gone, which changes no result.
fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
