//! Whom a hub says that it hears, and whom it calls dead.

use super::site::*;

fn unheard_by(site: &Site, index: usize) -> Vec<crate::pool::NodeName> {
    site.hosts[index].hub.unheard(site.now).cloned().collect()
}

#[test]
fn every_hub_notices_a_closed_port_and_that_it_has_opened() {
    let mut site = Site::settled(3);
    site.hosts[2].segment = 1;
    site.run(32);
    assert_eq!(unheard_by(&site, 0), [name(2)]);
    assert_eq!(unheard_by(&site, 1), [name(2)]);
    assert_eq!(unheard_by(&site, 2), [name(0), name(1)]);
    site.hosts[2].segment = 0;
    site.run(3);
    assert!((0..3).all(|index| unheard_by(&site, index).is_empty()));
}

#[test]
fn a_leader_finds_its_own_kubelet_dead() {
    let mut site = Site::settled(3);
    site.hosts[0].kubelet = false;
    site.run(22);
    assert!(site.hosts.iter().all(|host| host.hub.dead() == [name(0)]));
    site.hosts[0].kubelet = true;
    site.run(10);
    assert!(site.hosts.iter().all(|host| host.hub.dead().is_empty()));
}

#[test]
fn a_new_member_has_time_to_start_its_hub() {
    let mut site = Site::settled(4);
    site.publish(&roster(2, 0..3));
    site.hosts[3].powered = false;
    site.run(10);
    site.publish(&roster(3, 0..4));
    for _ in 0..14 * 5 {
        site.tick();
        assert!(site.hosts[0].hub.dead().is_empty());
    }
    site.run(2);
    assert_eq!(site.hosts[0].hub.dead(), [name(3)]);
}
