//! One steering, applied to the slices that one client sees.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::{
    Additions, Cause, Endpoint, EndpointAction, Knowledge, ServiceRules, Topology,
};
use holdfast_wire::object::Object;
use serde::Serialize;

use super::additions;
use super::site_dns::CLUSTER_DNS;
use super::slice::{self, Slice};
use super::steering::Steering;
use crate::answer::Item;
use crate::request::mark::Mark;

/// One endpoint that is not served as the cloud published it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Override {
    /// The Service's namespace and name.
    pub(crate) service: String,
    pub(crate) address: IpAddr,
    pub(crate) node: Option<String>,
    /// Whether it gets traffic from this node.
    pub(crate) ready: bool,
    /// The address that is served in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) moved_to: Option<IpAddr>,
    /// Whether the cloud has not published it at all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) added: bool,
    pub(crate) cause: Cause,
}

pub(super) struct Plan {
    pub steering: Arc<Steering>,
    /// The Services that the site can serve itself, with whether that is over IPv4.
    served_here: BTreeSet<(String, bool)>,
    /// By the slice's key.
    additions: BTreeMap<String, Additions>,
}

/// How one slice is overridden.
#[derive(Hash)]
pub(super) struct Changes<'a> {
    /// One for each published endpoint.
    actions: Vec<EndpointAction>,
    additions: Option<&'a Additions>,
}

/// A slice with its overrides.
pub(super) struct Steered {
    pub mark: Mark,
    pub bytes: Vec<u8>,
}

