//! Who votes in a pool's elections.

use std::collections::BTreeSet;

use super::{Hold, Verdict};

const MAX_VOTERS: usize = 5;

/// A member of a pool.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    /// Its name.
    pub name: &'a str,
    /// Whether it votes now.
    pub voter: bool,
    /// The verdict on it.
    pub verdict: Verdict,
}

/// A member's worth as a voter, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Connected,
    Undecided,
    Delegated,
    Silent,
    Lost,
}

impl Candidate<'_> {
    fn standing(&self) -> Standing {
        match self.verdict {
            Verdict::Connected => Standing::Connected,
            Verdict::Undecided => Standing::Undecided,
            Verdict::Held(Hold::Delegated) => Standing::Delegated,
            Verdict::Lost(_) | Verdict::Held(Hold::AutonomousDead) => Standing::Lost,
            Verdict::Held(_) | Verdict::Unmanaged => Standing::Silent,
        }
    }
}

/// Picks at most five voters. Every change restarts the pool's Raft group, so voters stay unless
/// they are lost, or none of them is connected while another member is.
pub fn choose_voters<'a>(members: &[Candidate<'a>]) -> BTreeSet<&'a str> {
    let mut ranked = members.to_vec();
    ranked.sort_by_key(|m| {
        (
            m.standing() == Standing::Lost,
            !m.voter,
            m.standing(),
            m.name,
        )
    });
    ranked.retain(|member| member.voter || member.standing() != Standing::Lost);
    let spare = ranked.split_off(ranked.len().min(MAX_VOTERS));
    let mut voters = ranked;

    let live = voters
        .iter()
        .filter(|m| m.standing() != Standing::Lost)
        .count();
    if live > 0 && live * 2 <= voters.len() {
        voters.truncate(live);
    }
    // An undecided voter may only be slow, or the first of a pool that is going dark.
    if voters.iter().all(|m| m.standing() > Standing::Undecided)
        && let Some(connected) = spare.iter().find(|m| m.standing() == Standing::Connected)
    {
        voters.pop();
        voters.push(*connected);
    }
    if voters.is_empty() {
        return members.iter().map(|m| m.name).min().into_iter().collect();
    }
    voters.iter().map(|voter| voter.name).collect()
}
