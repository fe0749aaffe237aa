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
pub use self::nodes::Planned;
pub use self::pools::status_patch;
pub use self::request::{Outcome, Request, Verb, node_at, pod_at, pod_path};
use crate::model::Model;

/// A write that is wanted. A dark fleet wants one for each pod in every pass, so the planner's are
/// made into requests only once there is room for them.
pub enum Correction<'a> {
    Made(Request),
    Planned(Planned<'a>),
}

/// Every write that is wanted now, other than lease renewals. None at rest.
pub fn corrections(model: &Model, now: Moment) -> impl Iterator<Item = Correction<'_>> {
    let mut requests = Vec::new();
    pools::reconcile(model, now, &mut requests);
    requests.extend(selectors::reconcile(model));
    certificates::reconcile(model, &mut requests);
    let for_nodes = model.nodes.iter().flat_map(move |(name, known)| {
        let (made, planned) = nodes::reconcile(model, now, name, known);
        let made = made.into_iter().map(Correction::Made);
        made.chain(planned.into_iter().map(Correction::Planned))
    });
    requests.into_iter().map(Correction::Made).chain(for_nodes)
}
