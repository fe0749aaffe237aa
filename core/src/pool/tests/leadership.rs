use super::site::*;

#[test]
fn a_new_leader_is_elected_within_three_seconds() {
    for size in [3, 5, 100] {
        let mut site = Site::settled(size);
        site.hosts[0].powered = false;
        site.run(3);
        assert_eq!(site.leaders(), [1], "pool of {size}");
    }
}

#[test]
fn a_pool_of_one_leads_itself() {
    assert_eq!(Site::settled(1).leaders(), [0]);
}

#[test]
fn leadership_moves_to_the_voter_with_an_uplink_and_rests_in_the_dark() {
    let mut site = Site::settled(3);
    site.set_uplink(0, false);
    site.set_uplink(1, false);
    site.run(3);
    assert_eq!(site.leaders(), [2]);
    site.set_uplink(2, false);
    let term = site.hosts[2].hub.term();
    site.run(60);
    assert_eq!((site.leaders(), site.hosts[2].hub.term()), (vec![2], term));
}

#[test]
fn only_the_majority_of_a_split_lan_has_a_leader() {
    let mut site = Site::settled(5);
    site.hosts[0].segment = 1;
    site.hosts[1].segment = 1;
    site.run(10);
    assert_eq!(site.leaders(), [2]);
    assert_eq!(site.hosts[4].hub.dead(), [name(0), name(1)]);
}

#[test]
fn a_pool_starts_again_from_its_disks() {
    let mut site = Site::settled(3);
    let (_, term) = site.hosts[0].hub.term().unwrap();
    for index in 0..3 {
        site.set_uplink(index, false);
        site.restart(index);
    }
    site.run(3);
    assert_eq!(site.leaders(), [0]);
    assert_eq!(site.hosts[0].hub.term().unwrap().1, term + 1);
}

#[test]
fn any_member_may_come_back_with_an_empty_disk() {
    for wiped in [0, 1, 6] {
        let mut site = Site::settled(8);
        site.hosts[7].powered = false;
        site.run(10);
        site.hosts[wiped].saved = None;
        site.restart(wiped);
        site.publish(&roster(1, 0..8));
        site.run(15);
        assert_eq!(site.leaders().len(), 1);
        assert_eq!(site.hosts[wiped].hub.dead(), [name(7)], "wiped {wiped}");
    }
}

#[test]
fn a_new_roster_reaches_cut_off_members_through_their_peers() {
    let mut site = Site::settled(8);
    (0..5).for_each(|index| site.hosts[index].powered = false);
    site.set_uplink(5, false);
    site.set_uplink(6, false);
    site.publish(&roster(2, 5..8));
    site.run(10);
    assert_eq!(site.leaders(), [7]);
    assert_eq!(
        site.hosts[5].saved.clone().unwrap().roster.unwrap().epoch(),
        2
    );
}

#[test]
fn the_log_stays_short_however_often_the_verdict_changes() {
    let mut site = Site::settled(3);
    for round in 0..200 {
        site.hosts[2].powered = round % 2 == 1;
        site.run(12);
    }
    let saved = serde_json::to_value(&site.hosts[0].saved).unwrap();
    assert!(saved["raft"]["log"].as_array().unwrap().len() <= 64);
    assert!(saved["raft"]["round"].as_u64().unwrap() >= 2);
    assert_eq!(
        (site.leaders(), site.hosts[1].hub.dead()),
        (vec![0], &[][..])
    );
}

#[test]
fn each_side_of_a_dark_split_finds_the_other_dead_within_ten_seconds() {
    let mut site = Site::settled(5);
    (0..5).for_each(|index| site.set_uplink(index, false));
    site.hosts[3].segment = 1;
    site.hosts[4].segment = 1;
    site.run(9);
    assert_eq!(site.hosts[1].hub.dead(), [name(3), name(4)]);
    assert_eq!(site.hosts[4].hub.dead(), [name(0), name(1), name(2)]);
    site.hosts[3].segment = 0;
    site.hosts[4].segment = 0;
    site.run(8);
    assert!(site.hosts.iter().all(|host| host.hub.dead().is_empty()));
}

