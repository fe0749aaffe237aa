//! Drives [`holdfast_core::pool::PoolHub`] with the mesh, a file and the API server.

mod delegate;
mod driver;
mod gossip;
mod input;
mod peers;
mod service;
mod status;
mod survey;
mod wire;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};

pub(crate) use self::driver::Parts;
pub use self::status::SiteStatus;
pub(crate) use self::survey::{PeerStatus, Surveyor};
use crate::heartbeat::PoolEnd;
use crate::mesh::Services;
use crate::pod_reports::Routing;
use crate::supervisor;

/// Starts the pool's tasks, and adds what it answers peers to `services`.
pub(crate) async fn start(
    parts: Parts,
    heartbeat: PoolEnd,
    services: &mut Services,
) -> (watch::Receiver<SiteStatus>, Routing, Surveyor) {
    let (name, uplink, cloud) = (
        parts.node_name.clone(),
        parts.uplink.clone(),
        parts.cloud.clone(),
    );
    let (inbox, driver) = driver::Driver::new(parts).await;
    let status = driver.status();
    let surveyor = Surveyor {
        name: name.clone(),
        status: status.clone(),
        uplink,
        renewals: heartbeat.renewals.clone(),
        inbox: inbox.clone(),
        turn: Arc::default(),
    };
    service::offer(services, inbox, surveyor.clone());
    let reported = status.clone();
    supervisor::restarting("leader report", move || {
        status::report_leadership(name.clone(), reported.clone(), cloud.clone())
    });
    let (knowledge, (patches, patched)) = (driver.knowledge(), mpsc::channel(64));
    supervisor::essential("pool", driver.run(heartbeat, patched));
    (status, Routing { knowledge, patches }, surveyor)
}
