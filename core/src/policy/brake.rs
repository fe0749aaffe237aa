//! When most sites fall silent together, the fault is the cloud's, and no time limit may evict.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Moment;

/// Sites whose silences began this close to each other went dark together.
const TOGETHER: Duration = Duration::from_mins(2);
/// The share at which Kubernetes' own brake calls a zone unhealthy.
const MOST_PERCENT: usize = 55;
/// Sites come back one by one, and the last must not be lost for that.
pub const BRAKE_LINGERS: Duration = Duration::from_mins(2);

/// A pool, or a node with autonomy and no pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Site<'a> {
    Pool(&'a str),
    Lone(&'a str),
}

#[derive(Debug, Default)]
pub(super) struct Brake {
    /// Until when each pool is spared.
    pools: BTreeMap<String, Moment>,
    lone_nodes: BTreeMap<String, Moment>,
}

impl Brake {
    /// Takes every site, and since when it has been dark if it is. Sites that were dark long before
    /// count neither way, so a fleet of which most is always at sea keeps its limits.
    pub fn handle_sites(&mut self, now: Moment, sites: &[(Site<'_>, Option<Moment>)]) {
        self.pools.retain(|_, until| now < *until);
        self.lone_nodes.retain(|_, until| now < *until);
        let mut starts: Vec<Moment> = sites.iter().filter_map(|(_, since)| *since).collect();
        starts.sort_unstable();
        for &(site, since) in sites {
            let Some(since) = since else { continue };
            let earlier = starts.partition_point(|start| *start + TOGETHER < since);
            let together = starts.partition_point(|start| *start <= since + TOGETHER) - earlier;
            if together > 1 && together * 100 >= (sites.len() - earlier) * MOST_PERCENT {
                match site {
                    Site::Pool(name) => self.pools.insert(name.into(), now + BRAKE_LINGERS),
                    Site::Lone(name) => self.lone_nodes.insert(name.into(), now + BRAKE_LINGERS),
                };
            }
        }
    }

    pub fn spares(&self, site: Site<'_>) -> bool {
        match site {
            Site::Pool(name) => self.pools.contains_key(name),
            Site::Lone(name) => self.lone_nodes.contains_key(name),
        }
    }
}
