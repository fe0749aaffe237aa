//! Each check must pass a good history and fail a bad one.

use std::collections::BTreeMap;

use holdfast_sim::leases::{self, Exchange, Outcome, Sighting};

use super::*;
use crate::drill::file::{Action, Agent, Drill, Step, Verb};
use crate::drill::history::{Call, HubState, LeaseState, NodeState, PodState};

const NODES: [&str; 3] = ["edge-1", "edge-2", "edge-3"];
const PACE: Pace = Pace {
    heartbeat: Duration::from_secs(2),
    grace: Duration::from_secs(20),
    eviction: Duration::from_secs(25),
};

/// Three well nodes of one pool. Each has one pod, which has the node's name; edge-1 leads.
#[derive(Clone)]
struct Story(Vec<Entry>);

impl Story {
    fn new() -> Self {
        let mut story = Self(Vec::new());
        for node in NODES {
            story = story
                .at(
                    0,
                    Event::Joined {
                        node: node.into(),
                        pool: Some("site-1".into()),
                    },
                )
                .node(0, node, "")
                .lease(0, node, None)
                .pod(0, node, |_| {});
        }
        story
            .serving(0, &NODES)
            .leader(0, "edge-1")
            .at(0, Event::Started { replicas: 3 })
    }

    fn at(mut self, second: u64, event: Event) -> Self {
        self.0.push(Entry {
            at: Duration::from_secs(second),
            event,
        });
        self
    }

    fn act(self, second: u64, action: Action, nodes: &[&str]) -> Self {
        let nodes: Vec<String> = nodes.iter().map(ToString::to_string).collect();
        self.at(second, Event::Began(action.clone(), nodes.clone()))
            .at(second, Event::Done(action, nodes))
    }

    /// Ready, unless there is a reason.
    fn node(self, second: u64, node: &str, reason: &str) -> Self {
        let state = NodeState {
            ready: reason.is_empty(),
            reason: reason.into(),
            ..NodeState::default()
        };
        self.at(second, Event::Node(node.into(), Some(state)))
    }

    fn lease(self, second: u64, node: &str, delegate: Option<&str>) -> Self {
        let state = LeaseState {
            renewed: second as f64,
            delegate: delegate.map(Into::into),
            ..LeaseState::default()
        };
        self.at(second, Event::Lease(node.into(), Some(state)))
    }

    fn pod(self, second: u64, name: &str, change: fn(&mut PodState)) -> Self {
        let mut state = PodState {
            node: name[..6].into(),
            ready: true,
            ..PodState::default()
        };
        change(&mut state);
        self.at(second, Event::Pod(name.into(), Some(state)))
    }

    fn evict(self, second: u64, name: &str) -> Self {
        self.pod(second, name, |pod| pod.deleting = true)
    }

    fn serving(self, second: u64, pods: &[&str]) -> Self {
        let endpoints: BTreeMap<_, _> = pods
            .iter()
            .map(|pod| (pod.to_string(), pod[..6].to_string()))
            .collect();
        self.at(second, Event::Slice("slice".into(), Some(endpoints)))
    }

    fn leader(self, second: u64, node: &str) -> Self {
        self.at(
            second,
            Event::Hub(
                node.into(),
                Some(HubState {
                    leader: Some(node.into()),
                    ..HubState::default()
                }),
            ),
        )
    }

    /// A call to `shop` each second from the first: `+` is answered, `-` is not, `.` is not made.
    fn calls(self, node: &str, outcomes: &str) -> Self {
        let call = Call {
            service: "shop".into(),
            node: node.into(),
        };
        let made = (1..).zip(outcomes.chars()).filter(|(_, sign)| *sign != '.');
        made.fold(self, |story, (second, sign)| {
            story.at(second, Event::Called(call.clone(), sign == '+'))
        })
    }

    /// The node's candidate updates the site Lease from `version` to the next.
    fn takes(self, second: u64, node: &str, version: u64) -> Self {
        let (at, renewed) = (Duration::from_secs(second), second.to_string());
        let call = leases::Call::Take(Some(version), renewed.clone());
        let shown = Sighting {
            version: version + 1,
            holder: node.into(),
            renewed,
        };
        let outcome = Outcome::Shown(Some(shown));
        self.at(
            second,
            Event::Asked(Exchange {
                client: node.into(),
                began: at,
                ended: at,
                call,
                outcome,
            }),
        )
    }

