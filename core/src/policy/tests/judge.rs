//! The judge's rules, at production timings: a renewal every 10 s.

use std::time::Duration;

use super::at;
use crate::policy::{
    Autonomy, DEFAULT_SETTLE, Hold, Judge, Loss, NodeFacts, PoolRules, Record, Recorded, Renewal,
    Renewer, Verdict,
};

const DEAD: Verdict = Verdict::Lost(Loss::Dead);
const DARK: Verdict = Verdict::Held(Hold::PoolDisconnected);

pub fn own() -> Renewer {
    testifying(true, &[])
}

fn testifying(witness: bool, alive: &[&str]) -> Renewer {
    let alive_peers = alive.iter().map(ToString::to_string).collect();
    Renewer::Own {
        witness,
        alive_peers,
    }
}

pub fn renewal(by: Renewer) -> Renewal {
    let interval = Duration::from_secs(10);
    Renewal { by, interval }
}

pub fn member() -> NodeFacts {
    NodeFacts {
        pool: Some("site".into()),
        ..NodeFacts::default()
    }
}

/// A judge of the nodes `x` and `peer`, whose own renewals succeed at once.
struct Fixture {
    judge: Judge,
    second: u64,
    /// When the controller renewed the lease of `x`.
    renewed: Vec<u64>,
}

impl Fixture {
    fn started(second: u64, x: NodeFacts, last: Renewer) -> Self {
        let mut judge = Judge::default();
        judge.handle_node(at(second), "x", x);
        judge.handle_node(at(second), "peer", member());
        judge.handle_lease_listed(at(second), "x", &renewal(last));
        judge.handle_lease_listed(at(second), "peer", &renewal(own()));
        let renewed = Vec::new();
        Self {
            judge,
            second,
            renewed,
        }
    }

    /// Both nodes renew until second 100.
    fn warm(x: NodeFacts) -> Self {
        let mut fixture = Self::started(0, x, own());
        fixture.run(100, Some(own()), Some(own()));
        fixture
    }

    /// Each lease is renewed at every tenth second by whom is given. Returns the verdict on `x`.
    fn run(&mut self, until: u64, x: Option<Renewer>, peer: Option<Renewer>) -> Verdict {
        while self.second < until {
            self.second += 1;
            let now = at(self.second);
            for (node, by) in [("x", &x), ("peer", &peer)] {
                if let Some(by) = by.clone().filter(|_| self.second.is_multiple_of(10)) {
                    self.judge.handle_renewal(now, node, &renewal(by));
                }
            }
            for node in self.judge.poll_renewals(now) {
                self.judge
                    .handle_renewal(now, &node, &renewal(Renewer::Cloud));
                self.renewed.extend((node == "x").then_some(self.second));
            }
        }
        self.judge.ruling(at(until), "x").unwrap().verdict
    }
}

#[test]
fn a_silent_node_is_lost_once_a_peer_has_outlasted_it() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(fixture.run(116, None, Some(own())), Verdict::Connected);
    assert_eq!(fixture.run(119, None, Some(own())), Verdict::Undecided);
    assert_eq!(fixture.run(120, None, Some(own())), DEAD);
    let lost = recorded(Recorded::Lost(Loss::Dead));
    fixture.judge.handle_node(at(120), "x", lost);
    assert_eq!(fixture.run(500, None, None), DEAD, "the pool went dark");
    assert_eq!(fixture.renewed, [117]);
    assert_eq!(
        fixture.run(520, Some(Renewer::Peer), None),
        Verdict::Held(Hold::Delegated)
    );
    assert_eq!(fixture.run(530, Some(own()), None), Verdict::Connected);
}

#[test]
fn a_finding_that_is_not_recorded_stands_only_while_a_witness_bears_it_out() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(fixture.run(200, None, Some(own())), DEAD);
    assert_eq!(fixture.run(217, None, None), DEAD);
    assert_eq!(fixture.run(218, None, None), DARK);
}

#[test]
fn a_dark_pool_is_held_and_a_returning_peer_must_stay_to_count() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(fixture.run(150, None, None), DARK);
    assert_eq!(fixture.renewed, [117, 130, 143]);
    assert_eq!(fixture.run(170, None, Some(own())), DARK);
    assert_eq!(fixture.run(200, None, None), DARK);
    assert_eq!(fixture.run(229, None, Some(own())), DARK);
    assert_eq!(fixture.run(230, None, Some(own())), DEAD);
}

