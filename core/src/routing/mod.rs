//! How a site steers its own traffic while the cloud's endpoint lists are frozen.
//!
//! [`Reports`] spreads what each kubelet says of its pods to all hubs of the pool. [`Knowledge`] lays
//! that, and the pool's verdict on who is dead, over one Service's endpoints. [`Residents`] adds the
//! pods that have come and gone on the site's nodes since those were published.

mod reports;
mod residents;
mod route;
mod silence;
#[cfg(test)]
mod tests;

pub use reports::{Bulletin, Edition, MAX_PODS, PodReport, PodStatus, Reports};
pub use residents::{
    Additions, Candidate, Port, Published, Register, Resident, Residents, Selection, ServicePort,
    TargetPort, nearest,
};
pub use route::{Cause, Endpoint, EndpointAction, Knowledge, ServiceRules, Topology};
pub use silence::{Aftermath, Silent};

/// The former name of [`EndpointAction`].
pub use EndpointAction as Fate;
