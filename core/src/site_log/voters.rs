//! Who votes, and how many of them are enough.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::pool::NodeName;

const MAX_VOTERS: usize = 5;
/// A silent voter stays if fewer would be left. It may be the one that survives the next power cut.
const FEWEST_BY_CHOICE: usize = 3;

/// A hub with a new disk has forgotten its promises, and so is another voter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Voter {
    pub node: NodeName,
    pub disk: u64,
}

pub(super) type Bloc = BTreeSet<Voter>;

/// Who else must agree while the voters change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Outgoing {
    MostOf(Bloc),
    AllOf(Bloc),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Voters {
    pub current: Bloc,
    pub outgoing: Option<Outgoing>,
}

/// How a leader finds a voter, or a member that could be one. Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    Answers,
    Late,
    Silent,
    /// It has left the pool, is out of service, or has another disk.
    Gone,
}

impl Voters {
    /// Whether `ayes` are a quorum, with the cloud or without.
    pub fn agree(&self, ayes: &Bloc, has_tie_break: bool) -> bool {
        let most_of = |bloc: &Bloc| {
            let count = bloc.intersection(ayes).count();
            count > 0 && 2 * count + usize::from(has_tie_break) > bloc.len()
        };
        most_of(&self.current)
            && match &self.outgoing {
                None => true,
                Some(Outgoing::MostOf(bloc)) => most_of(bloc),
                Some(Outgoing::AllOf(bloc)) => bloc.is_subset(ayes),
            }
    }

    pub fn include(&self, node: &NodeName) -> bool {
        let outgoing = self.outgoing.iter();
        let outgoing = outgoing.flat_map(|(Outgoing::MostOf(bloc) | Outgoing::AllOf(bloc))| bloc);
        (self.current.iter().chain(outgoing)).any(|voter| voter.node == *node)
    }
}

/// The voters that `leader` should have. `others` are the members that answer it. Only with the
/// cloud is there a point in leaving a silent half behind.
pub(super) fn choose(
    leader: &Voter,
    current: &[(Voter, Presence)],
    others: impl Iterator<Item = Voter>,
    has_cloud: bool,
) -> Bloc {
    let those = |wanted: Presence| {
        let found = current.iter().filter(move |(_, found)| *found == wanted);
        found.map(|(voter, _)| voter.clone())
    };
    let mut chosen = Bloc::from([leader.clone()]);
    let mut fill = |voters: &mut dyn Iterator<Item = Voter>, size: usize| {
        while let Some(voter) = voters.next().filter(|_| chosen.len() < size) {
            chosen.insert(voter);
        }
    };
    let needs_tie_break = has_cloud && 2 * those(Presence::Answers).count() <= current.len();
    fill(&mut those(Presence::Answers), MAX_VOTERS);
    if !needs_tie_break {
        fill(&mut those(Presence::Late), MAX_VOTERS);
    }
    fill(&mut others.into_iter(), MAX_VOTERS);
    if !needs_tie_break {
        fill(&mut those(Presence::Silent), FEWEST_BY_CHOICE);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::Presence::{Answers, Gone, Late, Silent};
    use super::*;

    fn voter(name: char) -> Voter {
        let node = name.to_string().as_str().into();
        Voter { node, disk: 1 }
    }

    fn bloc(names: &str) -> Bloc {
        names.chars().map(voter).collect()
    }

    #[test]
    fn the_cloud_decides_only_a_tie() {
        let cases = [
            ("abc", None, "ab", [true, true]),
            ("abc", None, "a", [false, false]),
            ("ab", None, "a", [false, true]),
            ("abcd", None, "ab", [false, true]),
            ("abcd", None, "ae", [false, false]),
            ("a", Some(Outgoing::MostOf(bloc("ab"))), "a", [false, true]),
            ("a", Some(Outgoing::AllOf(bloc("ab"))), "a", [false, false]),
        ];
        for (current, outgoing, ayes, expected) in cases {
            let current = bloc(current);
            let voters = Voters { current, outgoing };
            let found = [false, true].map(|cloud| voters.agree(&bloc(ayes), cloud));
            assert_eq!(found, expected, "{ayes} of {voters:?}");
        }
    }

    #[test]
    fn who_should_vote() {
        let cases: [(&[Presence], _, _, _); 8] = [
            (&[Answers], "vwxyz", false, "avwxy"),
            (&[Answers, Answers, Late], "x", false, "abcx"),
            (&[Answers, Answers, Silent], "", true, "abc"),
            (&[Answers, Answers, Silent], "x", false, "abx"),
            (&[Answers, Answers, Gone], "", false, "ab"),
            (&[Answers, Answers, Answers, Silent], "", false, "abc"),
            (&[Answers, Late], "", true, "a"),
            (&[Answers, Silent], "", false, "ab"),
        ];
        for (found, others, has_cloud, expected) in cases {
            let current = Vec::from_iter(('a'..).map(voter).zip(found.iter().copied()));
            let chosen = choose(&voter('a'), &current, others.chars().map(voter), has_cloud);
            assert_eq!(chosen, bloc(expected), "{found:?} and {others:?}");
        }
    }
}