#[test]
fn only_a_peer_that_could_have_delegated_and_knows_nothing_is_a_witness() {
    for peer in [
        Renewer::Peer,
        testifying(false, &[]),
        testifying(true, &["x"]),
    ] {
        assert_eq!(
            Fixture::warm(member()).run(300, None, Some(peer.clone())),
            DARK,
            "{peer:?}"
        );
    }
}

#[test]
fn a_lost_nodes_kubelet_that_makes_a_pod_ready_is_given_time_to_renew() {
    let recording = |loss| NodeFacts {
        ready_unknown: true,
        record: Some(Record {
            state: Recorded::Lost(loss),
            since: at(117),
            excluded: true,
        }),
        ..member()
    };
    for (loss, peer) in [(Loss::Dead, Some(own())), (Loss::HoldExpired, None)] {
        let mut fixture = Fixture::warm(member());
        let rules = PoolRules {
            autonomy: true,
            max_hold: Some(Duration::from_secs(60)),
        };
        fixture.judge.handle_pool("site", rules);
        assert_eq!(fixture.run(200, None, peer.clone()), Verdict::Lost(loss));
        fixture.judge.handle_pod_revived(at(200), "x");
        assert_eq!(
            fixture.run(201, None, peer.clone()),
            Verdict::Lost(loss),
            "a hold's own write"
        );

        fixture.judge.handle_node(at(201), "x", recording(loss));
        fixture.judge.handle_pod_revived(at(201), "x");
        assert_eq!(fixture.run(218, None, peer.clone()), Verdict::Undecided);
        assert_eq!(fixture.run(230, None, peer), Verdict::Lost(loss));
    }
}

#[test]
fn one_delegated_renewal_is_no_outage() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(
        fixture.run(119, Some(Renewer::Peer), Some(own())),
        Verdict::Undecided
    );
    assert_eq!(
        fixture.run(120, Some(own()), Some(own())),
        Verdict::Connected
    );
    assert_eq!(
        fixture.run(140, Some(Renewer::Peer), Some(own())),
        Verdict::Held(Hold::Delegated)
    );
    assert!(fixture.renewed.is_empty());
}

#[test]
fn a_gap_in_the_watch_or_a_move_starts_the_evidence_again() {
    let moved = |judge: &mut Judge| {
        judge.handle_node(at(115), "x", NodeFacts::default());
        judge.handle_node(at(115), "x", member());
    };
    let breaks: [fn(&mut Judge); 2] = [|judge| judge.handle_gap(at(115)), moved];
    for interrupt in breaks {
        let mut fixture = Fixture::warm(member());
        fixture.run(115, None, Some(own()));
        interrupt(&mut fixture.judge);
        assert_ne!(fixture.run(139, None, Some(own())), DEAD);
        assert_eq!(fixture.run(140, None, Some(own())), DEAD);
    }
}

#[test]
fn autonomy_outlasts_the_pools_limit_and_death() {
    let autonomy = Autonomy::For(Duration::from_secs(200));
    let mut fixture = Fixture::warm(NodeFacts {
        autonomy,
        ..member()
    });
    let max_hold = Some(Duration::from_secs(60));
    fixture.judge.handle_pool(
        "site",
        PoolRules {
            max_hold,
            ..PoolRules::default()
        },
    );
    assert_eq!(fixture.run(176, None, None), DARK);
    assert_eq!(
        fixture.run(177, None, None),
        Verdict::Held(Hold::Autonomous)
    );
    assert_eq!(
        fixture.run(316, None, Some(own())),
        Verdict::Held(Hold::AutonomousDead)
    );
    assert_eq!(fixture.run(317, None, Some(own())), DEAD);
}

#[test]
fn without_pool_autonomy_only_delegation_holds() {
    let mut fixture = Fixture::warm(member());
    fixture.judge.handle_pool(
        "site",
        PoolRules {
            autonomy: false,
            max_hold: None,
        },
    );
    assert_eq!(
        fixture.run(300, Some(Renewer::Peer), None),
        Verdict::Held(Hold::Delegated)
    );
    assert_eq!(fixture.run(349, None, None), DARK);
    assert_eq!(
        fixture.run(350, None, None),
        Verdict::Lost(Loss::PoolAutonomyOff)
    );
}

