use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Condition::{Preparing, Running, Stopped, Unschedulable, Waiting};
use super::*;
use crate::Moment;
use crate::routing::{PodStatus, Register, Resident};

fn original(node: &str, ready: bool) -> Original {
    let (uid, node) = (format!("on-{node}"), node.into());
    Original { node, uid, ready }
}

fn duty(originals: &[&str], ahead: &[&str]) -> Duty {
    Duty {
        originals: originals.iter().map(|node| original(node, true)).collect(),
        ahead: ahead.iter().map(|node| (*node).into()).collect(),
        labels: [("app".into(), "till".into())].into(),
    }
}

#[derive(Default)]
struct Node {
    spares: Spares,
    now: Moment,
    reports: BTreeMap<crate::pool::NodeName, BTreeMap<String, PodStatus>>,
    registers: BTreeMap<crate::pool::NodeName, Arc<Register>>,
}

impl Node {
    /// The stages that the spare goes through.
    fn run(&mut self, seconds: u32, duty: &Duty, dead: &[&str]) -> Vec<Option<Stage>> {
        let dead = BTreeSet::from_iter(dead.iter().map(|node| (*node).into()));
        let mut stages = Vec::from_iter((0..seconds).map(|_| {
            self.now = self.now + Duration::from_secs(1);
            let sight = Sight {
                dead: &dead,
                reports: &self.reports,
                registers: &self.registers,
                spare_label: "spare",
            };
            (self.spares).handle_sight(self.now, sight, [("s", "shop", duty)].into_iter());
            self.spares.stages().get("s").copied()
        }));
        stages.dedup();
        stages
    }
}

const RUNS: Option<Stage> = Some(Stage::Running);
const STOPS: [Option<Stage>; 3] = [RUNS, Some(Stage::Draining), Some(Stage::Stopped)];

#[test]
fn as_many_spares_start_as_originals_are_dead() {
    let cases: [(&[&str], &[&str], _); 5] = [
        (&[], &["z"], None),
        (&[], &["a"], RUNS),
        (&["x"], &["a"], None),
        (&["x"], &["a", "x"], RUNS),
        (&["x"], &["a", "b"], RUNS),
    ];
    for (ahead, dead, expected) in cases {
        let stages = Node::default().run(1, &duty(&["a", "b"], ahead), dead);
        assert_eq!(stages, [expected], "{ahead:?} ahead, {dead:?} dead");
    }
}

#[test]
fn a_spare_stops_only_once_the_original_serves_and_can_start_again() {
    let (mut node, duty) = (Node::default(), duty(&["a"], &[]));
    node.run(5, &duty, &["a"]);
    let unready = PodStatus {
        ready: Some(false),
        addresses: None,
    };
    node.reports = [("a".into(), [("on-a".into(), unready)].into())].into();
    assert_eq!(node.run(600, &duty, &[]), [RUNS]);
    node.reports.clear();
    assert_eq!(node.run(45, &duty, &[]), STOPS);
    assert_eq!(node.run(1, &duty, &["a"]), [RUNS]);
}

#[test]
fn a_flapping_node_stops_a_spare_a_few_times_at_most() {
    for (up, most) in [(25, 0), (50, 1), (300, 4)] {
        let (mut node, duty) = (Node::default(), duty(&["a"], &[]));
        let flap = |_: &u32| {
            node.run(20, &duty, &["a"]);
            node.run(up, &duty, &[]) != [RUNS]
        };
        assert_eq!((0..200).filter(flap).count(), most, "up for {up} s");
    }
}

#[test]
fn a_cut_off_hub_follows_an_original_that_has_moved() {
    let (mut node, duty) = (Node::default(), duty(&["a"], &[]));
    let register = |labels: &[(&str, &str)]| {
        let resident = Resident {
            namespace: "shop".into(),
            labels: labels.iter().map(|it| (it.0.into(), it.1.into())).collect(),
            ready: true,
            ..Resident::default()
        };
        let residents = vec![Arc::new(resident)];
        Arc::new(Register {
            version: 1,
            residents,
        })
    };
    node.registers = [
        ("a".into(), register(&[("app", "other")])),
        ("b".into(), register(&[("app", "till")])),
        ("c".into(), register(&[("app", "till"), ("spare", "site")])),
    ]
    .into();
    assert_eq!(node.run(1, &duty, &["a"]), [None]);
    assert_eq!(node.run(1, &duty, &["b"]), [RUNS]);
}

