mod residents;

use std::net::IpAddr;
use std::time::Duration;

use super::*;
use crate::Moment;
use crate::pool::NodeName;

fn at(seconds: u64) -> Moment {
    Moment::after_origin(Duration::from_secs(seconds))
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn ready(ready: bool) -> PodStatus {
    PodStatus {
        ready: Some(ready),
        addresses: None,
    }
}

fn on(node: &str) -> Endpoint {
    Endpoint {
        node: Some(node.into()),
        pod: Some(format!("pod-{node}")),
        address: ip("10.0.0.1"),
        ready: true,
        serving: true,
        terminating: false,
    }
}

/// The hub of `a`, in a pool with `b` and `c`.
fn knowing(cut_off: bool, dead: &[&str], pods: &[(&str, &str, PodStatus)]) -> Knowledge {
    let mut knowledge = Knowledge {
        node: "a".into(),
        members: ["a", "b", "c"].map(NodeName::from).into(),
        cut_off,
        dead: dead.iter().map(|node| (*node).into()).collect(),
        pods: Default::default(),
    };
    for (node, uid, status) in pods {
        knowledge
            .pods
            .entry((*node).into())
            .or_default()
            .insert((*uid).into(), status.clone());
    }
    knowledge
}

fn route(
    knowledge: &Knowledge,
    rules: ServiceRules,
    endpoints: &[Endpoint],
) -> Vec<EndpointAction> {
    let served_here = endpoints
        .iter()
        .any(|endpoint| knowledge.can_serve(rules, endpoint));
    endpoints
        .iter()
        .map(|endpoint| knowledge.action(rules, served_here, endpoint))
        .collect()
}

#[test]
fn the_endpoints_that_get_traffic() {
    use Topology::{Cluster, Node, Pool};
    let b_unready = [("b", "pod-b", ready(false))];
    let c_on_b = [("c", "pod-b", ready(false))];
    let cases = [
        (
            "connected, the cloud decides",
            knowing(false, &["b"], &[]),
            Cluster,
            "a b far",
            "a b far",
        ),
        (
            "a dead node",
            knowing(true, &["b"], &[]),
            Cluster,
            "a b c",
            "a c",
        ),
        (
            "the site before others",
            knowing(true, &[], &[]),
            Cluster,
            "b far",
            "b",
        ),
        (
            "others if the site has none",
            knowing(true, &[], &b_unready),
            Cluster,
            "b far",
            "far",
        ),
        (
            "a silent peer port empties nothing",
            knowing(true, &["b", "c"], &[]),
            Cluster,
            "b c far",
            "b c far",
        ),
        (
            "an unready pod",
            knowing(true, &[], &b_unready),
            Cluster,
            "a b",
            "a",
        ),
        (
            "also for a connected hub",
            knowing(false, &[], &b_unready),
            Cluster,
            "a b",
            "a",
        ),
        (
            "a kubelet may empty a Service",
            knowing(true, &[], &b_unready),
            Cluster,
            "b",
            "",
        ),
        (
            "a hub speaks for its own node alone",
            knowing(true, &[], &c_on_b),
            Cluster,
            "a b",
            "a b",
        ),
        (
            "pool topology",
            knowing(false, &[], &[]),
            Pool,
            "a b far",
            "a b",
        ),
        (
            "pool topology is strict",
            knowing(false, &[], &[]),
            Pool,
            "far",
            "",
        ),
        (
            "node topology",
            knowing(false, &[], &[]),
            Node,
            "a b far",
            "a",
        ),
    ];
    for (name, knowledge, topology, published, expected) in cases {
        let endpoints: Vec<_> = published.split(' ').map(on).collect();
        let actions = route(
            &knowledge,
            ServiceRules {
                topology,
                publishes_unready: false,
            },
            &endpoints,
        );
        let served = published.split(' ').zip(endpoints.iter().zip(actions));
        let served: Vec<_> = served
            .filter(|(_, (e, action))| action.is_ready(e))
            .map(|(node, _)| node)
            .collect();
        assert_eq!(served.join(" "), expected, "{name}");
    }
}

#[test]
fn a_report_follows_the_rules_of_the_endpoint_controller() {
    let action = |status, endpoint, publishes_unready| {
        let rules = ServiceRules {
            publishes_unready,
            ..ServiceRules::default()
        };
        route(
            &knowing(true, &[], &[("b", "pod-b", status)]),
            rules,
            &[endpoint],
        )[0]
    };
    let changed = |ready, serving, address| EndpointAction::Changed {
        ready,
        serving,
        address: ip(address),
        cause: Cause::PodReport,
    };
    let down = Endpoint {
        ready: false,
        serving: false,
        ..on("b")
    };
    assert_eq!(action(ready(true), on("b"), false), EndpointAction::Kept);
    assert_eq!(
        action(ready(true), down.clone(), false),
        changed(true, true, "10.0.0.1")
    );
    assert_eq!(
        action(
            ready(true),
            Endpoint {
                terminating: true,
                ..down
            },
            false
        ),
        changed(false, true, "10.0.0.1")
    );
    assert_eq!(
        action(ready(false), on("b"), true),
        changed(true, false, "10.0.0.1")
    );
    let moved = PodStatus {
        ready: None,
        addresses: Some(vec![ip("fd00::2"), ip("10.0.0.2")]),
    };
    assert_eq!(
        action(moved, on("b"), false),
        changed(true, true, "10.0.0.2")
    );
}

#[test]
fn an_endpoint_on_no_node_is_left_alone() {
    let external = Endpoint {
        node: None,
        pod: None,
        ..on("")
    };
    let actions = route(
        &knowing(true, &[], &[]),
        ServiceRules::default(),
        &[on("a"), external],
    );
    assert_eq!(actions, [EndpointAction::Kept; 2]);
}

fn hub(name: &str, run: u64) -> Reports {
    let mut reports = Reports::new(name.into(), run);
    reports.handle_members(["a", "b"].map(NodeName::from).iter());
    reports
}

/// Delivers what is due between `a` and `b`, and says how many bulletins that was.
fn exchange(now: Moment, a: &mut Reports, b: &mut Reports) -> usize {
    fn one_way(now: Moment, from: (&str, &mut Reports), to: &mut Reports) -> usize {
        let due = from.1.poll_bulletins(now);
        for (name, bulletin) in due.iter().cloned() {
            to.handle_bulletin(now, &from.0.into(), bulletin);
            from.1
                .handle_bulletin(now, &name, to.bulletin_for(&from.0.into()).unwrap());
        }
        due.len()
    }
    one_way(now, ("a", a), b) + one_way(now, ("b", b), a)
}

#[test]
fn a_member_that_has_just_joined_gets_no_traffic_in_the_dark_until_it_is_heard() {
    let (mut a, mut b) = (Reports::new("a".into(), 1), hub("b", 1));
    let shuns = |hub: &Reports, node: &str| {
        hub.knowledge(at(0), &[])
            .dead
            .contains(&NodeName::from(node))
    };
    for members in [&[][..], &["a"], &["a", "b"]] {
        a.handle_members(Vec::from_iter(members.iter().copied().map(NodeName::from)).iter());
    }
    assert!(shuns(&a, "b") && !shuns(&b, "a"));
    let stamp = a.stamp(at(0));
    exchange(at(0), &mut a, &mut b);
    assert!(!shuns(&a, "b") && a.stamp(at(0)) != stamp);
}

fn readiness(reports: &Reports, now: Moment) -> Vec<Option<bool>> {
    reports
        .in_force(now)
        .map(|(_, pod)| pod.status.ready)
        .collect()
}

#[test]
fn a_report_arrives_at_once_and_then_the_pool_is_quiet() {
    let (mut a, mut b) = (hub("a", 1), hub("b", 2));
    exchange(at(0), &mut a, &mut b);
    a.handle_patch(at(0), "pod", ready(false), false);
    assert_eq!(exchange(at(0), &mut a, &mut b), 1);
    assert_eq!(readiness(&b, at(0)), [Some(false)]);
    a.handle_patch(at(0), "pod", ready(false), false);
    assert_eq!(exchange(at(60), &mut a, &mut b), 0);
    // The kubelet's next patch is again relative to the cloud's copy, in which the pod is ready.
    a.handle_patch(at(0), "pod", PodStatus::default(), false);
    exchange(at(60), &mut a, &mut b);
    assert!(readiness(&b, at(60)).is_empty());
}

#[test]
fn a_stored_report_counts_only_for_a_hub_that_is_cut_off() {
    let (mut a, mut b) = (hub("a", 1), hub("b", 2));
    a.handle_patch(at(0), "pod", ready(false), true);
    exchange(at(0), &mut a, &mut b);
    assert_eq!(readiness(&b, at(0)), [Some(false)]);
    b.handle_uplink(at(1), true);
    assert!(readiness(&b, at(1)).is_empty());
}

#[test]
fn a_connected_hub_drops_what_its_reporter_no_longer_confirms() {
    let (mut a, mut b) = (hub("a", 1), hub("b", 2));
    b.handle_uplink(at(0), true);
    a.handle_patch(at(0), "pod", ready(false), false);
    for second in 0..30 {
        exchange(at(second), &mut a, &mut b);
        assert_eq!(readiness(&b, at(second)), [Some(false)]);
    }
    assert!(readiness(&b, at(40)).is_empty());
}

#[test]
fn a_restart_at_either_end_loses_nothing_for_a_dark_site() {
    let (mut a, mut b) = (hub("a", 1), hub("b", 2));
    a.handle_patch(at(0), "pod", ready(false), false);
    exchange(at(0), &mut a, &mut b);
    b = hub("b", 3);
    exchange(at(1), &mut a, &mut b);
    a = hub("a", 4);
    exchange(at(2), &mut a, &mut b);
    assert_eq!(readiness(&b, at(2)), [Some(false)]);
    a.handle_patch(at(0), "pod", PodStatus::default(), false);
    exchange(at(3), &mut a, &mut b);
    assert!(readiness(&b, at(3)).is_empty());
}

#[test]
fn a_late_bulletin_and_a_strangers_change_nothing() {
    let (mut a, mut b) = (hub("a", 1), hub("b", 2));
    a.handle_patch(at(0), "pod", ready(false), false);
    let old = a.bulletin_for(&"b".into()).unwrap();
    a.handle_patch(at(0), "pod", ready(true), false);
    exchange(at(0), &mut a, &mut b);
    b.handle_bulletin(at(1), &"a".into(), old.clone());
    b.handle_bulletin(at(1), &"stranger".into(), old);
    assert_eq!(readiness(&b, at(1)), [Some(true)]);
}

#[test]
fn a_large_pool_is_told_a_few_at_a_time_and_silent_peers_hold_up_nobody() {
    use super::reports::MAX_UNANSWERED;
    let names = Vec::from_iter((0..100).map(|nth| NodeName::from(format!("n{nth:02}").as_str())));
    let mut reports = Reports::new(names[99].clone(), 1);
    reports.handle_members(names.iter());
    let (silent, living) = (&names[..40], &names[40..99]);
    // Polls until `end`; returns the living peers that were told.
    let tell = |reports: &mut Reports, start: u64, end: u64| {
        let mut told = Vec::new();
        for tick in start * 5..end * 5 {
            let now = Moment::after_origin(Duration::from_millis(tick * 200));
            let bulletins = reports.poll_bulletins(now);
            assert!(bulletins.len() <= MAX_UNANSWERED);
            for (to, bulletin) in bulletins.into_iter().filter(|(to, _)| !silent.contains(to)) {
                let reply = Bulletin {
                    edition: Edition::default(),
                    pods: None,
                    held: bulletin.edition,
                };
                reports.handle_bulletin(now, &to, reply);
                told.push(to);
            }
        }
        told.sort();
        told
    };
    // Each first bulletin costs a handshake, so there are O(log n) of those in a call's time.
    let first = tell(&mut reports, 0, 10);
    assert_eq!(first.len(), 5 * 11 - silent.len());
    assert_eq!([first, tell(&mut reports, 10, 20)].concat(), living);
    reports.handle_patch(at(20), "pod", ready(false), false);
    assert_eq!(tell(&mut reports, 20, 22), living);
}

#[test]
fn reports_are_bounded() {
    let mut a = hub("a", 1);
    (0..2 * MAX_PODS).for_each(|pod| a.handle_patch(at(0), &pod.to_string(), ready(true), true));
    assert_eq!(a.in_force(at(0)).count(), MAX_PODS);
}

#[test]
fn a_patch_that_is_not_repeated_once_the_cloud_is_back_is_forgotten() {
    let mut a = hub("a", 1);
    a.handle_patch(at(0), "pod", ready(false), false);
    a.poll_bulletins(at(3600));
    a.handle_uplink(at(3600), true);
    a.poll_bulletins(at(3620));
    assert_eq!(readiness(&a, at(3620)), [Some(false)]);
    a.poll_bulletins(at(3630));
    assert!(readiness(&a, at(3630)).is_empty());
}

#[test]
fn a_dead_nodes_old_report_makes_nothing_ready() {
    let down = Endpoint {
        ready: false,
        serving: false,
        ..on("b")
    };
    let knowledge = knowing(true, &["b"], &[("b", "pod-b", ready(true))]);
    assert_eq!(
        route(&knowledge, ServiceRules::default(), &[down]),
        [EndpointAction::Kept]
    );
}