#[test]
fn a_node_with_neither_pool_nor_autonomy_is_left_alone() {
    let mut fixture = Fixture::warm(NodeFacts::default());
    assert_eq!(fixture.run(300, None, Some(own())), Verdict::Unmanaged);
    assert!(fixture.renewed.is_empty());
}

fn recorded(state: Recorded) -> NodeFacts {
    let record = Record {
        state,
        since: at(100),
        excluded: true,
    };
    NodeFacts {
        record: Some(record),
        ready_unknown: true,
        ..member()
    }
}

#[test]
fn a_restart_keeps_a_loss_unless_the_lease_shows_a_return() {
    let lost = recorded(Recorded::Lost(Loss::Dead));
    let mut fixture = Fixture::started(1000, lost.clone(), Renewer::Cloud);
    assert_eq!(fixture.run(1100, None, None), DEAD);
    assert!(fixture.renewed.is_empty());
    for last in [own(), Renewer::Peer] {
        assert_eq!(
            Fixture::started(1000, lost.clone(), last).run(1100, None, None),
            DARK
        );
    }
}

#[test]
fn a_restart_keeps_a_holds_start_and_renews_at_once() {
    let mut fixture = Fixture::started(
        1000,
        recorded(Recorded::Held(Hold::PoolDisconnected)),
        Renewer::Cloud,
    );
    let max_hold = Some(Duration::from_secs(910));
    fixture.judge.handle_pool(
        "site",
        PoolRules {
            max_hold,
            ..PoolRules::default()
        },
    );
    assert_eq!(fixture.run(1009, None, None), DARK);
    assert_eq!(
        fixture.run(1010, None, None),
        Verdict::Lost(Loss::HoldExpired)
    );
    assert_eq!(fixture.renewed, [1001]);
}

#[test]
fn a_listed_lease_is_renewed_after_one_missed_interval() {
    let mut fixture = Fixture::started(1000, member(), own());
    assert_eq!(fixture.run(1020, None, None), DARK);
    assert_eq!(fixture.renewed, [1011]);
}

#[test]
fn a_loss_ends_when_the_kubelet_reports_or_the_leader_withdraws_it() {
    let lost = recorded(Recorded::Lost(Loss::Dead));
    let reported = NodeFacts {
        ready_unknown: false,
        ..lost.clone()
    };
    for news in [reported, recorded(Recorded::Held(Hold::PoolDisconnected))] {
        let mut fixture = Fixture::started(1000, lost.clone(), Renewer::Cloud);
        fixture.judge.handle_node(at(1000), "x", news);
        assert_eq!(fixture.run(1100, None, None), DARK);
    }
}

/// The pool settles for a minute, and holds for `max_hold` seconds. It has been dark from 117 to 200.
fn held_in_the_dark(max_hold: u64) -> Fixture {
    let mut fixture = Fixture::warm(member());
    let rules = PoolRules {
        max_hold: Some(Duration::from_secs(max_hold)),
        ..PoolRules::default()
    };
    fixture.judge.handle_pool("site", rules);
    fixture.judge.handle_settle("site", DEFAULT_SETTLE);
    assert_eq!(fixture.run(200, None, None), DARK);
    let mut facts = recorded(Recorded::Held(Hold::PoolDisconnected));
    facts.record.as_mut().unwrap().since = at(117);
    fixture.judge.handle_node(at(200), "x", facts);
    fixture
}

fn away_since(fixture: &Fixture) -> Option<crate::Moment> {
    let ruling = fixture.judge.ruling(at(fixture.second), "x");
    ruling.unwrap().away_since
}

#[test]
fn a_flicker_does_not_restart_the_limit_on_a_hold() {
    let mut fixture = held_in_the_dark(300);
    assert_eq!(fixture.run(260, Some(own()), None), Verdict::Connected);
    assert_eq!(away_since(&fixture), Some(at(117)));
    assert_eq!(fixture.run(300, None, None), DARK);
    assert_eq!(fixture.run(330, Some(own()), None), Verdict::Connected);
    assert_eq!(fixture.run(416, None, None), DARK);
    assert_eq!(
        fixture.run(417, None, None),
        Verdict::Lost(Loss::HoldExpired)
    );
}

