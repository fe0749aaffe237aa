//! Warm addresses: keeps the node's share of its pool's ranges, and serves the CNI plugin.

mod ledger;
mod metrics;
mod pods;
pub mod protocol;
mod reporter;
mod server;
mod summary;

use std::path::{Path, PathBuf};
use std::time::Duration;

use holdfast_proto::node_addresses::NodeAddresses;
use kube::Api;
use tokio::sync::watch;

use self::ledger::{Files, Ledger};
pub use self::metrics::Addresses;
pub(crate) use self::summary::Summary;
use crate::cloud::{NodeClients, answer};
pub use crate::config::IpamSettings;
use crate::supervisor;

const RETRY: Duration = Duration::from_secs(15);

/// Starts the tasks. Until the node has to do with addresses they make no file, socket or watch.
pub(crate) fn start(
    clients: NodeClients,
    state_dir: &Path,
    settings: &IpamSettings,
) -> watch::Receiver<Summary> {
    let (sink, summary) = watch::channel(Summary::default());
    let socket = settings.run_dir.join(protocol::SOCKET_NAME);
    let files = Files {
        durable: state_dir.join("addresses"),
        until_reboot: settings.run_dir.join("addresses"),
    };
    let ledger = Ledger::new(files, clients.upstream.state(), sink);
    supervisor::restarting("addresses", move || {
        keep_addresses(clients.clone(), socket.clone(), ledger.clone())
    });
    summary
}

async fn keep_addresses(clients: NodeClients, socket: PathBuf, ledger: Ledger) {
    tokio::select! {
        () = ledger.book_is_found() => {}
        () = settings_appear(clients.clone()) => {}
        () = record_is_found(clients.clone()) => {}
    }
    tokio::select! {
        () = server::serve(socket, ledger.clone()) => {}
        () = pods::keep_track(clients.clone(), ledger.clone()) => {}
        () = reporter::run(clients, ledger) => {}
    }
}

async fn settings_appear(mut clients: NodeClients) {
    while clients.has_address_settings() != Some(true) {
        if clients.cloud.pool.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// A hub that has lost its disk may have addresses to give back to a pool that it has left.
async fn record_is_found(clients: NodeClients) {
    loop {
        if let Some(client) = clients.hub_client() {
            match answer(Api::<NodeAddresses>::all(client).get_metadata_opt(&clients.name)).await {
                Ok(Some(_)) => return,
                Ok(None) => std::future::pending().await,
                Err(_) => {}
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}
