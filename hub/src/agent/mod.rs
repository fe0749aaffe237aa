//! Puts the hub's parts together, and runs them until it is told to stop.

mod claims;
mod error;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use self::claims::Sockets;
pub use self::error::Error;
use self::error::tls_error;
use crate::access::Access;
use crate::admin::Admin;
use crate::cache::{Cache, Limits};
use crate::config::kubeconfig::Kubeconfig;
use crate::config::{Config, Listen};
use crate::health::Vitals;
use crate::inspect::{self, Observer};
use crate::kubelet_access::KubeletAccess;
use crate::listener::{self, Acceptor, Handler, Listeners, Peer};
use crate::local_authority::LocalAuthority;
use crate::metrics::Metrics;
use crate::node_credential::NodeCredential;
use crate::proxy::Proxy;
use crate::rewrite::{Evictions, Overlay, OwnPods, Registries, Rewriters, Router};
use crate::site_api::{self, SiteApi};
use crate::source::{self, OwnLease, SharedFeeds, Sources};
use crate::store::{KeyLocation, Owner, Saver, Store};
use crate::threads::{Pulse, Threads};
use crate::uplink::{Uplink, Upstream};
use crate::{heartbeat, images, site, standby, supervisor, systemd};

const MAX_VIEWS: usize = 10_000;
const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs the hub until `stop` completes. The calling runtime serves the kubelet.
pub async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let kubeconfig = Kubeconfig::load(&config.kubeconfig)?;
    let credential =
        NodeCredential::new(&config.kubeconfig, &kubeconfig, config.node_name.as_deref());
    let (credential, state_dir) = (Arc::new(credential?), &config.state_dir);
    claims::refuse_loop(&config, &kubeconfig)?;
    let threads = Threads::start().map_err(Error::Thread)?;
    let sockets = Sockets::bind(&config.listen, &threads)?;
    let _exclusive = claims::claim(state_dir)?;

    let key = KeyLocation::new(config.cache.key_file.as_deref(), state_dir);
    let store = Arc::new(Store::new(key)?);
    let limits = Limits {
        bytes: (config.cache.max_size_mib as usize).saturating_mul(1 << 20),
        views: MAX_VIEWS,
    };
    let cache = Arc::new(Cache::new(store.clone(), limits));
    let upstream = start_uplink(&config, &kubeconfig, &credential, &threads)?;
    let (heartbeat, pool_end) = heartbeat::channel();
    let site = site::prepare(
        site_settings(&config, &credential),
        upstream.clone(),
        pool_end,
    );
    let (site, mut peer_port) = threads.pool.adopt_async(site).await?;
    let (knowledge, briefed) = (site.routing.knowledge.clone(), site.briefed.clone());
    let router = || Router::start(cache.views.clone(), knowledge, site.status.clone(), briefed);
    let router = Arc::new(threads.pods.adopt(router));
    let parts = site_api::Parts {
        node_name: credential.node_name().into(),
        runtime_socket: config.runtime_socket.clone(),
        policy: site.access.clone(),
        cache: cache.clone(),
        router: router.clone(),
        renewals: heartbeat.renewals.subscribe(),
        site: site.status.clone(),
        knowledge: site.routing.knowledge.clone(),
        briefed: site.briefed.clone(),
        surveyor: site.surveyor.clone(),
    };
    let site_api = Arc::new(SiteApi::new(parts, &mut peer_port.services));
    let (sharing, surveyor) = (site.sharing.clone(), site.surveyor.clone());
    let shared = SharedFeeds::offered(
        credential.node_name(),
        sharing,
        surveyor,
        &mut peer_port.services,
    );
    let witness = crate::unstarted::Witness {
        node_name: credential.node_name().to_owned(),
        cache: cache.clone(),
        site: site.status.clone(),
        settled_uplink: site.gate.settled_uplink(),
    };
    witness.offer(&mut peer_port.services);
    threads.pool.adopt(|| peer_port.open())?;
    let parts = images::Parts {
        node_name: credential.node_name().to_owned(),
        runtime_socket: config.runtime_socket.clone(),
        cache: cache.clone(),
        of_pool: site.images.clone(),
    };
    let images = threads.pods.adopt(|| images::start(parts));
    let observer = Arc::new(Observer {
        credential: credential.clone(),
        upstream: upstream.clone(),
        cache: cache.clone(),
        heartbeat,
        site,
        router,
        site_api,
        shared,
        images,
        state_dir: state_dir.clone(),
    });

    let (listeners, metrics) = (Listeners::default(), Arc::new(Metrics::default()));
    let authority = Arc::new(LocalAuthority::load_or_create(state_dir).map_err(tls_error)?);
    let overlay = (config.listen.pods)
        .map(|pods| Overlay::new(pods, sockets.pods_v6.is_some(), &authority.certificate));
    let local = Local {
        authority: authority.clone(),
        overlay,
    };
    let proxy = start_proxy(
        &config,
        &observer,
        local,
        metrics.clone(),
        listeners.closing(),
    );
    let serve =
        |socket, acceptor| listeners.serve(socket, acceptor, proxy.clone(), threads.pods.runtime());
    serve(
        sockets.kubelet,
        kubelet_acceptor(&config, &kubeconfig, &credential, &authority)?,
    );
    if let Some(socket) = sockets.plain_http {
        serve(socket, Acceptor::Plain(Peer::Node));
    }
    // The cluster signs only for addresses that no other host can have.
    let signed = [
        observer.site.serving_certificate.clone(),
        watch::channel(None).1,
    ];
    for (socket, signed) in [sockets.pods, sockets.pods_v6].into_iter().zip(signed) {
        let Some(socket) = socket else { continue };
        let address = socket.local_addr().map_err(tls_error)?;
        let local = authority.issue(address.ip()).map_err(tls_error)?;
        let acceptor = listener::for_pods(signed, local).map_err(tls_error)?;
        threads.pods.adopt(|| serve(socket, acceptor));
    }
    let saver = Saver {
        store,
        contents: cache,
        folder: state_dir.join("cache"),
        owner: Owner::new(credential.node_name(), &kubeconfig.cluster_ca),
    };
    let (stop_saving, (has_saved, saved)) = (CancellationToken::new(), oneshot::channel());
    let is_up = |uplink: &Uplink| *uplink == Uplink::Up;
    let saving = saver.run(upstream.state(), is_up, stop_saving.clone());
    supervisor::essential("store", async move {
        saving.await;
        let _ = has_saved.send(());
        std::future::pending::<()>().await;
    });
    tracing::info!(
        node = credential.node_name(),
        version = env!("CARGO_PKG_VERSION"),
        "the hub has started"
    );

    let vitals = Vitals {
        heartbeat: observer.heartbeat.clone(),
        kubelets_thread: Pulse::start(),
    };
    systemd::close_unused();
    threads.admin.adopt(|| {
        let admin = Admin::new(observer.clone(), metrics, vitals.clone());
        let handler: Handler =
            Arc::new(move |arrival, _| Box::pin(admin.clone().answer(arrival.head)));
        listeners.serve(
            sockets.admin,
            Acceptor::Plain(Peer::Stranger),
            handler,
            Handle::current(),
        );
        supervisor::essential("readiness report", inspect::report(observer.clone()));
        supervisor::restarting("inspection", move || inspect::serve(observer.clone()));
        supervisor::essential(
            "watchdog",
            systemd::attend(move || vitals.problem().is_none()),
        );
    });

    stop.await;
    listeners.close().await;
    stop_saving.cancel();
    let _ = tokio::time::timeout(LAST_SAVE_TIMEOUT, saved).await;
    Ok(())
}

