use clap::ValueEnum;

use super::*;

#[test]
fn the_promise_holds_on_3000_seeds() {
    sweep(run, 0..3000, "");
}

#[test]
fn the_promise_holds_on_3000_seeds_with_bad_links() {
    sweep(run_on_bad_links, 0..3000, "--bad-links ");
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
    assert!(total.exempt_node_ms * 10 < total.node_ms, "{total:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..30 {
        assert_eq!(run(seed, None, false), run(seed, None, false));
    }
    assert_ne!(run(1, None, false), run(2, None, false));
}

#[test]
fn each_scenario_holds_at_any_phase() {
    for scenario in scenarios() {
        let (mut steps, name) = (0, scenario.name);
        for seed in 0..100 {
            let tally = scenario.run(seed, None, false);
            steps += tally.unwrap_or_else(|it| panic!("{name}: {it}")).steps;
            // A pool of 100 takes as long as all the others.
            if steps > 3_000_000 {
                break;
            }
        }
    }
}

fn guarantee_against(plant: Plant) -> Guarantee {
    match plant {
        Plant::ImmortalKubelet | Plant::NoExclusion | Plant::NoUnready | Plant::NoOwnTaints => {
            Guarantee::NoMissedEviction
        }
        Plant::NoBulletins | Plant::NoVerdict => Guarantee::SiteRouting,
        Plant::NoGap | Plant::NoVouching | Plant::DelegatesClock => Guarantee::NodeStatus,
        Plant::LateLastResort | Plant::NoRelist => Guarantee::LeaseTarget,
        Plant::ReadiesAll => Guarantee::HonestReadiness,
        Plant::ForgetsVotes => Guarantee::OneLeader,
        Plant::KeepsRecord => Guarantee::Recovery,
        _ => Guarantee::NoWrongEviction,
    }
}

#[test]
fn each_planted_fault_breaks_its_guarantee() {
    let scenarios = scenarios();
    let scripted = scenarios.iter().filter(|it| it.name != "mass-start");
    let is_caught = |plant: Plant| {
        let is_caught_by = |run: &dyn Fn(Option<Plant>) -> Result<Tally, Violation>| {
            run(Some(plant)).is_err_and(|it| it.guarantee == guarantee_against(plant))
                && run(None).is_ok()
        };
        let by_seed = |seed| {
            [run, run_on_bad_links]
                .iter()
                .any(|run: &Run| is_caught_by(&|plant| run(seed, plant, false)))
        };
        (scripted.clone()).any(|it| is_caught_by(&|plant| it.run(0, plant, false)))
            || (0..3000).any(by_seed)
    };
    let missed = Vec::from_iter(Plant::value_variants().iter().filter(|it| !is_caught(**it)));
    assert!(missed.is_empty(), "{missed:?} went unnoticed");
}
