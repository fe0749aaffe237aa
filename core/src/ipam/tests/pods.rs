use super::*;

fn site() -> Site {
    Site::new(settings("10.1.0.0/24", 2, 0), 1)
}

#[test]
fn a_pod_gets_one_address_of_each_family_and_the_same_when_it_asks_again() {
    let mut site = Site::new(settings("fd00::/64 10.1.0.0/24", 2, 0), 1);
    let first = site.add(0, "a", "a1").unwrap();
    assert_eq!(first, Vec::from_iter(addresses("10.1.0.2 fd00::2")));
    assert_eq!(site.add(0, "a", "a1").unwrap(), first);
    assert_eq!(site.counts(0), (1, 2, 0));
}

#[test]
fn a_pod_keeps_its_address_through_restarts_and_an_offline_reboot() {
    let mut site = site();
    let first = site.add(0, "a", "a1").unwrap();
    site.member(0).connected = false;
    site.hubs[0].delete(&attachment("a1"), None);
    site.pass(3600);
    assert_ne!(site.add(0, "b", "b1").unwrap(), first);
    assert_eq!(site.add(0, "a", "a2").unwrap(), first);

    let stored = serde_json::to_string(site.hubs[0].book()).unwrap();
    site.hubs[0] = WarmPool::new(site.now, serde_json::from_str(&stored).unwrap(), 100);
    assert_eq!(site.add(0, "a", "a3").unwrap(), first);
    site.hubs[0].delete(&attachment("a2"), Some(&pod("a")));
    assert!(site.hubs[0].ip_configs(&attachment("a3")).is_some());
}

#[test]
fn a_freed_address_cools_before_another_pod_gets_it() {
    let mut site = Site::new(settings("10.1.0.0/30", 1, 0), 1);
    let only = site.add(0, "a", "a1").unwrap();
    site.hubs[0].delete(&attachment("a1"), None);
    assert_eq!(site.hubs[0].poll_inquiries(), [pod("a")]);
    site.hubs[0].handle_lifecycle(&pod("a"), PodLifecycle::Ending);
    site.pass(29);
    assert_eq!(site.counts(0), (0, 0, 1));
    assert_eq!(site.add(0, "b", "b1"), Err(Refusal::Empty(Family::V4)));
    site.pass(1);
    assert_eq!(site.add(0, "b", "b2").unwrap(), only);
}

#[test]
fn an_address_with_no_del_is_reclaimed_only_when_its_sandbox_is_gone_too() {
    let mut site = site();
    site.add(0, "a", "a1").unwrap();
    site.hubs[0].handle_lifecycle(&pod("a"), PodLifecycle::Gone);
    assert_eq!(site.counts(0).0, 1);
    site.hubs[0].check_sandboxes(|_| false);
    site.hubs[0].handle_lifecycle(&pod("a"), PodLifecycle::Gone);
    assert_eq!(site.counts(0), (0, 2, 1));
}

#[test]
fn an_unwatchable_sandbox_is_given_time_to_stop() {
    let mut site = site();
    let request = AddRequest {
        attachment: attachment("a1"),
        pod: Some(pod("a")),
        netns: None,
    };
    site.hubs[0].add(request).unwrap();
    for (pause, used) in [(0, 1), (119, 1), (2, 0)] {
        site.pass(pause);
        assert_eq!(site.hubs[0].poll_inquiries(), [pod("a")]);
        site.hubs[0].handle_lifecycle(&pod("a"), PodLifecycle::Gone);
        assert_eq!(site.counts(0).0, used);
    }
}

#[test]
fn shrinking_a_range_takes_no_address_from_a_pod() {
    let mut site = site();
    let old = site.add(0, "a", "a1").unwrap();
    site.reconfigure(settings("10.2.0.0/24", 2, 0));
    assert_eq!(site.granted(0), &addresses("10.1.0.2 10.2.0.2 10.2.0.3"));
    assert_eq!(site.add(0, "a", "a2").unwrap(), old);
}

#[test]
fn a_pod_that_restarts_at_another_site_gets_an_address_of_that_site() {
    let mut site = site();
    site.add(0, "a", "a1").unwrap();
    let mut other = settings("10.2.0.0/24", 2, 0);
    other.pool = "other".into();
    site.cloud.pools.insert("other".into(), other);
    site.member(0).pool = Some("other".into());
    site.settle();
    let moved = site.add(0, "a", "a2").unwrap();
    assert_eq!(moved, Vec::from_iter(addresses("10.2.0.2")));
}

#[test]
fn an_address_of_another_site_makes_room_on_a_full_node() {
    let mut site = site();
    site.add(0, "a", "a1").unwrap();
    let mut other = settings("10.2.0.0/24", 2, 0);
    (other.pool, other.targets.capacity) = ("other".into(), 1);
    site.cloud.pools.insert("other".into(), other);
    site.member(0).pool = Some("other".into());
    site.settle();
    assert_eq!(site.add(0, "a", "a2"), Err(Refusal::Empty(Family::V4)));
    site.pass(30);
    let moved = site.add(0, "a", "a3").unwrap();
    assert_eq!(moved, Vec::from_iter(addresses("10.2.0.2")));
}

#[test]
fn after_a_lost_book_no_old_address_goes_to_a_new_pod_until_the_pods_are_known() {
    let mut site = site();
    let prompt = site.add(0, "prompt", "p1").unwrap();
    let late = site.add(0, "late", "l1").unwrap();
    let old = site.granted(0).clone();
    site.listed = vec![(pod("prompt"), prompt.clone())];
    site.hubs[0] = WarmPool::new(site.now, Book::default(), 100);
    site.settle();
    assert!(!old.contains(&site.add(0, "new", "n1").unwrap()[0]));
    assert_eq!(site.add(0, "prompt", "p2").unwrap(), prompt);

    site.listed.push((pod("late"), late.clone()));
    site.pass(30);
    assert_eq!(site.counts(0), (3, 2, 0));
    assert_eq!(site.add(0, "late", "l2").unwrap(), late);
}

#[test]
fn the_second_listing_replaces_what_an_outdated_status_said() {
    let mut site = Site::new(settings("10.1.0.0/24 fd00::/64", 2, 0), 1);
    let both = site.add(0, "a", "a1").unwrap();
    site.listed = vec![(pod("a"), both[..1].to_vec())];
    site.hubs[0] = WarmPool::new(site.now, Book::default(), 100);
    site.settle();
    site.listed = vec![(pod("a"), both.clone())];
    site.pass(30);
    assert_eq!(site.add(0, "a", "a2").unwrap(), both);
    assert_eq!(site.hubs[0].counts(Family::V6).used, 1);
}

#[test]
fn a_lost_record_is_made_again_from_what_the_pods_have() {
    let mut site = site();
    site.reconfigure(settings("10.1.0.0/24", 1, 0));
    let used: Vec<_> = ["a", "b", "c"]
        .map(|it| site.add(0, it, it).unwrap()[0])
        .into();
    site.cloud.records.clear();
    site.hubs[0].handle_record(None);
    assert_eq!(site.add(0, "c", "c").unwrap(), [used[2]]);
    assert!(used.iter().all(|it| site.granted(0).contains(it)));
    assert_eq!(site.counts(0), (3, 1, 0));
}