impl Plan {
    /// `siblings` are read only while the hub is cut off; else a slice's action is its own.
    pub fn new<'a>(steering: Arc<Steering>, siblings: impl IntoIterator<Item = &'a Slice>) -> Self {
        let mut plan = Self {
            steering: steering.clone(),
            served_here: BTreeSet::new(),
            additions: BTreeMap::new(),
        };
        let Some(known) = steering.knowledge.as_ref().filter(|known| known.cut_off) else {
            return plan;
        };
        let mut selecting = BTreeMap::<_, Vec<&Slice>>::new();
        for slice in siblings {
            if plan.serves(known, slice) {
                plan.served_here.insert(family_of(slice));
            }
            if steering.residents.are_selected_by(&slice.service) {
                selecting.entry(family_of(slice)).or_default().push(slice);
            }
        }
        for (family, slices) in selecting {
            let published = Vec::from_iter(slices.iter().map(|slice| &slice.published));
            let (service, rules) = (&family.0, plan.rules(&family.0));
            for (at, gain) in (steering.residents).additions(known, rules, service, &published) {
                plan.additions.insert(slices[at].key.clone(), gain);
                plan.served_here.insert(family.clone());
            }
        }
        plan
    }

    fn rules(&self, service: &str) -> ServiceRules {
        (self.steering.services.get(service).copied()).unwrap_or_default()
    }

    fn serves(&self, known: &Knowledge, slice: &Slice) -> bool {
        let (rules, version) = (self.rules(&slice.service), slice.published.version);
        let serves = |it| (self.steering.residents).can_serve(known, rules, version, it);
        slice.published.endpoints.iter().any(serves)
    }

    /// The site's DNS servers, if they take the place of this slice's endpoints.
    fn dns_for(&self, slice: &Slice) -> Option<&Additions> {
        let servers = self.steering.dns[usize::from(slice.published.is_ipv4)].as_ref();
        servers.filter(|_| slice.service == CLUSTER_DNS)
    }

    /// The dead nodes whose endpoints in this slice a connected hub does not wait for the cloud to drop.
    fn shunned(&self, known: &Knowledge, slice: &Slice) -> Option<&BTreeSet<NodeName>> {
        let (silent, rules) = (&self.steering.silent, self.rules(&slice.service));
        let serves = |(it, _): &(&Endpoint, &bool)| {
            it.node
                .as_ref()
                .is_none_or(|node| !silent.peers.contains(node))
                && known.can_serve(rules, it)
        };
        let serving = (slice.published.endpoints.iter().zip(&slice.spares)).filter(serves);
        let has_spare = serving.map(|(_, is_spare)| *is_spare).max()?;
        Some(if has_spare {
            &silent.peers
        } else {
            &silent.since_outage
        })
    }

    /// `None` if the slice is served as it is.
    pub fn changes(&self, slice: &Slice) -> Option<Changes<'_>> {
        if let additions @ Some(_) = self.dns_for(slice) {
            let actions = vec![EndpointAction::Omitted; slice.published.endpoints.len()];
            return Some(Changes { actions, additions });
        }
        let known = self.steering.knowledge.as_ref()?;
        let served_here = self.serves(known, slice) || self.served_here.contains(&family_of(slice));
        let (rules, version) = (self.rules(&slice.service), slice.published.version);
        let additions = self.additions.get(&slice.key);
        let shunned = self.shunned(known, slice);
        let action = |endpoint: &Endpoint| {
            let action =
                (self.steering.residents).action(known, rules, served_here, version, endpoint);
            let is_shunned = |node| shunned.is_some_and(|nodes| nodes.contains(node));
            if endpoint.node.as_ref().is_some_and(is_shunned) && action.is_ready(endpoint) {
                return EndpointAction::Changed {
                    ready: false,
                    serving: false,
                    address: endpoint.address,
                    cause: Cause::NodeDead,
                };
            }
            // A new pod may have an old one's address, and kube-proxy keeps only one of the two.
            let mut added = additions.into_iter().flat_map(|it| &it.endpoints);
            let is_displaced = added.any(|(address, _)| *address == endpoint.address);
            if is_displaced {
                EndpointAction::Omitted
            } else {
                action
            }
        };
        let actions: Vec<EndpointAction> = slice.published.endpoints.iter().map(action).collect();
        let is_changed =
            additions.is_some() || actions.iter().any(|action| *action != EndpointAction::Kept);
        is_changed.then_some(Changes { actions, additions })
    }

    /// `None` if the object is to be served as it is.
    pub fn steer_item(&self, item: &Item) -> Option<Steered> {
        if self.steering.is_inert()
            || (self.steering.concerns_only_dns() && !item.key.starts_with(CLUSTER_DNS))
        {
            return None;
        }
        self.steer(&Slice::read(item)?, item.object())
    }

    /// The same, for an object that has been read as `slice`.
    pub fn steer(&self, slice: &Slice, object: Object<'_>) -> Option<Steered> {
        let changes = self.changes(slice)?;
        let mark = Mark::of(&changes);
        let mut bytes =
            slice::rewrite(object, &mark.on(slice.published.version), &changes.actions)?;
        if let Some(gain) = changes.additions {
            bytes = additions::add(
                Object {
                    bytes: &bytes,
                    ..object
                },
                &slice.service,
                gain,
            )?;
        }
        Some(Steered { mark, bytes })
    }

    fn overrides(&self, slice: &Slice) -> Vec<Override> {
        let Some(changes) = self.changes(slice) else {
            return Vec::new();
        };
        let is_confined = self.rules(&slice.service).topology != Topology::Cluster;
        let of_dns = self.dns_for(slice).map(|_| Cause::SiteDns);
        let published = slice.published.endpoints.iter().zip(changes.actions);
        let overridden = published.filter_map(|(endpoint, action)| {
            let (moved_to, cause) = match action {
                EndpointAction::Kept => return None,
                EndpointAction::Omitted if of_dns.is_some() => (None, Cause::SiteDns),
                EndpointAction::Omitted if is_confined => (None, Cause::Topology),
                EndpointAction::Omitted => (None, Cause::PodReport),
                EndpointAction::Changed { address, cause, .. } => (Some(address), cause),
            };
            Some(Override {
                service: slice.service.clone(),
                address: endpoint.address,
                node: endpoint.node.as_ref().map(ToString::to_string),
                ready: action.is_ready(endpoint),
                moved_to: moved_to.filter(|address| *address != endpoint.address),
                added: false,
                cause,
            })
        });
        let added = changes.additions.into_iter().flat_map(|it| &it.endpoints);
        let added = added.map(|(address, candidate)| Override {
            service: slice.service.clone(),
            address: *address,
            node: Some(candidate.node.to_string()),
            ready: true,
            moved_to: None,
            added: true,
            cause: of_dns.unwrap_or(Cause::PodReport),
        });
        overridden.chain(added).collect()
    }
}

fn family_of(slice: &Slice) -> (String, bool) {
    (slice.service.clone(), slice.published.is_ipv4)
}

pub(super) fn overrides(steering: Arc<Steering>, slices: &[Slice]) -> Vec<Override> {
    let plan = Plan::new(steering, slices);
    slices
        .iter()
        .flat_map(|slice| plan.overrides(slice))
        .collect()
}
