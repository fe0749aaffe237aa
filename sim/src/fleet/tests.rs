use super::*;

fn at_rate(rate: u32) -> Outcome {
    run(5000, rate.try_into().unwrap())
}

/// The kubelets of 5,000 nodes make 500 writes a second themselves.
#[test]
fn a_dark_fleet_keeps_its_pods_at_a_third_of_the_rate_that_its_kubelets_wrote_at() {
    let outcome = at_rate(170);
    assert_eq!(outcome.pods_unready, 0, "{outcome:?}");
    assert!(outcome.all_held_after.is_some(), "{outcome:?}");
}

#[test]
fn pods_turn_unready_if_the_leases_cannot_be_renewed_within_the_grace() {
    assert!(at_rate(90).pods_unready > 0);
}
