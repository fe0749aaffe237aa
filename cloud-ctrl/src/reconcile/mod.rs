//! From the model to the requests that would put the cluster right. Nothing here does I/O.

mod certificates;
mod evictions;
mod leases;
mod nodes;
mod pods;
mod pools;
mod request;
mod selectors;
mod summary;
pub mod wording;

use holdfast_core::Moment;

pub use self::evictions::notices;
pub use self::leases::renewals;
pub use self::pools::status_patch;
pub use self::request::{Outcome, Request, Verb, node_at, pod_at, pod_path};
use crate::model::Model;

/// Every write that is wanted now, other than lease renewals. None at rest.
///
/// Those for nodes are made as they are taken: a dark fleet wants one for each pod at once.
pub fn corrections(model: &Model, now: Moment) -> impl Iterator<Item = Request> {
    let mut requests = Vec::new();
    pools::reconcile(model, now, &mut requests);
    requests.extend(selectors::reconcile(model));
    certificates::reconcile(model, &mut requests);
    let nodes = model.nodes.iter();
    let for_nodes = nodes.flat_map(move |(name, known)| nodes::reconcile(model, now, name, known));
    requests.into_iter().chain(for_nodes)
}
