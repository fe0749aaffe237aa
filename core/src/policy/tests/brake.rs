//! Sites of one node each, with `autonomy: false`.

use std::ops::Range;

use super::at;
use super::judge::{own, renewal};
use crate::policy::{Judge, NodeFacts, PoolRules, Record, Recorded, Renewer, Verdict};

const NEVER: Range<u64> = 0..0;

/// Each site is dark for the seconds given. Says when each is first lost, and if any was braked.
fn losses(dark: &[Range<u64>]) -> (Vec<Option<u64>>, bool) {
    let (mut judge, mut was_braked) = (Judge::default(), false);
    let names = Vec::from_iter((0..dark.len()).map(|site| site.to_string()));
    let facts = |name: &String, record| NodeFacts {
        pool: Some(name.clone()),
        record,
        ..NodeFacts::default()
    };
    for name in &names {
        let rules = PoolRules {
            autonomy: false,
            max_hold: None,
        };
        judge.handle_pool(name, rules);
        judge.handle_node(at(0), name, facts(name, None));
    }
    let mut lost = vec![None; dark.len()];
    for second in 0..2000 {
        let now = at(second);
        for (name, dark) in names.iter().zip(dark) {
            if second % 10 == 0 && !dark.contains(&second) {
                judge.handle_renewal(now, name, &renewal(own()));
            }
        }
        for name in judge.poll_renewals(now) {
            judge.handle_renewal(now, &name, &renewal(Renewer::Cloud));
        }
        for (name, lost) in names.iter().zip(&mut lost) {
            was_braked |= judge.is_braked(now, name);
            let ruling = judge.ruling(now, name).unwrap();
            if let (Verdict::Lost(loss), None) = (ruling.verdict, *lost) {
                *lost = Some(second);
                let record = Record {
                    state: Recorded::Lost(loss),
                    since: ruling.away_since.unwrap(),
                    excluded: true,
                };
                judge.handle_node(now, name, facts(name, Some(record)));
            }
        }
    }
    (lost, was_braked)
}

#[test]
fn sites_that_go_dark_together_are_kept() {
    let dark = [101..1000, 111..1030, 121..1060, NEVER];
    assert_eq!(losses(&dark), (vec![None; 4], true));
}

#[test]
fn half_of_the_sites_or_a_lone_one_are_no_fault_of_the_clouds() {
    let half = [101..1000, 101..1000, NEVER, NEVER];
    assert_eq!(
        losses(&half),
        (vec![Some(150), Some(150), None, None], false)
    );
    assert_eq!(losses(&half[..1]), (vec![Some(150)], false));
}

#[test]
fn sites_that_go_dark_one_by_one_keep_their_limits() {
    let dark = [101..2000, 401..2000, 701..2000];
    assert_eq!(
        losses(&dark),
        (vec![Some(150), Some(450), Some(750)], false)
    );
}

#[test]
fn a_site_that_does_not_come_back_with_the_others_is_lost_two_minutes_later() {
    let dark = [101..1000, 101..1000, 101..2000];
    assert_eq!(losses(&dark).0, [None, None, Some(1119)]);
}