/// Each connection is driven by the thread whose requests it carries.
fn start_uplink(
    config: &Config,
    kubeconfig: &Kubeconfig,
    credential: &Arc<NodeCredential>,
    threads: &Threads,
) -> Result<Upstream, Error> {
    let (servers, memory) = (config.servers.clone(), config.state_dir.join("uplink"));
    let resume = || Upstream::resume(kubeconfig, servers, credential.clone(), memory);
    let upstream = threads.pool.adopt(resume).map_err(tls_error)?;
    upstream.as_node().drive_on(Handle::current());
    upstream.for_lease().drive_on(Handle::current());
    upstream.as_caller().drive_on(threads.pods.runtime());
    Ok(upstream)
}

/// What the proxy needs of the node's own side.
struct Local {
    authority: Arc<LocalAuthority>,
    overlay: Option<Overlay>,
}

fn start_proxy(
    config: &Config,
    hub: &Observer,
    local: Local,
    metrics: Arc<Metrics>,
    closing: CancellationToken,
) -> Handler {
    let (name, channel) = (hub.credential.node_name(), hub.upstream.for_lease().clone());
    let proxy = Arc::new(Proxy {
        cache: hub.cache.clone(),
        access: Access::new(
            hub.cache.credentials.clone(),
            hub.upstream.as_caller().clone(),
        ),
        sources: Sources::start(source::Parts {
            upstream: hub.upstream.clone(),
            cache: hub.cache.clone(),
            lease: OwnLease::new(
                name,
                &config.state_dir,
                channel,
                hub.heartbeat.clone(),
                hub.site.gate.clone(),
            ),
            gate: hub.site.gate.clone(),
            site: hub.site_api.clone(),
            shared: hub.shared.clone(),
            site_leases: hub.site.leases.clone(),
            patches: hub.site.routing.patches.clone(),
            credential: hub.credential.clone(),
            authority: local.authority,
            closing,
        }),
        rewriters: Rewriters {
            overlay: local.overlay.map(Arc::new),
            router: hub.router.clone(),
            evictions: Evictions::new(hub.site.briefed.evicted.clone()),
            own_pods: start_own_pods(hub),
            site_leases: hub.site.leases.clone(),
            taint_barrier: hub.site.taint_barrier.clone(),
        },
        metrics,
    });
    Arc::new(move |arrival, body| Box::pin(proxy.clone().serve(arrival, body)))
}

