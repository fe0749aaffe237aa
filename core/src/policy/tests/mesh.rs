//! Silence is evidence only from a peer that could hear the node.

use super::at;
use super::judge::{member, own, renewal};
use crate::hearing::{Heard, Hearing};
use crate::policy::{DeafPair, Deafness, Hold, HubSign, Judge, Loss, NodeFacts, Renewer, Verdict};

const DEAD: Verdict = Verdict::Lost(Loss::Dead);
const DARK: Verdict = Verdict::Held(Hold::PoolDisconnected);

/// A judge of the pool of `peer` and `x`.
struct Pair {
    judge: Judge,
    second: u64,
}

fn says(of_the_other: Heard) -> HubSign {
    let marks = [("peer", of_the_other), ("x", of_the_other)];
    HubSign::Reports(Hearing::new(marks.into_iter()))
}

impl Pair {
    fn recalling(known: &[&str], deaf: &[DeafPair<'_>]) -> Self {
        let mut judge = Judge::default();
        judge.handle_mesh("site", known.iter().copied(), deaf.iter().copied());
        for node in ["peer", "x"] {
            judge.handle_node(at(0), node, member());
            judge.handle_lease_listed(at(0), node, &renewal(own()));
        }
        Self { judge, second: 0 }
    }

    fn new() -> Self {
        Self::recalling(&[], &[])
    }

    /// For a minute, each node that has a sign renews with it. Gives the verdict on `x`.
    fn run(&mut self, peer: &HubSign, x: Option<&HubSign>) -> Verdict {
        // A hub says no only when its calls have gone unanswered for 20 s.
        for elapsed in 1..=60 {
            self.second += 1;
            let now = at(self.second);
            for (node, sign) in [("peer", Some(peer)), ("x", x)] {
                if let Some(sign) = sign.filter(|_| self.second.is_multiple_of(10)) {
                    if elapsed >= 20 || *sign != says(Heard::No) {
                        self.judge.handle_hub_sign(now, node, sign);
                    }
                    self.judge.handle_renewal(now, node, &renewal(own()));
                }
            }
            for node in self.judge.poll_renewals(now) {
                (self.judge).handle_renewal(now, &node, &renewal(Renewer::Cloud));
            }
        }
        self.judge.ruling(at(self.second), "x").unwrap().verdict
    }

    fn deaf(&self) -> Vec<Deafness> {
        self.judge.deaf_pairs("site").map(|(.., why)| why).collect()
    }
}

#[test]
fn a_peer_is_a_witness_only_if_it_heard_the_node_while_that_last_lived() {
    let (yes, no) = (says(Heard::Yes), says(Heard::No));
    for (history, deaf, verdict) in [
        (vec![], vec![Deafness::NotYet; 2], DARK),
        (vec![&yes], vec![], DEAD),
        (vec![&no], vec![Deafness::Shown; 2], DARK),
        (vec![&yes, &no], vec![Deafness::Shown; 2], DARK),
        (vec![&no, &yes], vec![], DEAD),
    ] {
        let mut pair = Pair::new();
        for sign in &history {
            pair.run(sign, Some(sign));
        }
        assert_eq!(pair.deaf(), deaf, "{history:?}");
        assert_eq!(pair.run(&no, None), verdict, "{history:?}");
    }
}

#[test]
fn a_controller_that_starts_goes_by_what_its_predecessor_knew() {
    let (both, no) = (["peer", "x"], says(Heard::No));
    assert_eq!(Pair::recalling(&both, &[]).run(&no, None), DEAD);
    let deaf = [("peer", "x", Deafness::Shown)];
    assert_eq!(Pair::recalling(&both, &deaf).run(&no, None), DARK);
}

#[test]
fn a_member_that_says_nothing_is_a_witness_once_a_probe_shows_its_hub() {
    for (answer, verdict) in [(HubSign::Cleared, DEAD), (HubSign::Carried, DARK)] {
        let mut pair = Pair::new();
        pair.run(&HubSign::None, Some(&HubSign::None));
        assert!(pair.judge.wants_probe(at(60), "peer"));
        pair.run(&answer, Some(&HubSign::Cleared));
        assert!(!pair.judge.wants_probe(at(120), "peer"));
        assert_eq!(pair.run(&answer, None), verdict);
    }
}

#[test]
fn a_peer_that_leaves_the_node_to_others_is_no_witness() {
    let (mut pair, yes) = (Pair::new(), says(Heard::Yes));
    pair.run(&yes, Some(&yes));
    assert_eq!(pair.run(&says(Heard::LeftToOthers), None), DARK);
}

#[test]
fn a_silence_counts_from_when_the_peer_could_hear() {
    let (mut pair, yes) = (Pair::new(), says(Heard::Yes));
    assert_eq!(pair.run(&says(Heard::No), None), DARK);
    for (second, verdict) in [(70, DARK), (80, DARK), (90, DEAD)] {
        pair.judge.handle_hub_sign(at(second), "peer", &yes);
        (pair.judge).handle_renewal(at(second), "peer", &renewal(own()));
        assert_eq!(pair.judge.ruling(at(second), "x").unwrap().verdict, verdict);
    }
}

#[test]
fn a_member_that_left_while_no_controller_ran_returns_as_a_stranger() {
    let mut judge = Judge::default();
    judge.handle_mesh("site", ["peer", "x"], []);
    judge.handle_node(at(0), "x", member());
    judge.handle_node(at(0), "peer", NodeFacts::default());
    judge.handle_node(at(9), "peer", member());
    assert_eq!(judge.deaf_pairs("site").count(), 2);
}

#[test]
fn a_kubelet_that_bypasses_its_hub_breaks_the_mesh_steadily() {
    let mut pair = Pair::new();
    pair.run(&says(Heard::Yes), Some(&HubSign::Carried));
    pair.judge
        .handle_hub_sign(at(61), "peer", &says(Heard::Yes));
    assert_eq!(pair.deaf(), [Deafness::Shown; 2]);
}
