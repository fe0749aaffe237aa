//! Drives [`holdfast_core::site_log::SiteLog`] with the mesh, a file and the API server.

mod courier;
mod driver;
mod handle;
mod peers;

use tokio::sync::{mpsc, watch};

pub(crate) use self::driver::Parts;
pub(crate) use self::handle::{LogStatus, SiteLeases};
use crate::mesh::Services;
use crate::supervisor;

const INBOX_SIZE: usize = 256;

/// Starts the tasks, and adds what they answer peers to `services`.
pub(crate) fn start(parts: Parts, services: &mut Services) -> SiteLeases {
    let ((inbox, inputs), sinks) = (mpsc::channel(INBOX_SIZE), driver::Sinks::default());
    peers::offer(services, inbox.clone(), parts.site.clone());
    let (client, dispatches): (_, watch::Receiver<_>) =
        (parts.cloud.client.clone(), sinks.dispatch.subscribe());
    supervisor::restarting("lease reports", move || {
        courier::report(client.clone(), dispatches.clone())
    });
    let leases = SiteLeases {
        inbox: inbox.clone(),
        grants: sinks.grants.subscribe(),
        ledger: sinks.ledger.subscribe(),
        status: sinks.status.subscribe(),
    };
    supervisor::essential("site log", driver::run(parts, sinks, inbox, inputs));
    leases
}
