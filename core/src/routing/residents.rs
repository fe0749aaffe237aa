//! The pods on the site's nodes, as each node's own hub lists them.
//!
//! A peer that was connected for longer knows of pods that this hub's endpoint lists lack. A list
//! of one node's pods speaks only for endpoints on that node.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::{Cause, Endpoint, EndpointAction, Knowledge, ServiceRules};
use crate::pool::NodeName;

/// A port of a container or of an EndpointSlice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    /// Empty if it has none.
    pub name: String,
    /// Such as `TCP`.
    pub protocol: String,
    /// Its number.
    pub number: u16,
}

/// A pod that has not finished, as its node last had it from the cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resident {
    /// Its UID.
    pub uid: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its containers' named ports.
    pub ports: Vec<Port>,
    /// Its `spec.hostname`, or empty.
    pub hostname: String,
    /// Its `spec.subdomain`, or empty.
    pub subdomain: String,
    /// Whether it is being deleted.
    pub terminating: bool,
    /// Its `Ready` condition.
    pub ready: bool,
    /// Its addresses.
    pub addresses: Vec<IpAddr>,
}

/// All of one node's residents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Register {
    /// A resource version at which they were so.
    pub version: u64,
    /// The pods.
    pub residents: Vec<Arc<Resident>>,
}

/// Where a Service's port leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetPort {
    /// To this number.
    Number(u16),
    /// To the container's port of this name.
    Name(String),
}

/// One port of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    /// Empty if it has none.
    pub name: String,
    /// Such as `TCP`.
    pub protocol: String,
    /// Where it leads.
    pub target: TargetPort,
}

/// Which pods a Service leads to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// An empty one selects nothing.
    pub selector: BTreeMap<String, String>,
    /// Its ports.
    pub ports: Vec<ServicePort>,
}

/// A resident that a Service selects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    /// Its node.
    pub node: NodeName,
    /// The pod.
    pub resident: Arc<Resident>,
    /// The ports of the slice that it belongs in, sorted.
    pub ports: Vec<Port>,
    version: u64,
}

/// An EndpointSlice as the cloud published it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Published {
    /// Its resource version.
    pub version: u64,
    /// Its address family.
    pub is_ipv4: bool,
    /// Its ports, sorted.
    pub ports: Vec<Port>,
    /// Its endpoints.
    pub endpoints: Vec<Endpoint>,
}

/// What one slice gains.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Additions {
    /// The ports to serve in place of the slice's own, if they differ.
    pub ports: Option<Vec<Port>>,
    /// Ready endpoints.
    pub endpoints: Vec<(IpAddr, Candidate)>,
}

/// The registers of a site's nodes, matched against its Services.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Residents {
    registers: BTreeMap<NodeName, Arc<Register>>,
    /// By the Service's `namespace/name`.
    candidates: BTreeMap<String, Vec<Candidate>>,
}

impl Selection {
    fn selects(&self, pod: &Resident) -> bool {
        let has = |(key, value)| pod.labels.get(key) == Some(value);
        !self.selector.is_empty() && self.selector.iter().all(has)
    }

    /// A named port that the pod lacks is left out, as in the cloud.
    fn ports_of(&self, pod: &Resident) -> Vec<Port> {
        let resolve = |port: &ServicePort| {
            let number = match &port.target {
                TargetPort::Number(number) => *number,
                TargetPort::Name(name) => {
                    let is_it = |it: &&Port| (&it.name, &it.protocol) == (name, &port.protocol);
                    pod.ports.iter().find(is_it)?.number
                }
            };
            Some(Port {
                name: port.name.clone(),
                protocol: port.protocol.clone(),
                number,
            })
        };
        let mut ports: Vec<Port> = self.ports.iter().filter_map(resolve).collect();
        ports.sort();
        ports
    }
}

