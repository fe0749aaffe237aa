//! Drives [`holdfast_core::pool::PoolHub`] with sockets, a file and the API server.

mod delegate;
mod driver;
mod gossip;
mod journal;
mod links;
mod server;
mod status;
mod survey;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::Knowledge;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

pub use gossip::PodPatch;
pub use server::listen;
pub use status::SiteStatus;
pub(crate) use survey::{PeerStatus, Surveyor};

use crate::heartbeat::PoolEnd;
use crate::identity::{Keeper, Trust};
use crate::site::Cloud;
use crate::uplink::Uplink;

/// What the pool runs on.
pub struct Parts {
    pub node_name: NodeName,
    /// Holds the roster and the Raft state.
    pub file: PathBuf,
    pub listener: TcpListener,
    pub peer_port: u16,
    pub trust: Arc<Trust>,
    pub identity: Keeper,
    pub cloud: Cloud,
    pub uplink: watch::Receiver<Uplink>,
    pub heartbeat: PoolEnd,
}

/// Where the pool and the proxy's routing meet.
#[derive(Clone, Debug)]
pub struct Routing {
    /// What the site knows; `None` while routing is switched off.
    pub(crate) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    /// Takes what the kubelet reports of its pods.
    pub(crate) patches: mpsc::Sender<PodPatch>,
}

/// Starts the pool's tasks.
pub(crate) fn start(
    parts: Parts,
) -> Result<(watch::Receiver<SiteStatus>, Routing, Surveyor), rustls::Error> {
    let tls = parts.trust.server_config(&parts.identity)?;
    let (inbox, driver) = driver::Driver::new(&parts);
    let status = driver.status();
    let surveyor = Surveyor {
        name: parts.node_name.clone(),
        status: status.clone(),
        uplink: parts.uplink.clone(),
        renewals: parts.heartbeat.renewals.clone(),
        inbox: inbox.clone(),
        turn: Arc::default(),
    };
    tokio::spawn(server::serve(parts.listener, tls, inbox, surveyor.clone()));
    tokio::spawn(status::report_leadership(
        parts.node_name,
        status.clone(),
        parts.cloud,
    ));
    let (knowledge, (patches, patched)) = (driver.knowledge(), mpsc::channel(64));
    tokio::spawn(driver.run(parts.heartbeat, patched));
    Ok((status, Routing { knowledge, patches }, surveyor))
}
