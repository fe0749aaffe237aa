use super::*;

/// Five addresses, 10.1.0.2 to 10.1.0.6.
const SMALL: &str = "10.1.0.0/29";

#[test]
fn targets_apply_live_in_both_directions() {
    let mut site = Site::new(settings("10.1.0.0/24", 3, 3), 1);
    site.reconfigure(settings("10.1.0.0/24", 8, 3));
    assert_eq!(site.granted(0).len(), 8);
    site.reconfigure(settings("10.1.0.0/24", 1, 2));
    assert_eq!(site.granted(0).len(), 2);
}

#[test]
fn a_short_range_is_shared_evenly() {
    let site = Site::new(settings(SMALL, 5, 0), 3);
    let warm: Vec<_> = (0..3).map(|node| site.counts(node).1).collect();
    assert_eq!(warm, [2, 2, 1]);
    assert!(
        site.hubs
            .iter()
            .all(|it| it.supply() == Some(Supply::Ready))
    );
}

#[test]
fn a_waiting_pod_comes_before_the_last_spare_of_another_node() {
    let mut site = Site::new(settings(SMALL, 1, 0), 2);
    for name in ["a", "b", "c", "d"] {
        site.add(0, name, name).unwrap();
    }
    assert_eq!(site.hubs[0].supply(), Some(Supply::Exhausted(Family::V4)));
    assert_eq!(plan(&site.cloud).exhausted, BTreeSet::from(["0".into()]));
    assert_eq!(site.add(0, "e", "e1"), Err(Refusal::Empty(Family::V4)));
    site.add(0, "e", "e2").unwrap();
    assert_eq!((site.counts(0), site.counts(1)), ((5, 0, 0), (0, 0, 0)));
}

#[test]
fn a_cut_off_node_keeps_its_addresses_until_its_node_is_deleted() {
    let mut site = Site::new(settings(SMALL, 5, 0), 1);
    site.member(0).connected = false;
    site.join();
    site.pass(86_400);
    assert_eq!((site.granted(0).len(), site.granted(1).len()), (5, 0));
    site.cloud.nodes.remove("0");
    site.settle();
    assert_eq!(site.granted(1).len(), 5);
}

#[test]
fn a_node_stops_at_its_capacity_whatever_it_reports() {
    let mut limited = settings("10.1.0.0/24", 3, 0);
    limited.targets.capacity = 4;
    let mut site = Site::new(limited, 1);
    for name in ["a", "b", "c", "d"] {
        site.add(0, name, name).unwrap();
    }
    assert_eq!(site.hubs[0].supply(), Some(Supply::Exhausted(Family::V4)));
    let record = site.cloud.records.get_mut("0").unwrap();
    let report = record.report.as_mut().unwrap();
    report.counts.v4.used = 0;
    report.counts.v4.requested = u32::MAX;
    report.ungranted = addresses("10.1.0.99");
    assert!(plan(&site.cloud).writes.is_empty());
}

#[test]
fn of_rival_offers_neither_is_granted_until_one_is_withdrawn() {
    let mut site = Site::new(settings("10.1.0.0/24", 1, 0), 2);
    let contested = addresses("10.1.0.77");
    for record in site.cloud.records.values_mut() {
        record.grant.offered = contested.clone();
    }
    let writes = plan(&site.cloud).writes;
    assert_eq!(writes.keys().collect::<Vec<_>>(), ["1"]);
    assert!(matches!(&writes["1"],
        Write::Update(grant) if grant.offered.is_empty() && grant.granted.is_disjoint(&contested)));
}

#[test]
fn pools_with_the_same_range_never_share_an_address() {
    let mut site = Site::new(settings("10.1.0.0/24", 3, 0), 2);
    let mut other = settings("10.1.0.0/24", 9, 0);
    other.pool = "other".into();
    site.cloud.pools.insert("other".into(), other);
    site.member(1).pool = Some("other".into());
    site.settle();
    assert_eq!(site.granted(1).len(), 9);
    assert!(site.granted(0).is_disjoint(site.granted(1)));
}

#[test]
fn a_record_goes_when_the_settings_and_the_last_pod_have() {
    let mut site = Site::new(settings("10.1.0.0/24", 3, 0), 1);
    site.add(0, "a", "a").unwrap();
    site.cloud.pools.clear();
    site.settle();
    assert_eq!(site.granted(0).len(), 1);
    site.hubs[0].delete(&attachment("a"), None);
    site.hubs[0].handle_lifecycle(&pod("a"), PodLifecycle::Gone);
    site.pass(30);
    assert!(site.cloud.records.is_empty());
}

#[test]
fn a_stale_record_does_not_bring_back_a_released_address() {
    let mut site = Site::new(settings("10.1.0.0/24", 5, 0), 1);
    let stale = site.cloud.records["0"].clone();
    site.reconfigure(settings("10.1.0.0/24", 1, 0));
    site.hubs[0].handle_record(Some(&stale));
    assert_eq!(site.counts(0), (0, 1, 0));
}