#[test]
fn a_cut_off_learner_does_not_follow_a_dead_leader() {
    let mut site = Site::settled(6);
    site.set_uplink(5, false);
    (0..3).for_each(|index| site.hosts[index].powered = false);
    site.run(9);
    assert_eq!(site.hosts[5].hub.leader(), None);
    assert_eq!(site.hosts[5].hub.dead(), [name(0), name(1), name(2)]);
}

#[test]
fn a_restarted_hub_is_not_dead_while_it_waits_for_its_kubelet() {
    for restarted in [0, 2] {
        let mut site = Site::settled(3);
        (0..3).for_each(|index| site.set_uplink(index, false));
        // The kubelets renew at this moment, and next in ten seconds.
        site.run(10);
        site.restart(restarted);
        for tick in 0..150 {
            site.tick();
            let nobody = site.hosts.iter().all(|host| host.hub.dead().is_empty());
            assert!(nobody, "hub {restarted}, tick {tick}");
        }
    }
}

#[test]
fn a_rebooted_node_stays_dead_until_its_kubelet_renews() {
    let mut site = Site::settled(3);
    site.hosts[2].powered = false;
    site.run(7);
    site.hosts[2].kubelet = false;
    site.restart(2);
    for _ in 0..100 {
        site.tick();
        assert_eq!(site.hosts[1].hub.dead(), [name(2)]);
    }
    site.hosts[2].kubelet = true;
    site.run(12);
    assert_eq!(site.hosts[1].hub.dead(), []);
}

#[test]
fn a_kubelet_that_dies_with_its_hubs_restart_is_found_dead() {
    let mut site = Site::settled(3);
    site.hosts[2].kubelet = false;
    site.restart(2);
    site.run(17);
    assert_eq!(site.hosts[1].hub.dead(), [name(2)]);
}

#[test]
fn a_run_of_new_rosters_sets_off_no_calls_between_all_members() {
    let mut site = Site::settled(40);
    let traffic = |site: &mut Site, epochs: Option<u64>| {
        let before = site.messages;
        for second in 0..20 {
            // The other voters read each roster later than the leader, and so miss its campaign.
            let next = epochs.map(|first| roster(first + second, 0..40));
            if next.is_some() {
                site.hosts[0].hub.handle_roster(site.now, next.clone());
            }
            site.tick();
            next.iter().for_each(|next| site.publish(next));
            (0..4).for_each(|_| site.tick());
        }
        site.messages - before
    };
    let at_rest = traffic(&mut site, None);
    let changing = traffic(&mut site, Some(2));
    assert!(
        changing <= at_rest,
        "{changing} messages, {at_rest} at rest"
    );
    site.run(3);
    assert_eq!(site.leaders(), [0]);
}

#[test]
fn a_hub_that_returns_to_an_epoch_that_it_left_cannot_vote_twice_in_a_term() {
    for restarts in [false, true] {
        let mut site = Site::settled(3);
        let (left, _) = site.hosts[0].hub.term().unwrap();
        site.hosts[0].hub.handle_roster(site.now, None);
        site.tick();
        if restarts {
            site.restart(0);
        }
        site.publish(&roster(1, 0..3));
        assert!(site.hosts[0].hub.term().unwrap().0 > left);
        site.run(5);
        assert_eq!(site.leaders().len(), 1);
    }
}

#[test]
fn a_connected_hub_with_spares_finds_the_leader_of_two_dead() {
    let mut site = Site::settled(2);
    site.hosts[1].hub.handle_spares(true);
    site.hosts[0].powered = false;
    site.run(9);
    assert_eq!(site.hosts[1].hub.dead(), [name(0)]);
}