#[test]
fn a_link_that_holds_ends_the_absence_even_past_the_limit() {
    let mut fixture = held_in_the_dark(120);
    assert_eq!(fixture.run(269, Some(own()), None), Verdict::Connected);
    assert_eq!(away_since(&fixture), Some(at(117)));
    assert_eq!(fixture.run(270, Some(own()), None), Verdict::Connected);
    assert_eq!(away_since(&fixture), None);
}

#[test]
fn an_absence_too_short_for_a_hold_ends_with_one_renewal() {
    let mut fixture = Fixture::warm(member());
    fixture.judge.handle_settle("site", DEFAULT_SETTLE);
    fixture.run(110, Some(Renewer::Peer), None);
    assert_eq!(away_since(&fixture), Some(at(110)));
    fixture.run(120, Some(own()), None);
    assert_eq!(away_since(&fixture), None);
}

#[test]
fn a_controller_that_starts_during_a_flicker_takes_the_start_from_the_record() {
    let held = recorded(Recorded::Held(Hold::PoolDisconnected));
    let mut fixture = Fixture::started(1000, held, own());
    fixture.judge.handle_settle("site", DEFAULT_SETTLE);
    fixture.run(1010, Some(own()), None);
    assert_eq!(fixture.run(1100, None, None), DARK);
    assert_eq!(away_since(&fixture), Some(at(100)));
}

#[test]
fn a_node_has_one_turn_to_renew_after_the_cloud_was_away() {
    let mut fixture = Fixture::warm(member());
    fixture.second = 160;
    assert!(
        !fixture.judge.vouches_for(at(160), "x"),
        "nothing explains the silence"
    );
    fixture.judge.handle_gap(at(160));
    assert!(fixture.judge.vouches_for(at(160), "x"));
    assert_eq!(fixture.run(186, None, None), Verdict::Undecided);
    assert_eq!(fixture.run(187, None, None), DARK);
}

#[test]
fn a_cloud_that_keeps_stumbling_does_not_leave_a_dark_node_open() {
    let mut fixture = Fixture::warm(member());
    let mut verdicts = (101..200).map(|second| {
        fixture.judge.handle_gap(at(second));
        (second, fixture.run(second, None, None))
    });
    assert_eq!(verdicts.find(|(_, it)| *it == DARK), Some((181, DARK)));
}

#[test]
fn nobody_vouches_for_a_lost_node_or_one_in_no_pool() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(fixture.run(120, None, Some(own())), DEAD);
    assert!(!fixture.judge.vouches_for(at(120), "x"));
    assert!(
        !Fixture::warm(NodeFacts::default())
            .judge
            .vouches_for(at(100), "x")
    );
}

#[test]
fn a_hold_that_is_found_overdue_lasts_two_more_minutes() {
    let mut fixture = Fixture::started(
        1000,
        recorded(Recorded::Held(Hold::PoolDisconnected)),
        Renewer::Cloud,
    );
    let rules = PoolRules {
        max_hold: Some(Duration::from_mins(1)),
        ..PoolRules::default()
    };
    fixture.judge.handle_pool("site", rules);
    assert_eq!(fixture.run(1119, None, None), DARK);
    assert_eq!(
        fixture.run(1120, None, None),
        Verdict::Lost(Loss::HoldExpired)
    );
}

#[test]
fn a_delegates_late_write_does_not_cost_a_node_its_turn_after_a_long_freeze() {
    let mut fixture = Fixture::warm(member());
    (fixture.judge).handle_renewal(at(100), "x", &renewal(Renewer::Peer));
    for second in (105..300).step_by(5) {
        fixture.judge.handle_gap(at(second));
    }
    fixture.second = 299;
    assert_eq!(fixture.run(315, None, None), Verdict::Undecided);
}

#[test]
fn a_death_that_a_freeze_kept_from_the_record_does_not_count_at_the_thaw() {
    let mut fixture = Fixture::warm(member());
    assert_eq!(fixture.run(120, None, Some(own())), DEAD);
    fixture.judge.handle_gap(at(200));
    assert!(fixture.judge.vouches_for(at(200), "x"));
}