fn replica(node: &str, revision: &str) -> Replica {
    Replica {
        pod: original(node, true),
        revision: revision.into(),
        created: revision.len() as i64,
    }
}

fn spare(node: &str, revision: &str, condition: Condition) -> Spare {
    Spare {
        name: format!("{revision}-on-{node}"),
        node: (condition != Unschedulable).then(|| node.into()),
        among: ["b".into(), "c".into()].into(),
        revision: revision.into(),
        condition,
        duty: duty(&["a"], &[]),
    }
}

/// One replica on `a`, in a pool of three.
fn shop(spares: &[Spare]) -> Situation {
    let host = Host {
        standing: Standing::Settled,
        has_hub: true,
    };
    Situation {
        count: 1,
        labels: duty(&[], &[]).labels,
        hosts: ["a", "b", "c"].map(|node| (node.into(), host)).into(),
        replicas: vec![replica("a", "v1")],
        spares: spares.to_vec(),
        ..Situation::default()
    }
}

fn with(mut situation: Situation, node: &str, standing: Standing) -> Situation {
    situation.hosts.get_mut(&node.into()).unwrap().standing = standing;
    situation
}

#[test]
fn a_spare_is_made_on_another_node_with_a_hub_and_then_all_rests() {
    let mut empty = shop(&[]);
    empty.hosts.get_mut(&"c".into()).unwrap().has_hub = false;
    let order = plan(&empty).create.unwrap();
    assert_eq!(
        (order.among, order.duty),
        (["b".into()].into(), duty(&["a"], &[]))
    );
    assert!(plan(&with(empty, "b", Standing::Lost)).lacks_a_node);
    let at_rest = Plan {
        wanted: 1,
        waiting: 1,
        ..Plan::default()
    };
    assert_eq!(plan(&shop(&[spare("b", "v1", Waiting)])), at_rest);
}

#[test]
fn an_outdated_spare_stays_until_its_successor_is_ready_or_needs_its_room() {
    let cases = [
        (None, false),
        (Some(Preparing), false),
        (Some(Waiting), true),
        (Some(Unschedulable), true),
    ];
    for (successor, goes) in cases {
        let mut situation = shop(&[spare("b", "v1", Waiting)]);
        situation
            .spares
            .extend(successor.map(|it| spare("c", "v22", it)));
        situation.replicas[0].revision = "v22".into();
        let plan = plan(&situation);
        assert_eq!(
            plan.delete,
            ["v1-on-b"][..usize::from(goes)],
            "{successor:?}"
        );
        assert_eq!(plan.create.is_some(), successor.is_none());
    }
}

#[test]
fn a_spare_that_may_be_running_is_never_deleted() {
    for (condition, standing) in [
        (Running, Standing::Settled),
        (Waiting, Standing::Unsure),
        (Stopped, Standing::Unsure),
    ] {
        for (count, is_cramped) in [(0, false), (1, true), (1, false)] {
            let mut situation = with(shop(&[spare("b", "v1", condition)]), "b", standing);
            (situation.count, situation.is_cramped) = (count, is_cramped);
            situation.replicas = vec![replica("b", "v22")];
            assert_eq!(
                plan(&situation).delete,
                [""; 0],
                "{condition:?} on {standing:?}"
            );
        }
    }
}

#[test]
fn a_lost_original_stays_in_the_duty_until_it_is_replaced() {
    let mut situation = with(shop(&[spare("b", "v1", Running)]), "a", Standing::Lost);
    (situation.replicas, situation.shortfall) = (Vec::new(), 1);
    assert_eq!(
        plan(&situation).duties[0].1.originals,
        [original("a", false)]
    );
    situation.shortfall = 0;
    assert_eq!(plan(&situation).duties[0].1.originals, []);
    situation.replicas = vec![replica("c", "v1")];
    assert_eq!(
        plan(&situation).duties[0].1.originals,
        [original("c", true)]
    );
    situation.spares[0].condition = Stopped;
    assert_eq!(plan(&situation).delete, ["v1-on-b"]);
}

#[test]
fn a_spare_goes_with_the_annotation_and_gives_way_to_its_own_deployment() {
    for (count, is_cramped) in [(0, false), (1, true)] {
        let mut situation = shop(&[spare("b", "v1", Waiting)]);
        (situation.count, situation.is_cramped) = (count, is_cramped);
        assert_eq!(plan(&situation).delete, ["v1-on-b"]);
        situation.spares.clear();
        assert_eq!(plan(&situation).create, None);
    }
}
