//! Puts the hub's parts together, and runs them until it is told to stop.

use std::fs::{DirBuilder, File, TryLockError};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::admin::Admin;
use crate::cache::{Cache, Limits};
use crate::config::kubeconfig::Kubeconfig;
use crate::config::{self, Config, Listen};
use crate::inspect::{self, Observer};
use crate::kubelet_access::KubeletAccess;
use crate::listener::{self, BindError, Door, Listeners, LocalAuthority};
use crate::metrics::Metrics;
use crate::node_credential::NodeCredential;
use crate::proxy::{self, Peer, Proxy};
use crate::store::{KeyLocation, Owner, Saver, Store};
use crate::uplink::{Uplink, Upstream};
use crate::{heartbeat, site, supervisor, systemd};

const MAX_VIEWS: usize = 10_000;
const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// Why the hub did not start. Each needs the operator.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing or wrong.
    #[error(transparent)]
    Config(#[from] config::Error),
    /// An address cannot be listened on.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// Another hub has the state folder.
    #[error("another hub is using {}; stop it, or change stateDir", .0.display())]
    StateDirInUse(PathBuf),
    /// There is no state folder, and none can be made.
    #[error("cannot make {}: {cause}; create it, or change stateDir", path.display())]
    NoStateDir {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// TLS cannot be set up.
    #[error("cannot set up TLS: {0}; check the certificates in the kubeconfig")]
    Tls(String),
    /// The hub cannot join its site.
    #[error(transparent)]
    Site(#[from] site::Error),
}

/// Bound before anything on disk is touched, so that a second hub does no harm.
struct Sockets {
    kubelet: TcpListener,
    pods: Option<TcpListener>,
    plain_http: Option<TcpListener>,
    admin: TcpListener,
}

/// Runs the hub until `stop` completes.
pub async fn run(config: Config, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let kubeconfig = Kubeconfig::load(&config.kubeconfig)?;
    let credential = Arc::new(NodeCredential::new(
        &config.kubeconfig,
        &kubeconfig,
        config.node_name.as_deref(),
    )?);
    let (listen, state_dir, node_name) =
        (&config.listen, &config.state_dir, credential.node_name());
    refuse_loop(&config, &kubeconfig)?;
    let sockets = Sockets::bind(listen)?;
    let _exclusive = claim(state_dir)?;
    let key = KeyLocation::new(config.cache.key_file.as_deref(), state_dir);
    let store = Arc::new(Store::new(key)?);
    let (servers, memory) = (config.servers.clone(), state_dir.join("uplink"));
    let upstream =
        Upstream::resume(&kubeconfig, servers, credential.clone(), memory).map_err(tls_error)?;

    let limits = Limits {
        bytes: (config.cache.max_size_mib as usize).saturating_mul(1 << 20),
        views: MAX_VIEWS,
    };
    let cache = Arc::new(Cache::new(store.clone(), limits));
    let (proxy_end, pool_end) = heartbeat::channel();
    let site_settings = site::Settings {
        node_name: node_name.to_owned(),
        state_dir: state_dir.clone(),
        peer_listen: listen.peers,
        serving_addresses: serving_addresses(listen),
        csi: config.csi.clone(),
        ipam: config.ipam.clone(),
    };
    let site = site::start(site_settings, upstream.clone(), pool_end).await?;

    let authority = LocalAuthority::load_or_create(state_dir).map_err(tls_error)?;
    let serving = authority.issue(listen.kubelet.ip()).map_err(tls_error)?;
    let doors = [
        (
            Some(sockets.kubelet),
            listener::for_kubelet(serving, credential.clone()).map_err(tls_error)?,
        ),
        (
            sockets.pods,
            listener::for_pods(site.serving_certificate.clone()).map_err(tls_error)?,
        ),
        (sockets.plain_http, Door::Plain(Peer::Node)),
    ];
    let access = KubeletAccess::new(
        state_dir,
        listen.kubelet,
        authority.certificate,
        credential.clone(),
    );
    // Before /readyz can say so. A failure is logged by `follow`, which goes on trying.
    let _ = access.publish(&kubeconfig);
    supervisor::essential("kubelet access", access.follow());

    let metrics = Arc::new(Metrics::default());
    let router = proxy::Router::start(cache.clone(), site.routing.clone());
    let listeners = Listeners::default();
    let settings = proxy::Settings {
        router: router.clone(),
        closing: listeners.closing(),
        node_name,
        state_dir,
        pods_listener: listen.pods,
    };
    let proxy = Proxy::start(
        settings,
        upstream.clone(),
        cache.clone(),
        proxy_end.clone(),
        metrics.clone(),
    );
    for (socket, door) in doors
        .into_iter()
        .filter_map(|(socket, door)| Some((socket?, door)))
    {
        let proxy = proxy.clone();
        listeners.serve(
            socket,
            door,
            Arc::new(move |peer, request| Box::pin(proxy.clone().handle(peer, request))),
        );
    }
    let saver = Saver {
        store,
        contents: cache.clone(),
        folder: state_dir.join("cache"),
        owner: Owner::new(node_name, &kubeconfig.cluster_ca),
    };
    let stop_store = CancellationToken::new();
    let is_up = |uplink: &Uplink| *uplink == Uplink::Up;
    let saving = tokio::spawn(saver.run(upstream.state(), is_up, stop_store.clone()));
    tracing::info!(
        node = node_name,
        version = env!("CARGO_PKG_VERSION"),
        "the hub has started"
    );
    let observer = Arc::new(Observer {
        credential,
        upstream,
        cache,
        heartbeat: proxy_end,
        site,
        router,
        state_dir: state_dir.clone(),
    });
    let inspected = observer.clone();
    supervisor::restarting("inspection", move || inspect::serve(inspected.clone()));
    let admin = Admin {
        observer: observer.clone(),
        metrics,
    };
    listeners.serve(
        sockets.admin,
        Door::Plain(Peer::Stranger),
        Arc::new(move |_, request| Box::pin(admin.clone().answer(request.into_parts().0))),
    );
    systemd::close_unused();
    tokio::spawn(systemd::attend(move || {
        supervisor::ended().is_none() && observer.is_healthy()
    }));

    stop.await;
    listeners.close().await;
    stop_store.cancel();
    let _ = tokio::time::timeout(LAST_SAVE_TIMEOUT, saving).await;
    Ok(())
}

impl Sockets {
    fn bind(listen: &Listen) -> Result<Self, BindError> {
        let optional = |key, address| match address {
            Some(address) => listener::bind(key, address).map(Some),
            None => Ok(None),
        };
        Ok(Self {
            kubelet: listener::bind("kubelet", listen.kubelet)?,
            pods: optional("pods", listen.pods)?,
            plain_http: optional("plainHttp", listen.plain_http)?,
            admin: listener::bind("admin", listen.admin)?,
        })
    }
}

fn refuse_loop(config: &Config, kubeconfig: &Kubeconfig) -> Result<(), config::Error> {
    if kubeconfig.server.to_string() == format!("https://{}", config.listen.kubelet) {
        return Err(config::Error::new(
            &config.kubeconfig,
            "it leads to the hub itself; name the kubelet's original kubeconfig",
        ));
    }
    Ok(())
}

fn claim(state_dir: &Path) -> Result<File, Error> {
    let opened = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state_dir)
        .and_then(|()| File::open(state_dir));
    let folder = opened.map_err(|cause| Error::NoStateDir {
        path: state_dir.to_owned(),
        cause,
    })?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::StateDirInUse(state_dir.to_owned())),
        // A file system without locks is no reason to leave a node without its hub.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(folder),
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

fn tls_error(cause: impl std::fmt::Display) -> Error {
    Error::Tls(cause.to_string())
}