fn start_own_pods(hub: &Observer) -> OwnPods {
    let (node_name, views) = (hub.credential.node_name(), &hub.cache.views);
    let stages = standby::start(standby::Parts {
        node_name: node_name.into(),
        file: hub.state_dir.join("spares"),
        views: views.clone(),
        site: hub.site.status.clone(),
        knowledge: hub.site.routing.knowledge.clone(),
        registers: hub.site.briefed.registers.clone(),
        has_spares: hub.site.has_spares.clone(),
    });
    OwnPods {
        node_name: node_name.into(),
        views: views.clone(),
        stages,
        registries: Registries::new(hub.site.gate.settled_uplink(), hub.upstream.relay()),
    }
}

/// Also writes the kubeconfigs that lead to it, and keeps the kubelet's current.
fn kubelet_acceptor(
    config: &Config,
    kubeconfig: &Kubeconfig,
    credential: &Arc<NodeCredential>,
    authority: &Arc<LocalAuthority>,
) -> Result<Acceptor, Error> {
    let (state_dir, address) = (&config.state_dir, config.listen.kubelet);
    let serving = authority.issue(address.ip()).map_err(tls_error)?;
    let access = KubeletAccess::new(state_dir, address, authority, credential.clone());
    let access = access.map_err(tls_error)?;
    // Before /readyz can say so. A failure is logged by `follow`, which goes on trying.
    let _ = access.publish(kubeconfig);
    supervisor::essential("kubelet access", access.follow());
    site_api::publish(state_dir, address, authority.clone());
    listener::for_kubelet(serving, credential.clone(), authority.clone()).map_err(tls_error)
}

fn site_settings(config: &Config, credential: &NodeCredential) -> site::Settings {
    site::Settings {
        node_name: credential.node_name().to_owned(),
        state_dir: config.state_dir.clone(),
        peer_listen: config.listen.peers,
        serving_addresses: serving_addresses(&config.listen),
        csi: config.csi.clone(),
        ipam: config.ipam.clone(),
    }
}

fn serving_addresses(listen: &Listen) -> Vec<IpAddr> {
    let mut addresses = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    addresses.extend(
        listen
            .pods
            .map(|pods| pods.ip())
            .filter(|pods| !addresses.contains(pods)),
    );
    addresses
}