    fn finding(&self, step: &str) -> Finding {
        let text = format!(
            "{{version: 1, topology: {{nodes: 3}}, steps: [\"{step}\"], expect: [the promise holds]}}"
        );
        match Drill::parse("test", text.as_bytes())
            .unwrap()
            .steps
            .remove(0)
            .meaning
        {
            Step::Check(expectation) => judge(&expectation, &self.0, &Cast::default(), PACE),
            Step::Await(wanted) => {
                let mut world = World::default();
                replay(&self.0, |_, _, after| world = after.clone());
                state::holds(&wanted, &world, &Cast::default()).into()
            }
            other => panic!("{other:?} claims nothing"),
        }
    }

    #[track_caller]
    fn passes(&self, step: &str) {
        assert_eq!(self.finding(step).breach, None);
    }

    #[track_caller]
    fn fails(&self, step: &str, reason: &str) {
        let breach = self.finding(step).breach.unwrap();
        assert!(breach.contains(reason), "{breach}");
    }
}

const PROMISE: &str = "check the promise holds";

#[test]
fn kept_means_never_once_harmed() {
    let kept = "check the pods on all are kept";
    Story::new().passes(kept);
    let blink = Story::new()
        .pod(5, "edge-2", |pod| pod.ready = false)
        .pod(6, "edge-2", |_| {});
    blink.fails(kept, "edge-2 turned unready at 5.0s");
    blink.passes("check the pods on all are never evicted");
    blink.passes("check the pods on edge-1, edge-3 are kept");
    Story::new()
        .evict(5, "edge-2")
        .pod(6, "edge-2-new", |_| {})
        .fails(kept, "was evicted");
    Story::new()
        .at(5, Event::Pod("edge-2".into(), None))
        .fails("check the pods on all are never evicted", "was evicted");
    Story::new()
        .at(4, Event::Retired("edge-2".into()))
        .evict(5, "edge-2")
        .passes(kept);
}

#[test]
fn endpoints_that_blink_are_not_kept() {
    let kept = "check the endpoints on edge-3 are kept";
    Story::new().serving(5, &["edge-3"]).passes(kept);
    Story::new()
        .serving(5, &["edge-1"])
        .serving(6, &NODES)
        .fails(kept, "left the endpoints");
    Story::new()
        .at(5, Event::Slice("slice".into(), None))
        .fails(kept, "left the endpoints");
}

#[test]
fn what_never_happened_does_not_pass() {
    let mut podless = Story::new();
    podless
        .0
        .retain(|entry| !matches!(&entry.event, Event::Pod(name, _) if name == "edge-2"));
    podless.fails("check the pods on edge-2 are kept", "never had a ready pod");
    let calm = Story::new();
    calm.fails(
        "check the pods on edge-2 are rescheduled",
        "no pod was evicted",
    );
    calm.fails("check the endpoints on edge-2 go within 40s", "never lost");
    calm.fails(
        "check a new leader takes over within 3s",
        "no step stopped a leader",
    );
    calm.fails("check the unready pods stay unready", "no step added");
}

#[test]
fn rescheduled_needs_a_replacement_that_serves() {
    let claim = "check the pods on edge-2 are rescheduled";
    let replaced = Story::new()
        .act(1, Action::PowerOff, &["edge-2"])
        .evict(30, "edge-2")
        .pod(31, "edge-1-new", |_| {});
    replaced.fails(claim, "never whole");
    replaced
        .clone()
        .serving(32, &["edge-1", "edge-2", "edge-3", "edge-1-new"])
        .fails(claim, "never whole");
    replaced
        .serving(32, &["edge-1", "edge-3", "edge-1-new"])
        .passes(claim);
}

#[test]
fn readiness_is_followed_throughout() {
    let lapse = Story::new().node(5, "edge-2", "Any").node(6, "edge-2", "");
    lapse.fails("check all stay ready", "edge-2: it turned NotReady at 5.0s");
    lapse.passes("check edge-1 stays ready");
    let claim = "check the unready pods stay unready";
    let gated = Story::new().pod(1, "edge-1-gated", |pod| {
        (pod.purpose, pod.ready) = (Purpose::NeverReady, false)
    });
    gated.passes(claim);
    gated
        .pod(9, "edge-1-gated", |pod| pod.purpose = Purpose::NeverReady)
        .fails(claim, "made ready");
}

#[test]
fn a_lease_gap_counts_while_the_node_lives() {
    let claim = "check the lease of edge-2 is renewed every 20s";
    let renewed = Story::new()
        .lease(9, "edge-2", Some("edge-1"))
        .lease(11, "edge-2", None);
    assert_eq!(
        renewed.finding(claim),
        Finding {
            breach: None,
            figure: Some(Duration::from_secs(9))
        }
    );
    renewed
        .clone()
        .lease(40, "edge-1", None)
        .fails(claim, "29.0s");
    renewed
        .act(12, Action::PowerOff, &["edge-2"])
        .lease(90, "edge-1", None)
        .passes(claim);
}

