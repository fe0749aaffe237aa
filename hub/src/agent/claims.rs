//! What the hub checks and takes for itself before it starts anything.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use holdfast_proto::names::PODS_ADDRESS_V6;
use tokio::net::TcpListener;

use super::error::Error;
use crate::config::kubeconfig::Kubeconfig;
use crate::config::{self, Config, Listen};
use crate::listener::{self, BindError};
use crate::threads::Threads;

/// Bound before anything on disk is touched, so that a second hub does no harm.
pub(super) struct Sockets {
    pub(super) kubelet: TcpListener,
    pub(super) pods: Option<TcpListener>,
    /// Only where the host has the address.
    pub(super) pods_v6: Option<TcpListener>,
    pub(super) plain_http: Option<TcpListener>,
    pub(super) admin: TcpListener,
}

impl Sockets {
    pub(super) fn bind(listen: &Listen, threads: &Threads) -> Result<Self, BindError> {
        let optional =
            |key, address: Option<_>| address.map(|at| listener::bind(key, at)).transpose();
        let in_v6 = listen
            .pods
            .map(|pods| (PODS_ADDRESS_V6, pods.port()).into());
        let has_address =
            |at: &std::net::SocketAddr| std::net::UdpSocket::bind((at.ip(), 0)).is_ok();
        Ok(Self {
            kubelet: listener::bind("kubelet", listen.kubelet)?,
            pods: threads.pods.adopt(|| optional("pods", listen.pods))?,
            pods_v6: threads
                .pods
                .adopt(|| optional("pods", in_v6.filter(has_address)))?,
            plain_http: optional("plainHttp", listen.plain_http)?,
            admin: threads
                .admin
                .adopt(|| listener::bind("admin", listen.admin))?,
        })
    }
}

pub(super) fn refuse_loop(config: &Config, kubeconfig: &Kubeconfig) -> Result<(), config::Error> {
    if kubeconfig.server.to_string() == format!("https://{}", config.listen.kubelet) {
        return Err(config::Error::new(
            &config.kubeconfig,
            "it leads to the hub itself; name the kubelet's original kubeconfig",
        ));
    }
    Ok(())
}

pub(super) fn claim(state_dir: &Path) -> Result<File, Error> {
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
