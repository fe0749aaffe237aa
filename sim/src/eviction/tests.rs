use clap::ValueEnum;

use super::*;

/// Each needs faults to fall together in a way that few seeds have.
const HARD_SEEDS: [u64; 9] = [3218, 12613, 13815, 19545, 23221, 34561, 38997, 50171, 51685];
const HARD_SEEDS_ON_BAD_LINKS: [u64; 6] = [4755, 4979, 7480, 13144, 15352, 15920];

#[test]
fn the_promise_holds_on_3000_seeds() {
    sweep(run, (0..3000).chain(HARD_SEEDS), "");
}

#[test]
fn the_promise_holds_on_3000_seeds_with_bad_links() {
    let seeds = (0..3000).chain(HARD_SEEDS_ON_BAD_LINKS);
    sweep(run_on_bad_links, seeds, "--bad-links ");
}

type Run = fn(u64, Option<Plant>, bool) -> Result<Tally, Violation>;

fn sweep(run: Run, seeds: impl Iterator<Item = u64>, flag: &str) {
    let mut total = Tally::default();
    for seed in seeds {
        match run(seed, None, false) {
            Ok(tally) => total.add(&tally),
            Err(violation) => {
                panic!("{violation}; replay with `holdfast-sim eviction {flag}--seed {seed}`")
            }
        }
    }
    assert!(
        total.delegations > 3000 && total.last_resorts > 3000 && total.evictions > 300,
        "{total:?}"
    );
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..30 {
        assert_eq!(run(seed, None, false), run(seed, None, false));
    }
    assert_ne!(run(1, None, false), run(2, None, false));
}

#[test]
fn each_planted_fault_breaks_its_guarantee() {
    for &plant in Plant::value_variants() {
        let expected = match plant {
            Plant::ImmortalKubelet | Plant::NoExclusion | Plant::NoUnready => {
                Guarantee::NoMissedEviction
            }
            Plant::NoBulletins | Plant::NoVerdict => Guarantee::SiteRouting,
            _ => Guarantee::NoWrongEviction,
        };
        let run: Run = match plant {
            Plant::NoKnock | Plant::ErrorsReachKubelet => run_on_bad_links,
            _ => run,
        };
        let mut violations = (0..3000).filter_map(|seed| run(seed, Some(plant), false).err());
        let caught = violations.find(|violation| violation.guarantee == expected);
        let caught = caught.unwrap_or_else(|| panic!("{plant:?} went unnoticed"));
        assert_eq!(run(caught.seed, Some(plant), false), Err(caught.clone()));
        assert!(
            run(caught.seed, None, false).is_ok(),
            "{plant:?} is not the cause of {caught}"
        );
    }
}
