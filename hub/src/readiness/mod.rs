//! Startup gates: removes the node's startup taints as what they wait for becomes ready.

mod conditions;
mod csi;
mod drivers;
mod taints;

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_core::ipam::Supply;
use holdfast_proto::names::IP_NOT_READY_TAINT;
use tokio::sync::watch;

use self::conditions::Findings;
pub(crate) use self::conditions::{Wish, of_offline_readiness};
use crate::cloud::Own;
pub use crate::config::CsiSettings;
use crate::ipam::Summary;
use crate::supervisor;

/// A driver's socket and a failed write announce nothing, so they are tried again this often.
const POLL: Duration = Duration::from_millis(100);

/// Starts the tasks. On a node with no startup taint and no address settings they do nothing.
/// Returns what takes the condition `OfflineReady`.
pub(crate) fn start(
    own: Own,
    csi: CsiSettings,
    addresses: watch::Receiver<Summary>,
) -> watch::Sender<Wish> {
    let (sink, findings) = watch::channel(Findings::default());
    let (reporting, (offline_sink, offline)) = (own.clone(), watch::channel(Wish::Leave));
    supervisor::restarting("Node conditions", move || {
        conditions::keep(reporting.clone(), findings.clone(), offline.clone())
    });
    supervisor::restarting("startup gates", move || {
        let gate = csi::Gate::new(csi.clone());
        keep_gates(own.clone(), gate, addresses.clone(), sink.clone())
    });
    offline_sink
}

async fn keep_gates(
    mut own: Own,
    mut csi: csi::Gate,
    mut addresses: watch::Receiver<Summary>,
    sink: watch::Sender<Findings>,
) {
    let mut remover = taints::Remover::default();
    loop {
        let node = {
            let seen = own.cloud.node.borrow_and_update();
            seen.object.clone().filter(|_| seen.is_current())
        };
        let mut unfinished = false;
        if let Some(node) = node {
            let summary = addresses.borrow_and_update().clone();
            let drivers = csi.assess(&own, &node).await;
            let mut open = BTreeSet::new();
            open.extend(drivers.open_taints.iter().map(String::as_str));
            if summary.supply == Some(Supply::Ready) {
                open.insert(IP_NOT_READY_TAINT);
            }
            unfinished = remover.remove(&own, &node, &open).await || csi.is_waiting();
            let findings = Findings {
                drivers: drivers.finding,
                addresses: conditions::of_addresses(summary, own.has_address_settings(), &node),
            };
            sink.send_if_modified(|old| std::mem::replace(old, findings.clone()) != findings);
        }
        tokio::select! {
            Ok(()) = own.cloud.node.changed() => {}
            Ok(()) = own.cloud.pool.changed() => {}
            Ok(()) = addresses.changed() => {}
            () = tokio::time::sleep(POLL), if unfinished => {}
            else => return,
        }
    }
}