#[test]
fn endpoint_removal_is_timed_from_the_death() {
    let dead = Story::new()
        .act(1, Action::Cut, &["edge-2"])
        .act(30, Action::PowerOff, &["edge-2"]);
    dead.fails(
        "check the endpoints on edge-2 go within 40s",
        "still has endpoints",
    );
    let removed = dead.serving(55, &["edge-1", "edge-3"]);
    removed.passes("check the endpoints on edge-2 go within 25s");
    removed.fails("check the endpoints on edge-2 go within 1 grace", "25.0s");
    removed.passes("check the endpoints on edge-2 outlast 1 grace");
    removed.fails("check the endpoints on edge-2 outlast 40s", "25.0s");
}

#[test]
fn a_new_leader_is_another_hub() {
    let claim = "check a new leader takes over within 3s";
    let frozen = Story::new().act(10, Action::Signal(Verb::Freeze, Agent::Hub), &["edge-1"]);
    frozen
        .clone()
        .leader(11, "edge-1")
        .fails(claim, "nobody took over");
    frozen.clone().leader(12, "edge-3").passes(claim);
    frozen.leader(14, "edge-3").fails(claim, "4.0s");
}

#[test]
fn the_promise_protects_a_node_that_a_peer_can_vouch_for_or_nobody_can() {
    Story::new()
        .evict(30, "edge-2")
        .fails(PROMISE, "though the node was alive");
    Story::new()
        .act(1, Action::Cut, &["edge-2"])
        .serving(30, &["edge-1", "edge-3"])
        .fails(PROMISE, "left the endpoints");
    Story::new()
        .act(1, Action::Cut, &NODES)
        .act(2, Action::Split, &["edge-2"])
        .evict(30, "edge-2")
        .fails(PROMISE, "evicted");
    Story::new()
        .act(1, Action::Cut, &["edge-2"])
        .act(2, Action::Split, &["edge-2"])
        .evict(30, "edge-2")
        .passes(PROMISE);
}

#[test]
fn a_death_excuses_an_eviction_only_until_the_node_is_heard_again() {
    let back = Story::new()
        .act(1, Action::PowerOff, &["edge-2"])
        .act(20, Action::PowerOn, &["edge-2"])
        .lease(22, "edge-2", None);
    back.clone().evict(25, "edge-2").passes(PROMISE);
    back.evict(60, "edge-2")
        .fails(PROMISE, "though the node was alive");
}

#[test]
fn the_promise_demands_the_eviction_of_a_node_shown_dead() {
    let dead = Story::new().act(1, Action::PowerOff, &["edge-2"]);
    dead.clone()
        .lease(60, "edge-1", None)
        .fails(PROMISE, "still had a pod");
    dead.clone()
        .evict(30, "edge-2")
        .lease(60, "edge-1", None)
        .fails(PROMISE, "still had a pod");
    dead.clone()
        .evict(30, "edge-2")
        .serving(30, &["edge-1", "edge-3"])
        .lease(60, "edge-1", None)
        .passes(PROMISE);
    dead.act(2, Action::Cut, &NODES)
        .lease(60, "edge-1", Some("cloud-ctrl"))
        .passes(PROMISE);
}

#[test]
fn a_heartbeat_through_a_cut_shows_that_the_cut_failed() {
    let cut = Story::new().act(10, Action::Cut, &["edge-2"]);
    assert!(
        faults_took_effect(&cut.clone().lease(12, "edge-2", None).0)
            .unwrap_err()
            .contains("edge-2 renewed")
    );
    let late = Event::Lease(
        "edge-2".into(),
        Some(LeaseState {
            renewed: 9.0,
            ..LeaseState::default()
        }),
    );
    let sound = cut
        .at(11, late)
        .lease(14, "edge-2", Some("edge-1"))
        .act(20, Action::Heal, &["edge-2"])
        .lease(22, "edge-2", None);
    assert_eq!(faults_took_effect(&sound.0), Ok(()));
    assert_eq!(longest_heartbeat_delay(&sound.0), Duration::from_secs(2));
    assert_eq!(no_gaps(&sound.0), Ok(()));
    assert!(no_gaps(&sound.at(30, Event::Gap("compacted".into())).0).is_err());
}