impl Residents {
    /// `services` go by their `namespace/name`.
    pub fn new<'a>(
        registers: BTreeMap<NodeName, Arc<Register>>,
        services: impl IntoIterator<Item = (&'a str, &'a Selection)>,
    ) -> Self {
        let mut by_namespace = BTreeMap::<&str, Vec<_>>::new();
        for (node, register) in &registers {
            for resident in register.residents.iter().filter(|pod| !pod.terminating) {
                let neighbours = by_namespace.entry(&resident.namespace).or_default();
                neighbours.push((node, register.version, resident));
            }
        }
        let candidates = services.into_iter().filter_map(|(key, selection)| {
            let neighbours = by_namespace.get(key.split_once('/')?.0)?.iter();
            let selected = neighbours.filter(|(.., resident)| selection.selects(resident));
            let found = Vec::from_iter(selected.map(|&(node, version, resident)| Candidate {
                node: node.clone(),
                ports: selection.ports_of(resident),
                resident: resident.clone(),
                version,
            }));
            (!found.is_empty()).then(|| (key.to_owned(), found))
        });
        Self {
            candidates: candidates.collect(),
            registers,
        }
    }

    /// [`Knowledge::can_serve`], for an endpoint of a slice at `version`.
    pub fn can_serve(
        &self,
        known: &Knowledge,
        rules: ServiceRules,
        version: u64,
        endpoint: &Endpoint,
    ) -> bool {
        endpoint.node.is_some()
            && known.objection(endpoint).is_none()
            && (self.action(known, rules, false, version, endpoint)).is_ready(endpoint)
    }

    /// [`Knowledge::action`], for an endpoint of a slice at `version`. A newer register corrects the
    /// endpoint, and its kubelet's report corrects that.
    pub fn action(
        &self,
        known: &Knowledge,
        rules: ServiceRules,
        served_here: bool,
        version: u64,
        endpoint: &Endpoint,
    ) -> EndpointAction {
        let register = endpoint
            .node
            .as_ref()
            .and_then(|node| self.registers.get(node));
        let register = register.filter(|register| register.version > version);
        let Some((register, uid)) = register.zip(endpoint.pod.as_ref()) else {
            return known.action(rules, served_here, endpoint);
        };
        let resident = register.residents.iter().find(|pod| pod.uid == *uid);
        let mut corrected = endpoint.clone();
        match resident {
            Some(pod) if pod.terminating => {}
            Some(pod) => {
                corrected.serving = pod.ready;
                corrected.ready = pod.ready || rules.publishes_unready;
                let address = of_family(&pod.addresses, endpoint.address.is_ipv4());
                corrected.address = address.unwrap_or(endpoint.address);
            }
            // It is gone, and with it what its kubelet last said of it.
            None => (corrected.pod, corrected.ready, corrected.serving) = (None, false, false),
        }
        let state = |it: &Endpoint| (it.ready, it.serving, it.address);
        match known.action(rules, served_here, &corrected) {
            EndpointAction::Kept if state(&corrected) != state(endpoint) => {
                EndpointAction::Changed {
                    ready: corrected.ready,
                    serving: corrected.serving,
                    address: corrected.address,
                    cause: Cause::PodReport,
                }
            }
            action => action,
        }
    }

    /// Whether the Service selects any resident.
    pub fn are_selected_by(&self, service: &str) -> bool {
        self.candidates.contains_key(service)
    }

    /// What each of `slices` gains, by its position. They are all of one Service and one family.
    ///
    /// A pod joins a slice with its ports, or else takes over one in which nothing serves.
    pub fn additions(
        &self,
        known: &Knowledge,
        rules: ServiceRules,
        service: &str,
        slices: &[&Published],
    ) -> BTreeMap<usize, Additions> {
        let mut gains = BTreeMap::<usize, Additions>::new();
        let is_spare = |slice: &Published| {
            let action = |endpoint| self.action(known, rules, true, slice.version, endpoint);
            !(slice.endpoints.iter()).any(|endpoint| action(endpoint).is_ready(endpoint))
        };
        for candidate in self.candidates.get(service).into_iter().flatten() {
            let Some(address) = candidate.address_to_add(known, rules, slices) else {
                continue;
            };
            let ports = |at: usize| {
                let replaced = gains.get(&at).and_then(|gain| gain.ports.as_ref());
                replaced.unwrap_or(&slices[at].ports)
            };
            let fitting = (0..slices.len()).find(|at| *ports(*at) == candidate.ports);
            let is_free = |at: &usize| !gains.contains_key(at) && is_spare(slices[*at]);
            let Some(at) = fitting.or_else(|| (0..slices.len()).find(is_free)) else {
                continue;
            };
            let gain = gains.entry(at).or_default();
            if fitting.is_none() {
                gain.ports = Some(candidate.ports.clone());
            }
            gain.endpoints.push((address, candidate.clone()));
        }
        gains
    }
}

impl Candidate {
    /// `None` unless it serves, and the cloud would have published it since.
    fn address_to_add(
        &self,
        known: &Knowledge,
        rules: ServiceRules,
        slices: &[&Published],
    ) -> Option<IpAddr> {
        let pod = &self.resident;
        let mut published = slices.iter().flat_map(|slice| &slice.endpoints);
        // A pod that the cloud knew with an address, and later left out, was meant to be left out.
        let is_news = pod.addresses.is_empty() || slices.iter().all(|it| it.version < self.version);
        if !is_news || published.any(|endpoint| endpoint.pod.as_ref() == Some(&pod.uid)) {
            return None;
        }
        let report = known
            .pods
            .get(&self.node)
            .and_then(|pods| pods.get(&pod.uid));
        let addresses = report.and_then(|report| report.addresses.as_ref());
        let endpoint = Endpoint {
            node: Some(self.node.clone()),
            pod: Some(pod.uid.clone()),
            address: of_family(addresses.unwrap_or(&pod.addresses), slices.first()?.is_ipv4)?,
            ready: pod.ready || rules.publishes_unready,
            serving: pod.ready,
            terminating: false,
        };
        known
            .can_serve(rules, &endpoint)
            .then_some(endpoint.address)
    }
}

fn of_family(addresses: &[IpAddr], is_ipv4: bool) -> Option<IpAddr> {
    (addresses.iter().copied()).find(|address| address.is_ipv4() == is_ipv4)
}

/// The ready endpoints of `slices` on the hub's own node, or else those in its pool, as they can be
/// added to a slice of another Service.
pub fn nearest<'a>(
    known: &Knowledge,
    slices: impl Iterator<Item = &'a Published>,
) -> Option<Additions> {
    let rules = ServiceRules::default();
    let all = slices.flat_map(|slice| slice.endpoints.iter().map(move |it| (slice, it)));
    let serving = all.filter(|(_, endpoint)| known.can_serve(rules, endpoint));
    let mut endpoints = Vec::from_iter(serving.filter_map(|(slice, endpoint)| {
        let address = match known.action(rules, true, endpoint) {
            EndpointAction::Changed { address, .. } => address,
            EndpointAction::Kept | EndpointAction::Omitted => endpoint.address,
        };
        let candidate = Candidate {
            node: endpoint.node.clone()?,
            resident: Arc::default(),
            ports: slice.ports.clone(),
            version: 0,
        };
        Some((address, candidate))
    }));
    if endpoints.iter().any(|(_, it)| it.node == known.node) {
        endpoints.retain(|(_, it)| it.node == known.node);
    }
    let ports = Some(endpoints.first()?.1.ports.clone());
    Some(Additions { ports, endpoints })
}
