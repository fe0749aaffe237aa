//! When a hub defers the cloud's changes, at production timings: a renewal every 10 s.

use std::ops::Range;
use std::time::Duration;

use super::at;
use crate::policy::{DEFAULT_SETTLE, Outage, Settling};

/// What happens at a second.
#[derive(Clone, Copy, Debug)]
enum Turn {
    Up,
    Down,
    /// The link is gone, and the hub has not noticed.
    Silent,
    KubeletDies,
    Recalled,
    Waiver,
    Settle(u64),
    NoPool,
}
use Turn::*;

const END: u64 = 1000;

/// The spans in which changes wait, and the last outage, for a member of a pool.
fn play(script: &[(u64, Turn)]) -> (Vec<Range<u64>>, Option<Outage>) {
    let mut settling = Settling::new(at(0));
    settling.handle_pool(Some(DEFAULT_SETTLE));
    let (mut up, mut passes, mut kubelet) = (false, false, true);
    let (mut spans, mut last) = (Vec::<Range<u64>>::new(), None);
    for second in 0..END {
        for (_, turn) in script.iter().filter(|(when, _)| *when == second) {
            match turn {
                Up => (up, passes) = (true, true),
                Down => (up, passes) = (false, false),
                Silent => passes = false,
                KubeletDies => kubelet = false,
                Recalled => settling.handle_recalled_outage(),
                Waiver => settling.handle_waiver(),
                Settle(seconds) => settling.handle_pool(Some(Duration::from_secs(*seconds))),
                NoPool => settling.handle_pool(None),
            }
        }
        settling.handle_uplink(at(second), up);
        if passes && kubelet && second.is_multiple_of(10) {
            settling.handle_renewal(at(second), Duration::from_secs(10));
        }
        settling.handle_tick(at(second));
        last = settling.outage().or(last);
        match spans.last_mut() {
            _ if !settling.defers() => {}
            Some(span) if span.end == second => span.end += 1,
            _ => spans.push(second..second + 1),
        }
    }
    (spans, last)
}

/// A name, a script, and from when to when changes wait.
type Case = (&'static str, &'static [(u64, Turn)], &'static [(u64, u64)]);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("a start with a link", &[(3, Up)], &[]),
    ("too short for a hold", &[(0, Up), (105, Down), (116, Up)], &[]),
    ("just long enough", &[(0, Up), (105, Down), (117, Up)], &[(117, 180)]),
    ("a clean outage", &[(0, Up), (105, Down), (300, Up)], &[(117, 360)]),
    ("a flicker", &[(0, Up), (105, Down), (200, Up), (203, Down), (300, Up)], &[(117, 360)]),
    ("returns do not add up", &[(0, Up), (105, Down), (200, Up), (255, Down), (256, Up)], &[(117, 320)]),
    ("a loss that is noticed late", &[(0, Up), (105, Down), (200, Up), (255, Silent), (265, Down)], &[(117, END)]),
    ("a dead kubelet", &[(0, Up), (105, Down), (150, KubeletDies), (200, Up)], &[(117, 277)]),
    ("a second outage", &[(0, Up), (105, Down), (200, Up), (405, Down), (500, Up)], &[(117, 260), (417, 560)]),
    ("a reboot in the dark", &[(0, Recalled), (1, Up), (4, Down), (100, Up)], &[(0, 160)]),
    ("a boot into the dark", &[(100, Up)], &[(17, 160)]),
    ("no pool", &[(0, NoPool), (0, Up), (105, Down), (300, Up)], &[]),
    ("taken out of its pool", &[(0, Up), (105, Down), (300, Up), (301, NoPool)], &[(117, 301)]),
    ("settle is shortened", &[(0, Up), (105, Down), (300, Up), (301, Settle(10))], &[(117, 310)]),
    ("a waiver outlasts flickers", &[(0, Up), (105, Down), (150, Waiver), (200, Up), (203, Down)], &[(117, 150)]),
    ("but not its outage", &[(0, Up), (105, Down), (150, Waiver), (200, Up), (405, Down)], &[(117, 150), (417, END)]),
    ("a waiver with no outage", &[(0, Up), (50, Waiver), (105, Down)], &[(117, END)]),
];

#[test]
fn changes_wait_from_an_overdue_lease_until_the_link_has_held() {
    for (name, script, expected) in CASES {
        let expected = Vec::from_iter(expected.iter().map(|&(from, to)| from..to));
        assert_eq!(play(script).0, expected, "{name}");
    }
}

#[test]
fn each_return_that_does_not_hold_is_counted() {
    let flickers = |script: &[(u64, Turn)]| play(script).1.unwrap().flickers;
    assert_eq!(flickers(&[(0, Up), (105, Down), (300, Up)]), 0);
    let twice = [(200, Up), (203, Down), (300, Up), (350, Down)];
    assert_eq!(flickers(&twice), 2);
}
