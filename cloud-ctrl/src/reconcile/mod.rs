//! From the model to the requests that would put the cluster right. Nothing here does I/O.

mod certificates;
mod leases;
mod nodes;
mod pods;
mod pools;
mod request;
pub mod wording;

use holdfast_core::Moment;

pub use self::leases::renewals;
pub use self::request::{Outcome, Request, Verb};
use crate::model::Model;

/// Every write that is wanted now, other than lease renewals. Empty at rest.
pub fn corrections(model: &Model, now: Moment) -> Vec<Request> {
    let mut requests = Vec::new();
    pools::reconcile(model, now, &mut requests);
    certificates::reconcile(model, &mut requests);
    nodes::reconcile(model, now, &mut requests);
    requests
}
