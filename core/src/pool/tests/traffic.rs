//! With no connected leader, a pool's traffic grows no faster than n log n.

use std::time::Duration;

use super::site::*;

/// The most messages in one second of the next minute, for each n log n.
fn peak(site: &mut Site) -> f64 {
    let second = |site: &mut Site| {
        site.messages = 0;
        site.run(1);
        site.messages
    };
    let (most, size) = ((0..60).map(|_| second(site)).max(), site.hosts.len() as f64);
    most.unwrap() as f64 / (size * size.log2())
}

fn assert_bounded(upset: impl Fn(&mut Site), afterwards: impl Fn(&Site)) {
    let [small, large] = [25, 100].map(|size| {
        let mut site = Site::settled(size);
        upset(&mut site);
        let peak = peak(&mut site);
        afterwards(&site);
        peak
    });
    assert!(large <= small && large < 4.0, "{small} and {large}");
}

#[test]
fn hubs_that_all_start_at_once_settle() {
    let restart = |site: &mut Site| (0..site.hosts.len()).for_each(|index| site.restart(index));
    assert_bounded(restart, |site| {
        assert_eq!(site.leaders().len(), 1);
        assert!(site.hosts.iter().all(|host| host.hub.dead().is_empty()));
    });
}

#[test]
fn connected_learners_stand_in_for_cut_off_voters() {
    let cut = |site: &mut Site| (0..5).for_each(|index| site.set_uplink(index, false));
    assert_bounded(cut, |site| {
        let since = crate::Moment::after_origin(Duration::from_secs(20));
        assert!((0..5).all(|index| site.longest_gap(index, since) <= Duration::from_secs(20)));
    });
}

#[test]
fn a_dark_pool_with_no_voters_left_finds_them_dead() {
    let upset = |site: &mut Site| {
        (0..site.hosts.len()).for_each(|index| site.set_uplink(index, false));
        (0..5).for_each(|index| site.hosts[index].powered = false);
    };
    assert_bounded(upset, |site| {
        let voters = Vec::from_iter((0..5).map(name));
        assert!(site.hosts[5..].iter().all(|host| host.hub.dead() == voters));
    });
}

#[test]
fn the_only_connected_hub_delegates_for_all() {
    let mut site = Site::settled(100);
    (0..99).for_each(|index| site.set_uplink(index, false));
    let since = site.now;
    site.run(60);
    assert!((0..99).all(|index| site.longest_gap(index, since) <= Duration::from_secs(20)));
}
