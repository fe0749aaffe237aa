//! Wires up what the hub does as a member of its site. Nothing here or below blocks its thread.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use holdfast_proto::node_pool::NodePool;
use rustls::sign::CertifiedKey;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::cloud::{self, Cloud, NodeClients};
use crate::config::{CsiSettings, IpamSettings};
use crate::heartbeat::PoolEnd;
use crate::identity::{Holder, Keeper, Purpose, Trust};
use crate::ipam::{self, Addresses};
use crate::pod_reports::{Briefed, Routing};
pub use crate::pool::SiteStatus;
use crate::settle::{self, Gate};
use crate::sharing::Sharing;
use crate::site_api::Policy;
use crate::site_log::{self, SiteLeases};
use crate::taint_barrier::TaintBarrier;
use crate::uplink::Upstream;
use crate::{briefing, mesh, pool, readiness, relay, supervisor};

/// What the site's tasks need of the configuration.
#[derive(Clone, Debug)]
pub struct Settings {
    /// This node's name.
    pub node_name: String,
    /// Where certificates and the pool's state are kept.
    pub state_dir: PathBuf,
    /// Where peers connect. All hubs of a pool use the same port.
    pub peer_listen: SocketAddr,
    /// The addresses that pods reach the hub at.
    pub serving_addresses: Vec<IpAddr>,
    /// How to tell that CSI drivers are ready.
    pub csi: CsiSettings,
    /// Where the CNI plugin finds the hub.
    pub ipam: IpamSettings,
}

/// What the site's tasks offer the rest of the hub.
#[derive(Clone, Debug)]
pub struct Site {
    /// The certificate to serve to pods, once the cluster has signed one.
    pub serving_certificate: watch::Receiver<Option<Arc<CertifiedKey>>>,
    /// The pool as this hub sees it.
    pub status: watch::Receiver<SiteStatus>,
    /// The node's pod addresses.
    pub addresses: Addresses,
    pub(crate) routing: Routing,
    pub(crate) briefed: Briefed,
    pub(crate) gate: Gate,
    pub(crate) hub_certificate: watch::Receiver<Option<Arc<CertifiedKey>>>,
    pub(crate) hub_certificate_wait: watch::Receiver<crate::identity::Wait>,
    pub(crate) surveyor: pool::Surveyor,
    pub(crate) access: Policy,
    pub(crate) leases: SiteLeases,
    pub(crate) sharing: Sharing,
    /// The pool's `spec.images`.
    pub(crate) images: watch::Receiver<Option<Vec<String>>>,
    /// Takes whether the node would survive a reboot without the cloud.
    pub(crate) offline_readiness: watch::Sender<readiness::ConditionUpdate>,
    pub(crate) taint_barrier: TaintBarrier,
    pub(crate) carried: relay::Carried,
    /// Takes whether the node has spare pods.
    pub(crate) has_spares: watch::Sender<bool>,
}

/// The peer port, which answers nobody until it is opened.
pub(crate) struct PeerPort {
    listener: TcpListener,
    tls: mesh::Tls,
    pub(crate) services: mesh::Services,
    passages: mesh::PassageHandler,
}

impl PeerPort {
    pub(crate) fn open(self) -> Result<(), Error> {
        Ok(mesh::serve(
            self.listener,
            &self.tls,
            self.services,
            self.passages,
        )?)
    }
}

/// Why the site's tasks could not start. A retry does not help.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The peer port is not to be had.
    #[error("cannot listen for peers on {address}: {cause}; free that port or change listen.peers")]
    Listen {
        /// The configured address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The cluster's CA cannot serve as a trust anchor.
    #[error(
        "cannot use the cluster's CA certificate: {0}; check the kubeconfig's certificate-authority"
    )]
    Trust(#[from] rustls::Error),
}

/// Starts the tasks, which run for as long as the process does. It needs no uplink.
pub async fn start(
    settings: Settings,
    upstream: Upstream,
    heartbeat: PoolEnd,
) -> Result<Site, Error> {
    let (site, port) = prepare(settings, upstream, heartbeat).await?;
    port.open().map(|()| site)
}

