//! Whom a hub asks for the pool's feed, and when it comes back to the cloud after an outage.

use std::time::Duration;

/// Besides the leader. More would make a dark pool's search grow with the square of its size.
const ASKED_AT_ONCE: usize = 2;
const SHORT_OUTAGE: Duration = Duration::from_secs(60);
const WIDEST_SPREAD: Duration = Duration::from_secs(10);

/// One hub's place in its pool.
#[derive(Clone, Copy, Debug)]
pub struct Position<'a> {
    /// Its node.
    pub own: &'a str,
    /// The pool's leader, which has an uplink if any voter has.
    pub leader: Option<&'a str>,
    /// The members that live, in the roster's order.
    pub members: &'a [&'a str],
    /// Whether it could watch the API server itself.
    pub is_connected: bool,
}

/// The members to ask for a feed in this `round`, in order. A connected hub asks only the leader
/// and those before it, so that two never wait for each other.
pub fn suppliers<'a>(at: Position<'a>, round: usize) -> Vec<&'a str> {
    if at.is_connected && at.leader == Some(at.own) {
        return Vec::new();
    }
    let members = at.members.iter().copied();
    let eligible = members.take_while(|it| !at.is_connected || *it != at.own);
    let others = Vec::from_iter(eligible.filter(|it| *it != at.own && Some(*it) != at.leader));
    let first = round
        .wrapping_mul(ASKED_AT_ONCE)
        .checked_rem(others.len())
        .unwrap_or(0);
    let in_turn = others
        .iter()
        .cycle()
        .skip(first)
        .take(others.len().min(ASKED_AT_ONCE));
    let leader = at
        .leader
        .filter(|it| *it != at.own && at.members.contains(it));
    leader.into_iter().chain(in_turn.copied()).collect()
}

/// How long a watch waits after an outage, so that a fleet does not come back in one second.
/// `chance` is a random number from 0 to 1.
pub fn comeback_pause(outage: Duration, chance: f64) -> Duration {
    let spread = if outage < SHORT_OUTAGE {
        Duration::ZERO
    } else {
        (outage / 10).min(WIDEST_SPREAD)
    };
    spread.mul_f64(chance.clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn who_is_asked() {
        let cases = [
            ("a", Some("a"), true, 0, ""),
            ("a", Some("c"), true, 0, "c"),
            ("a", None, true, 0, ""),
            ("e", Some("c"), true, 0, "cab"),
            ("e", Some("c"), true, 1, "cda"),
            ("b", Some("dead"), true, 0, "a"),
            ("a", Some("a"), false, 0, "bc"),
            ("a", Some("a"), false, 1, "de"),
        ];
        for (own, leader, is_connected, round, expected) in cases {
            let members = &["a", "b", "c", "d", "e"];
            let at = Position {
                own,
                leader,
                members,
                is_connected,
            };
            assert_eq!(suppliers(at, round).concat(), expected, "{at:?}");
        }
    }

    #[test]
    fn only_a_long_outage_spreads_the_return() {
        let longest = |seconds| comeback_pause(Duration::from_secs(seconds), 1.0).as_secs();
        assert_eq!([59, 60, 86_400].map(longest), [0, 6, 10]);
        assert_eq!(comeback_pause(Duration::MAX, 0.0), Duration::ZERO);
    }
}
