//! Which dead peers a connected hub routes around. As a rule it leaves that to the cloud.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Knowledge;
use crate::Moment;
use crate::pool::NodeName;

/// After an outage the cloud must hear from the site before it can find a node lost.
const CLOUD_CATCHES_UP: Duration = Duration::from_secs(120);

/// The peers that the pool finds dead, while the hub is connected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Silent {
    /// They lose their traffic to a spare.
    pub peers: BTreeSet<NodeName>,
    /// Those that were dead in the last outage too. They lose it to any endpoint that serves.
    pub since_outage: BTreeSet<NodeName>,
}

/// Remembers who was dead when the hub was last cut off.
#[derive(Debug, Default)]
pub struct Aftermath {
    last_cut_off: Moment,
    dead: BTreeSet<NodeName>,
}

impl Aftermath {
    /// Call it about once a second. `dead` is the pool's verdict.
    pub fn silent(
        &mut self,
        now: Moment,
        known: &Knowledge,
        dead: impl Iterator<Item = NodeName>,
    ) -> Silent {
        let peers = BTreeSet::from_iter(dead.filter(|node| known.members.contains(node)));
        if known.cut_off {
            (self.last_cut_off, self.dead) = (now, peers);
            return Silent::default();
        }
        let is_recent = now.since(self.last_cut_off) < CLOUD_CATCHES_UP;
        self.dead.retain(|node| is_recent && peers.contains(node));
        let since_outage = self.dead.clone();
        Silent {
            peers,
            since_outage,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_died_in_an_outage_is_shunned_until_it_returns_or_the_cloud_has_had_its_time() {
        let mut aftermath = Aftermath::default();
        let mut shunned = |second, cut_off, dead: &[&str]| {
            let known = Knowledge {
                node: "a".into(),
                members: ["b".into(), "c".into(), "d".into()].into(),
                cut_off,
                dead: [].into(),
                pods: [].into(),
            };
            let now = Moment::after_origin(Duration::from_secs(second));
            let silent = aftermath.silent(now, &known, dead.iter().map(|it| (*it).into()));
            String::from_iter(silent.since_outage.iter().map(NodeName::as_str))
        };
        assert_eq!(shunned(1, false, &["b"]), "");
        assert_eq!(shunned(2, true, &["b", "c"]), "");
        assert_eq!(shunned(3, false, &["b", "c", "d"]), "bc");
        assert_eq!(shunned(4, false, &["b"]), "b");
        assert_eq!(shunned(121, false, &["b", "c"]), "b");
        assert_eq!(shunned(122, false, &["b", "c"]), "");
    }
}
