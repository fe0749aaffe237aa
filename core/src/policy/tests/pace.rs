//! What goes first when the API server cannot take every write.

use super::at;
use super::judge::{member, own, renewal};
use crate::policy::pace::{CONCURRENCY, Class, MAX_PENDING};
use crate::policy::{Hold, Judge, Loss, NodeFacts, Verdict, Write};

fn silent_since_zero(marked: usize, ready: usize) -> Judge {
    let mut judge = Judge::default();
    for nth in 0..marked + ready {
        let (node, ready_unknown) = (format!("{nth:04}"), nth < marked);
        judge.handle_node(
            at(0),
            &node,
            NodeFacts {
                ready_unknown,
                ..member()
            },
        );
        judge.handle_renewal(at(0), &node, &renewal(own()));
    }
    judge
}

#[test]
fn ready_nodes_are_renewed_first_and_the_rest_at_the_next_pass() {
    let mut judge = silent_since_zero(MAX_PENDING, 1);
    let first = judge.poll_renewals(at(17));
    assert_eq!((first.len(), first[0].as_str()), (MAX_PENDING, "1024"));
    assert_eq!(judge.poll_renewals(at(17)), ["1023"]);
}

#[test]
fn renewals_lag_only_when_many_ready_nodes_near_the_grace() {
    let many = CONCURRENCY + 1;
    assert!(silent_since_zero(0, many).renewals_lag(at(31)));
    assert!(!silent_since_zero(0, many).renewals_lag(at(30)));
    assert!(!silent_since_zero(many, CONCURRENCY).renewals_lag(at(31)));
}

#[test]
fn only_the_steps_of_a_hold_give_way_to_renewals() {
    let (dark, lift) = (Verdict::Held(Hold::PoolDisconnected), || {
        Write::Tolerations((), Default::default())
    });
    for (write, verdict, room) in [
        (lift(), dark, 4),
        (Write::NodeUnknown(None), dark, 4),
        (Write::PodReady((), true), dark, 768),
        (lift(), Verdict::Lost(Loss::Dead), 768),
        (
            Write::NodeUnknown(None),
            Verdict::Held(Hold::AutonomousDead),
            1024,
        ),
    ] {
        assert_eq!(
            Class::of(&write, verdict).room(true),
            room,
            "{write:?}, {verdict:?}"
        );
    }
}
