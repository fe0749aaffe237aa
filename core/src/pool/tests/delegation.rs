use std::time::Duration;

use super::site::*;
use crate::pool::*;

const LEASE_TARGET: Duration = Duration::from_secs(20);

#[test]
fn an_idle_pool_renews_and_stores_nothing() {
    let mut site = Site::settled(3);
    let saves = site.saves;
    site.run(600);
    assert_eq!((site.renewals.len(), site.saves), (0, saves));
    assert_eq!(site.hosts[1].hub.testimony(site.now), Testimony::default());
}

#[test]
fn the_leader_alone_renews_once_for_each_proof() {
    let mut site = Site::settled(3);
    site.set_uplink(2, false);
    site.run(109);
    assert_eq!(site.delegates_for(2), [0]);
    assert_eq!(site.renewals.len(), 10);
}

#[test]
fn a_lease_meets_its_target_whenever_the_leader_dies() {
    for ticks in 0..150 {
        let mut site = Site::settled(3);
        let last_own_renewal = site.now;
        site.set_uplink(2, false);
        (0..ticks).for_each(|_| site.tick());
        site.hosts[0].powered = false;
        site.run(40);
        let gap = site.longest_gap(2, last_own_renewal);
        assert!(
            gap <= LEASE_TARGET,
            "{gap:?} with the leader dead after {ticks} ticks"
        );
    }
}

#[test]
fn a_connected_hub_stands_in_without_a_quorum() {
    let mut site = Site::settled(5);
    let since = site.now;
    (0..3).for_each(|index| site.hosts[index].powered = false);
    site.set_uplink(3, false);
    site.run(60);
    assert!(site.leaders().is_empty());
    assert_eq!(site.delegates_for(3), [4]);
    assert!(site.longest_gap(3, since) <= LEASE_TARGET);
}

#[test]
fn a_follower_stands_in_for_a_leader_whose_writes_fail() {
    let mut site = Site::settled(3);
    let since = site.now;
    site.hosts[0].writes_fail = true;
    site.set_uplink(2, false);
    site.run(60);
    assert_eq!(site.delegates_for(2), [1]);
    assert!(site.longest_gap(2, since) <= LEASE_TARGET);
}

#[test]
fn a_follower_delegates_for_a_connected_leader_whose_kubelet_is_refused() {
    let mut site = Site::settled(3);
    let since = site.now;
    // The hub still has its uplink; only the kubelet's renewals fail.
    site.hosts[0].uplink = false;
    site.run(60);
    assert_eq!(site.leaders(), [0]);
    assert!(site.longest_gap(0, since) <= LEASE_TARGET);
}

#[test]
fn a_hub_that_cannot_renew_says_that_the_peer_lives() {
    let mut site = Site::settled(2);
    site.hosts[0].writes_fail = true;
    site.set_uplink(1, false);
    site.run(19);
    assert_eq!(site.hosts[0].hub.testimony(site.now).alive, [name(1)]);
    site.hosts[1].powered = false;
    site.run(5);
    assert_eq!(site.hosts[0].hub.testimony(site.now).alive, []);
}

#[test]
fn a_dead_kubelet_gets_no_delegate_even_after_a_hub_restart() {
    let mut site = Site::settled(3);
    site.set_uplink(2, false);
    site.run(29);
    site.hosts[2].kubelet = false;
    site.renewals.clear();
    site.run(30);
    site.restart(2);
    site.run(30);
    assert_eq!(site.renewals, []);
    assert_eq!(site.hosts[1].hub.dead(), [name(2)]);
}

#[test]
fn a_hub_abstains_unless_it_could_have_delegated() {
    let mut site = Site::settled(2);
    let cases = [
        (
            Access {
                identity: false,
                ..CONNECTED
            },
            Some(Abstention::NoIdentity),
        ),
        (
            Access {
                roster_current: false,
                ..CONNECTED
            },
            Some(Abstention::NoRoster),
        ),
        (CONNECTED, None),
    ];
    for (access, expected) in cases {
        site.hosts[1].hub.handle_access(site.now, access);
        site.run(5);
        assert_eq!(site.hosts[1].hub.testimony(site.now).abstention, expected);
    }
}

#[test]
fn a_hub_that_thaws_or_reconnects_abstains_until_it_has_called_its_peers() {
    let mut site = Site::settled(2);
    let abstention = |site: &Site| site.hosts[0].hub.testimony(site.now).abstention;
    site.hosts[0].powered = false;
    site.run(3);
    assert_eq!(abstention(&site), Some(Abstention::CatchingUp));
    site.hosts[0].powered = true;
    site.run(5);
    assert_eq!(abstention(&site), None);
    site.set_uplink(0, false);
    site.run(1);
    site.set_uplink(0, true);
    site.run(1);
    assert_eq!(abstention(&site), Some(Abstention::CatchingUp));
}

#[test]
fn one_hub_delegates_for_99_with_traffic_in_proportion() {
    let messages_per_peer = |size: usize| {
        let mut site = Site::settled(size);
        let since = site.now;
        (1..size).for_each(|index| site.set_uplink(index, false));
        site.messages = 0;
        site.run(60);
        assert!((1..size).all(|index| site.longest_gap(index, since) <= LEASE_TARGET));
        site.messages / (size - 1)
    };
    assert_eq!(messages_per_peer(100), messages_per_peer(10));
}

#[test]
fn the_renew_time_follows_the_nodes_clock_and_never_goes_back() {
    let proof = Proof {
        serial: 1,
        age: Duration::ZERO,
        interval: Duration::from_secs(10),
        wants_delegate: true,
        wall_clock_micros: 500,
    };
    let delegation = Delegation {
        node: name(1),
        proof,
        not_after: crate::Moment::default(),
    };
    assert_eq!(delegation.renew_time_micros(100), 500);
    assert_eq!(delegation.renew_time_micros(900), 901);
}
