//! One steering, applied to the slices that one client sees.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use holdfast_core::routing::{Cause, Endpoint, Fate, ServiceRules};
use holdfast_wire::object::Object;
use serde::Serialize;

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
    pub(crate) cause: Cause,
}

pub(super) struct Plan {
    pub steering: Arc<Steering>,
    /// The Services that the site can serve itself, with whether that is over IPv4.
    served_here: BTreeSet<(String, bool)>,
}

/// A slice with its overrides.
pub(super) struct Steered {
    pub mark: Mark,
    pub bytes: Vec<u8>,
}

impl Plan {
    /// `siblings` are read only while the hub is cut off; else a slice's fate is its own.
    pub fn new<'a>(steering: Arc<Steering>, siblings: impl IntoIterator<Item = &'a Slice>) -> Self {
        let mut plan = Self {
            steering,
            served_here: BTreeSet::new(),
        };
        if plan.steering.is_cut_off() {
            let served = siblings.into_iter().filter(|slice| plan.serves(slice));
            plan.served_here = served.map(family_of).collect();
        }
        plan
    }

    fn rules(&self, slice: &Slice) -> ServiceRules {
        self.steering
            .services
            .get(&slice.service)
            .copied()
            .unwrap_or_default()
    }

    fn serves(&self, slice: &Slice) -> bool {
        let known = self.steering.knowledge.as_ref();
        known.is_some_and(|known| {
            slice
                .endpoints
                .iter()
                .any(|endpoint| known.can_serve(self.rules(slice), endpoint))
        })
    }

    /// `None` if all of the slice's endpoints are kept.
    pub fn fates(&self, slice: &Slice) -> Option<Vec<Fate>> {
        let known = self.steering.knowledge.as_ref()?;
        let served_here = self.serves(slice) || self.served_here.contains(&family_of(slice));
        let fate = |endpoint: &Endpoint| known.fate(self.rules(slice), served_here, endpoint);
        let fates: Vec<Fate> = slice.endpoints.iter().map(fate).collect();
        fates
            .iter()
            .any(|fate| *fate != Fate::Kept)
            .then_some(fates)
    }

    /// `None` if the object is to be served as it is.
    pub fn steer_item(&self, item: &Item) -> Option<Steered> {
        if self.steering.is_inert() {
            return None;
        }
        self.steer(&Slice::read(item)?, item.object())
    }

    /// The same, for an object that has been read as `slice`.
    pub fn steer(&self, slice: &Slice, object: Object<'_>) -> Option<Steered> {
        let fates = self.fates(slice)?;
        let mark = Mark::of(&fates);
        let bytes = slice::rewrite(object, &mark.on(slice.version), &fates)?;
        Some(Steered { mark, bytes })
    }
}

fn family_of(slice: &Slice) -> (String, bool) {
    let is_ipv4 = slice
        .endpoints
        .first()
        .is_some_and(|endpoint| endpoint.address.is_ipv4());
    (slice.service.clone(), is_ipv4)
}

pub(super) fn overrides(steering: Arc<Steering>, slices: &[Slice]) -> Vec<Override> {
    let plan = Plan::new(steering, slices);
    let of_slice = |slice: &Slice| -> Vec<Override> {
        let fates = slice
            .endpoints
            .iter()
            .zip(plan.fates(slice).unwrap_or_default());
        let overridden = fates.filter_map(|(endpoint, fate)| {
            let moved_to = match fate {
                Fate::Changed { address, .. } => {
                    Some(address).filter(|address| *address != endpoint.address)
                }
                Fate::Kept | Fate::Omitted => None,
            };
            Some(Override {
                service: slice.service.clone(),
                address: endpoint.address,
                node: endpoint.node.as_ref().map(ToString::to_string),
                ready: fate.is_ready(endpoint),
                moved_to,
                cause: fate.cause()?,
            })
        });
        overridden.collect()
    };
    slices.iter().flat_map(of_slice).collect()
}
