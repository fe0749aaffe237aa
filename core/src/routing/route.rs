//! What becomes of each endpoint of one Service, on one node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::Serialize;

use super::PodStatus;
use crate::pool::NodeName;

/// What a hub knows that the cloud's endpoint lists may not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Knowledge {
    /// The hub's own node.
    pub node: NodeName,
    /// Its pool's other members; without a pool, the node is a site of its own.
    pub members: BTreeSet<NodeName>,
    /// Whether the hub is without an uplink.
    pub cut_off: bool,
    /// The members that it cannot reach.
    pub dead: BTreeSet<NodeName>,
    /// For each node, what its own hub has said of its pods, by UID.
    pub pods: BTreeMap<NodeName, BTreeMap<String, PodStatus>>,
}

/// Which endpoints a Service's clients may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Topology {
    /// All.
    #[default]
    Cluster,
    /// Those in the client's pool.
    Pool,
    /// Those on the client's node.
    Node,
}

/// What a Service asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ServiceRules {
    /// Its topology annotation.
    pub topology: Topology,
    /// Its `publishNotReadyAddresses`.
    pub publishes_unready: bool,
}

/// An endpoint as the cloud published it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// Its node, if it is on one.
    pub node: Option<NodeName>,
    /// Its pod's UID, if it is a pod.
    pub pod: Option<String>,
    /// Its first address, the only one that counts.
    pub address: IpAddr,
    /// Its `ready` condition.
    pub ready: bool,
    /// Its `serving` condition.
    pub serving: bool,
    /// Its `terminating` condition.
    pub terminating: bool,
}

/// Why an endpoint is not served as the cloud published it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The Service's topology leaves it out.
    Topology,
    /// Its kubelet has reported on its pod since.
    PodReport,
    /// Its node is dead, or out of reach.
    NodeDead,
    /// It is at another site, and this one has ready endpoints of its own.
    OtherSite,
    /// The site's own DNS servers stand in for the cluster's.
    SiteDns,
}

/// What to serve in an endpoint's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EndpointAction {
    /// The endpoint as it is.
    Kept,
    /// Nothing, for the Service's topology.
    Omitted,
    /// The endpoint with these values.
    Changed {
        /// Its `ready` condition.
        ready: bool,
        /// Its `serving` condition.
        serving: bool,
        /// Its address.
        address: IpAddr,
        /// Why.
        cause: Cause,
    },
}

impl EndpointAction {
    /// Whether `endpoint` gets traffic under this action.
    pub fn is_ready(&self, endpoint: &Endpoint) -> bool {
        match self {
            Self::Kept => endpoint.ready,
            Self::Omitted => false,
            Self::Changed { ready, .. } => *ready,
        }
    }

    /// Why the endpoint is not kept.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Kept => None,
            Self::Omitted => Some(Cause::Topology),
            Self::Changed { cause, .. } => Some(*cause),
        }
    }
}

impl Knowledge {
    /// Whether an endpoint is ready, and on a live node of this site.
    pub fn can_serve(&self, rules: ServiceRules, endpoint: &Endpoint) -> bool {
        endpoint.node.is_some()
            && self.objection(endpoint).is_none()
            && self.fate_alone(rules, endpoint).is_ready(endpoint)
    }

    /// What to serve for an endpoint. `served_here` is whether [`Self::can_serve`] holds for any of
    /// its Service's endpoints of the same address family.
    ///
    /// Without one, nothing is taken away: silence on the peer port may be all that is wrong, and a
    /// doubtful endpoint is better than none.
    pub fn action(
        &self,
        rules: ServiceRules,
        served_here: bool,
        endpoint: &Endpoint,
    ) -> EndpointAction {
        let alone = self.fate_alone(rules, endpoint);
        match self.objection(endpoint) {
            Some(cause) if self.cut_off && served_here && alone.is_ready(endpoint) => {
                EndpointAction::Changed {
                    ready: false,
                    serving: false,
                    address: endpoint.address,
                    cause,
                }
            }
            _ => alone,
        }
    }

    pub(super) fn objection(&self, endpoint: &Endpoint) -> Option<Cause> {
        match endpoint.node.as_ref()? {
            node if !self.is_in_site(node) => Some(Cause::OtherSite),
            node => self.dead.contains(node).then_some(Cause::NodeDead),
        }
    }

    fn is_in_site(&self, node: &NodeName) -> bool {
        *node == self.node || self.members.contains(node)
    }

    /// What follows for an endpoint whatever the Service's other endpoints are.
    fn fate_alone(&self, rules: ServiceRules, endpoint: &Endpoint) -> EndpointAction {
        let node = endpoint.node.as_ref();
        let in_scope = match rules.topology {
            Topology::Cluster => true,
            Topology::Pool => node.is_some_and(|node| self.is_in_site(node)),
            Topology::Node => node == Some(&self.node),
        };
        if !in_scope {
            return EndpointAction::Omitted;
        }
        let report = || self.pods.get(node?)?.get(endpoint.pod.as_ref()?);
        let outlived = !endpoint.serving && node.is_some_and(|node| self.dead.contains(node));
        let Some(report) = report().filter(|_| !outlived) else {
            return EndpointAction::Kept;
        };
        let serving = report.ready.unwrap_or(endpoint.serving);
        let ready = match report.ready {
            Some(ready) if !rules.publishes_unready => ready && !endpoint.terminating,
            _ => endpoint.ready,
        };
        let mut addresses = report.addresses.iter().flatten().copied();
        let address = addresses.find(|address| address.is_ipv4() == endpoint.address.is_ipv4());
        let address = address.unwrap_or(endpoint.address);
        if (ready, serving, address) == (endpoint.ready, endpoint.serving, endpoint.address) {
            return EndpointAction::Kept;
        }
        EndpointAction::Changed {
            ready,
            serving,
            address,
            cause: Cause::PodReport,
        }
    }
}
