//! Warm addresses: keeps the node's share of its pool's ranges, and serves the CNI plugin.

mod ledger;
mod metrics;
mod pods;
pub mod protocol;
mod reporter;
mod server;

use std::path::{Path, PathBuf};
use std::time::Duration;

use holdfast_core::ipam::{Counts, PerFamily, Supply};
use holdfast_proto::node_addresses::NodeAddresses;
use kube::Api;
use serde::Deserialize;
use tokio::sync::watch;

use self::ledger::{Files, Ledger};
pub use self::metrics::Addresses;
use crate::site::{Own, answer};

const RETRY: Duration = Duration::from_secs(15);

/// The `ipam` section of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct IpamSettings {
    /// A folder that a reboot empties, for the plugin's socket and a second copy of the assignments.
    pub run_dir: PathBuf,
}

impl Default for IpamSettings {
    fn default() -> Self {
        Self {
            run_dir: protocol::DEFAULT_RUN_DIR.into(),
        }
    }
}

/// The node's addresses at a glance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub supply: Option<Supply>,
    pub counts: PerFamily<Counts>,
    pub waiting: u32,
}

/// Starts the tasks. Until the node has to do with addresses they make no file, socket or watch.
pub(crate) fn start(
    own: Own,
    state_dir: &Path,
    settings: &IpamSettings,
) -> watch::Receiver<Summary> {
    let (sink, summary) = watch::channel(Summary::default());
    let socket = settings.run_dir.join(protocol::SOCKET_NAME);
    let files = Files {
        durable: state_dir.join("addresses"),
        until_reboot: settings.run_dir.join("addresses"),
    };
    tokio::spawn(async move {
        if !files.exist() {
            tokio::select! {
                () = settings_appear(own.clone()) => {}
                () = record_is_found(own.clone()) => {}
            }
        }
        let ledger = match Ledger::open(files, own.upstream.state(), sink).await {
            Ok(ledger) => ledger,
            Err(error) => {
                return tracing::error!(
                    "pods get no addresses: {error}; mend that and restart the hub"
                );
            }
        };
        tokio::spawn(server::serve(socket, ledger.clone()));
        tokio::spawn(pods::keep_track(own.clone(), ledger.clone()));
        reporter::run(own, ledger).await;
    });
    summary
}

async fn settings_appear(mut own: Own) {
    while own.has_address_settings() != Some(true) {
        if own.cloud.pool.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// A hub that has lost its disk may have addresses to give back to a pool that it has left.
async fn record_is_found(own: Own) {
    loop {
        if let Some(client) = own.hub_client() {
            match answer(Api::<NodeAddresses>::all(client).get_metadata_opt(&own.name)).await {
                Ok(Some(_)) => return,
                Ok(None) => std::future::pending().await,
                Err(_) => {}
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}