/// Like [`start`], for a caller that has services of its own to offer the peers.
pub(crate) async fn prepare(
    settings: Settings,
    upstream: Upstream,
    heartbeat: PoolEnd,
) -> Result<(Site, PeerPort), Error> {
    let address = settings.peer_listen;
    let listener = mesh::listen(address).map_err(|cause| Error::Listen { address, cause })?;
    let trust = Arc::new(Trust::new(&upstream.cluster_ca())?);
    let holder = Holder {
        node: settings.node_name.clone(),
        folder: settings.state_dir.join("certificates"),
        trust: trust.clone(),
        upstream: upstream.clone(),
    };
    let identity = Keeper::start(Purpose::Identity, holder.clone()).await;
    let serving = Keeper::start(Purpose::Serving(settings.serving_addresses), holder).await;
    let (hub_certificate, hub_certificate_wait) =
        (identity.certificate.clone(), identity.wait.clone());
    let cloud = Cloud::start(&settings.node_name, &upstream, hub_certificate.clone());
    let (settling, gate) = settle::Driver::open(settings.state_dir.join("outage")).await;
    let clients = NodeClients {
        name: settings.node_name.clone(),
        cloud: cloud.clone(),
        upstream: upstream.clone(),
        settled_uplink: gate.settled_uplink(),
    };
    let addresses = ipam::start(clients.clone(), &settings.state_dir, &settings.ipam);
    let taint_barrier = TaintBarrier::default();
    let offline_readiness = readiness::start(
        clients,
        settings.csi,
        addresses.clone(),
        taint_barrier.clone(),
    );

    let tls = mesh::Tls::new(trust.clone(), hub_certificate.clone());
    let mut services = mesh::Services::default();
    let has_spares = watch::Sender::default();
    let caught_up = crate::settle::caught_up(gate.settled_uplink(), cloud.clone());
    let parts = pool::Parts {
        has_spares: has_spares.subscribe(),
        node_name: settings.node_name.as_str().into(),
        state_dir: settings.state_dir.clone(),
        links: mesh::Links::new(tls.clone(), address.port()),
        identity,
        cloud: cloud.clone(),
        uplink: upstream.state(),
        settled_uplink: caught_up.clone(),
    };
    let (status, routing, surveyor) = pool::start(parts, heartbeat, &mut services).await;
    let parts = briefing::Parts {
        node_name: settings.node_name.as_str().into(),
        file: settings.state_dir.join("evictions"),
        trust,
        cloud: cloud.clone(),
        settled_uplink: gate.settled_uplink(),
        caught_up,
        site: status.clone(),
        knowledge: routing.knowledge.clone(),
        surveyor: surveyor.clone(),
    };
    let briefed = briefing::start(parts, &mut services).await;
    let parts = site_log::Parts {
        node_name: settings.node_name.as_str().into(),
        file: settings.state_dir.join("site-log"),
        cloud: cloud.clone(),
        uplink: upstream.state(),
        site: status.clone(),
        surveyor: surveyor.clone(),
    };
    let leases = site_log::start(parts, &mut services);
    let file = settings.state_dir.join("site-access");
    let access = Policy::start(file, cloud.clone(), status.clone()).await;
    let sharing = Sharing::start(
        settings.state_dir.join("sharing"),
        cloud.clone(),
        status.clone(),
    )
    .await;
    let name = settings.node_name.as_str().into();
    let (passages, carried) =
        relay::start(name, upstream.clone(), sharing.clone(), surveyor.clone());
    let read = |pool: &NodePool| pool.spec.images.clone().filter(|it| !it.is_empty());
    let images = cloud::remember(
        settings.state_dir.join("images"),
        "the pool's images",
        cloud.clone(),
        read,
    )
    .await;
    let inputs = settle::Inputs {
        uplink: upstream.state(),
        cloud,
        site: status.clone(),
    };
    supervisor::essential("settling", settling.run(inputs));
    let site = Site {
        serving_certificate: serving.certificate,
        status,
        addresses: Addresses(addresses),
        routing,
        briefed,
        gate,
        hub_certificate,
        hub_certificate_wait,
        surveyor,
        access,
        leases,
        sharing,
        images,
        offline_readiness,
        taint_barrier,
        carried,
        has_spares,
    };
    Ok((
        site,
        PeerPort {
            listener,
            tls,
            services,
            passages,
        },
    ))
}
