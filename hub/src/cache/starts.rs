//! When the node's pods started. What one asked for then, it asks for again after a reboot.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::credentials::Credentials;
use super::identity::Identity;

/// How long a start may take, on a slow node or link.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(15);
/// A pod's status is in whole seconds, and a network plugin's calls come before its containers.
const SLACK: SignedDuration = SignedDuration::from_mins(1);

/// One pod that is not finished.
pub(crate) struct Start {
    identities: HashSet<Identity>,
    /// Its own, and each container's last.
    times: Vec<Timestamp>,
}

#[derive(Default)]
pub(crate) struct Starts {
    pub(super) pods: Vec<Start>,
    /// A network plugin works for every pod, with a token that one of them asked for.
    pub(super) minted: HashSet<Identity>,
}

impl Start {
    pub(crate) fn of(pod: &Value, credentials: &Credentials) -> Option<Self> {
        let status = &pod["status"];
        if status["phase"] == "Succeeded" || status["phase"] == "Failed" {
            return None;
        }
        let lists =
            ["initContainerStatuses", "containerStatuses"].map(|key| status[key].as_array());
        let containers = lists.into_iter().flatten().flatten();
        let began = containers
            .flat_map(|it| ["running", "terminated"].map(|state| &it["state"][state]["startedAt"]));
        let times = began.chain([&status["startTime"]]);
        Some(Self {
            identities: credentials.identities_of(pod["metadata"]["uid"].as_str()?),
            times: Vec::from_iter(times.filter_map(|time| time.as_str()?.parse().ok())),
        })
    }

    /// Whether something that was asked from `first` to `last` was asked within `span` of a start.
    pub(crate) fn saw(&self, first: Timestamp, last: Timestamp, span: SignedDuration) -> bool {
        let is_around = |start: &Timestamp| {
            first.duration_since(*start) <= span && start.duration_since(last) <= SLACK
        };
        self.times.iter().any(is_around)
    }

    /// More widely: a container may have started again in an outage, when nothing was confirmed.
    fn may_need(&self, first: Timestamp, last: Timestamp) -> bool {
        (self.times.iter()).any(|start| first.duration_since(*start) <= LONGEST_START)
            && (self.times.iter()).any(|start| start.duration_since(last) <= SLACK)
    }
}

impl Starts {
    pub(super) fn may_need(&self, identity: Identity, first: Timestamp, last: Timestamp) -> bool {
        let is_its =
            |pod: &&Start| pod.identities.contains(&identity) || self.minted.contains(&identity);
        self.pods
            .iter()
            .filter(is_its)
            .any(|pod| pod.may_need(first, last))
    }
}
