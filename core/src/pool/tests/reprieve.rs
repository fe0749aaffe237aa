//! Waiting for a peer whose hub is silent while its kubelet's port answers.

use super::site::*;

fn waiting_for_2(site: &Site) -> [bool; 2] {
    [0, 1].map(|index| site.hosts[index].hub.testimony(site.now).alive == [name(2)])
}

fn with_a_hung_hub() -> Site {
    let mut site = Site::settled(3);
    (site.hosts[2].powered, site.hosts[2].port_answers) = (false, true);
    site.run(8);
    site
}

#[test]
fn a_healthy_pool_leaves_the_kubelets_alone() {
    let mut site = Site::settled(3);
    site.knocks = 0;
    site.set_uplink(2, false);
    site.run(120);
    assert_eq!(site.knocks, 0);
}

#[test]
fn every_witness_waits_for_five_minutes_and_no_longer() {
    let mut site = with_a_hung_hub();
    for _ in 0..290 {
        assert_eq!(waiting_for_2(&site), [true; 2]);
        site.run(1);
    }
    site.run(10);
    site.knocks = 0;
    site.run(600);
    assert_eq!((waiting_for_2(&site), site.knocks), ([false; 2], 0));
}

#[test]
fn a_hub_that_crashes_before_its_kubelet_gets_through_is_waited_for() {
    let mut site = with_a_hung_hub();
    site.hosts[2].kubelet = false;
    for _ in 0..20 {
        site.restart(2);
        site.run(3);
        site.hosts[2].powered = false;
        site.run(3);
        assert!(waiting_for_2(&site)[0]);
    }
}

#[test]
fn a_kubelet_that_was_away_earns_no_wait_until_its_hub_has_proved_it() {
    let mut site = with_a_hung_hub();
    site.hosts[2].port_answers = false;
    site.run(7);
    assert_eq!(waiting_for_2(&site), [false; 2]);
    site.run(10);
    site.hosts[2].port_answers = true;
    site.run(10);
    assert_eq!(waiting_for_2(&site), [false; 2]);

    site.restart(2);
    site.run(30);
    site.hosts[2].powered = false;
    site.run(8);
    assert_eq!(waiting_for_2(&site), [true; 2]);
}
