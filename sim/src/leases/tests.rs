use std::time::Duration;

use clap::ValueEnum;

use super::world::{DURATION, World, name};
use super::*;

const SEEDS: u64 = 150;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A pool at rest, and the node of its holder.
fn settled(seed: u64, size: usize) -> (World, usize) {
    let mut world = World::new(seed, size, None);
    world.run_for(seconds(10));
    let holder = world.holders_since(seconds(5)).pop_first().unwrap();
    let holder = holder[1..2].parse().unwrap();
    (world, holder)
}

fn set_uplinks(world: &mut World, up: bool) {
    (0..world.hosts.len()).for_each(|index| world.set_uplink(index, up));
}

/// How many held the Lease in the last five of these seconds.
fn holders_after(world: &mut World, count: u64) -> usize {
    world.run_for(seconds(count));
    check_history(world).unwrap();
    world.holders_since(world.now - seconds(5)).len()
}

#[test]
fn a_lease_has_one_holder_and_a_linearizable_history() {
    for seed in 0..SEEDS {
        let (faults, outcome) = run(seed, None);
        assert_eq!(outcome, Ok(()), "{}", faults.join("\n"));
    }
}

#[test]
fn every_planted_defect_is_found() {
    for plant in Plant::value_variants() {
        let is_unsafe = |it: Violation| it.what.contains("both") || it.what.contains("linear");
        let is_found = |seed| run(seed, Some(*plant)).1.is_err_and(is_unsafe);
        assert!((0..SEEDS).any(is_found), "{plant:?} went unnoticed");
    }
}

#[test]
fn a_cut_and_a_heal_fail_no_call_and_write_nothing() {
    for size in [1, 2, 3, 9] {
        let (mut world, _) = settled(1, size);
        let (since, costs) = (world.history.len(), (world.saves, world.cloud_writes));
        for up in [false, true] {
            set_uplinks(&mut world, up);
            world.run_for(seconds(60));
        }
        let is_answered = |it: &Exchange| matches!(it.outcome, Outcome::Shown(_));
        assert!(world.history[since..].iter().all(is_answered));
        assert_eq!((world.saves, world.cloud_writes), costs);
    }
}

#[test]
fn a_rival_has_a_dead_holders_lease_within_its_duration_and_five_seconds() {
    for (seed, size, has_cloud) in (0..50).flat_map(|it| [(it, 3, false), (it, 2, true)]) {
        let (mut world, holder) = settled(seed, size);
        set_uplinks(&mut world, has_cloud);
        world.power_off(holder);
        let died = world.now;
        world.run_for(DURATION + seconds(5));
        assert_eq!(world.holders_since(died).len(), 1, "seed {seed} of {size}");
    }
}

#[test]
fn half_of_the_voters_go_on_only_with_the_cloud() {
    for size in [2, 4] {
        let (mut world, _) = settled(1, size);
        set_uplinks(&mut world, false);
        (0..size / 2).for_each(|index| world.hosts[index].segment = 1);
        assert_eq!(holders_after(&mut world, 60), 0);
        set_uplinks(&mut world, true);
        assert_eq!(holders_after(&mut world, 30), 1);
        set_uplinks(&mut world, false);
        assert_eq!(holders_after(&mut world, 30), 1);
    }
}

#[test]
fn fewer_than_half_go_on_only_once_the_rest_are_out_of_service_or_deleted() {
    let (mut world, _) = settled(1, 3);
    world.power_off(0);
    world.power_off(1);
    world.cloud.members.remove(&name(0));
    world.publish();
    assert_eq!(holders_after(&mut world, 120), 0);
    world.cloud.out_of_service.insert(name(1));
    world.publish();
    assert_eq!(holders_after(&mut world, 45), 1);
}

#[test]
fn a_dark_pool_comes_back_from_its_disks() {
    let (mut world, _) = settled(1, 3);
    set_uplinks(&mut world, false);
    (0..3).for_each(|index| world.boot(index));
    assert_eq!(holders_after(&mut world, 20), 1);
}