#[test]
fn delegated_and_held_need_both_the_lease_and_the_reason() {
    let by_peer = Story::new().lease(5, "edge-2", Some("edge-1"));
    by_peer.fails("await edge-2 is delegated", "is Ready");
    by_peer.fails("await edge-2 is ready", "edge-1 renews");
    by_peer
        .clone()
        .node(6, "edge-2", "NodeStatusUnknown")
        .fails("await edge-2 is delegated", "NodeStatusUnknown");
    let delegated = by_peer.node(6, "edge-2", "HeartbeatDelegated");
    delegated.passes("await edge-2 is delegated by edge-1");
    delegated.fails("await edge-2 is delegated by edge-3", "edge-1 renews");
    delegated.fails("await edge-2 is held", "edge-1 renewed");
    let held =
        delegated
            .lease(20, "edge-2", Some("cloud-ctrl"))
            .node(21, "edge-2", "PoolDisconnected");
    held.passes("await edge-2 is held");
    held.fails("await edge-2 is delegated", "cloud-ctrl renewed");
}

#[test]
fn clean_means_nothing_of_ours_is_left() {
    let claim = "await all are clean";
    Story::new().passes(claim);
    Story::new()
        .pod(5, "edge-2", |pod| {
            pod.marks = ["holdfast.dev/x".into()].into()
        })
        .fails(claim, "holdfast.dev/x");
    Story::new()
        .pod(5, "edge-2", |pod| {
            pod.tolerations = ["unreachable".into()].into()
        })
        .fails(claim, "tolerates");
}

#[test]
fn a_service_must_answer_from_the_start_to_the_end() {
    let answers = "check the service shop answers from edge-1 with no gap over 3s";
    let story = |outcomes| {
        Story::new()
            .calls("edge-1", outcomes)
            .lease(8, "edge-2", None)
    };
    story("++++++++").passes(answers);
    story("++--++-+").passes(answers);
    assert_eq!(
        story("++--++-+").finding(answers).figure,
        Some(Duration::from_secs(3))
    );
    for (outcomes, reason) in [
        ("++---+++", "edge-1: no answer for 4.0s, from 2.0s"),
        ("---+++++", "no answer for 4.0s, from 0.0"),
        ("++++----", "no answer for 4.0s, from 4.0s"),
        ("++...+++", "no answer for 4.0s, from 2.0s"),
        ("+++.....", "no answer for 5.0s, from 3.0s"),
        ("--------", "shop answered none of 8 calls"),
        ("........", "it made no call to shop"),
    ] {
        story(outcomes).fails(answers, reason);
    }
}

#[test]
fn only_the_named_service_and_node_count_and_only_after_the_start() {
    let story = Story::new().calls("edge-1", "+++");
    let check = |service, nodes| {
        format!("check the service {service} answers from {nodes} with no gap over 1m")
    };
    story.passes(&check("shop", "edge-1"));
    story.fails(&check("db", "edge-1"), "it made no call to db");
    story.fails(&check("shop", "all"), "edge-2: it made no call");
    let early = Story(Vec::new()).calls("edge-1", "+++");
    let early = early.at(4, Event::Started { replicas: 3 });
    early.fails(&check("shop", "edge-1"), "it made no call");
}

#[test]
fn a_pod_that_flips_has_not_turned_unready_once() {
    let step = "check the pods on edge-2 turn unready once";
    let lapse = |story: Story, second| {
        let unready = story.pod(second, "edge-2", |pod| pod.ready = false);
        unready.pod(second + 1, "edge-2", |_| {})
    };
    Story::new().fails(step, "no pod turned unready");
    lapse(Story::new(), 1).passes(step);
    lapse(lapse(Story::new(), 1), 3).fails(step, "2 times");
}

#[test]
fn the_site_lease_is_judged_by_what_its_candidates_saw() {
    let [one, linearizable, keeps, no_gap] = [
        "has one holder",
        "is linearizable",
        "keeps its holder",
        "is held with no gap over 15s",
    ]
    .map(|words| format!("check the site lease {words}"));
    let held = Story::new().takes(1, "edge-1", 1).takes(2, "edge-1", 2);
    for check in [&one, &linearizable, &keeps, &no_gap] {
        held.passes(check);
        Story::new().fails(check, "nobody ever held");
    }
    held.passes("await the holder is among edge-1");
    held.fails("await the holder is among edge-2, edge-3", "none of");

    let handed_over = held.clone().takes(13, "edge-2", 3);
    for check in [&one, &linearizable, &no_gap] {
        handed_over.passes(check);
    }
    handed_over.fails(&keeps, "edge-2 took it");
    (held.clone().takes(9, "edge-1", 3)).fails(&keeps, "nobody renewed it for 7");
    (held.clone().takes(11, "edge-2", 3)).fails(&one, "both held");
    (held.clone().takes(13, "edge-2", 2)).fails(&linearizable, "not linearizable");
    held.node(18, "edge-1", "")
        .fails(&no_gap, "nobody renewed it for 16");
}
