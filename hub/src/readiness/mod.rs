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
pub(crate) use self::conditions::{ConditionUpdate, of_offline_readiness};
use crate::cloud::NodeClients;
pub use crate::config::CsiSettings;
use crate::ipam::Summary;
use crate::supervisor;
use crate::taint_barrier::TaintBarrier;

/// A driver's socket and a failed write announce nothing, so they are tried again this often.
const POLL: Duration = Duration::from_millis(100);

/// Starts the tasks. On a node with no startup taint and no address settings they do nothing.
/// Returns what takes the condition `OfflineReady`.
pub(crate) fn start(
    clients: NodeClients,
    csi: CsiSettings,
    addresses: watch::Receiver<Summary>,
    barrier: TaintBarrier,
) -> watch::Sender<ConditionUpdate> {
    let (sink, findings) = watch::channel(Findings::default());
    let (reporting, (offline_sink, offline)) =
        (clients.clone(), watch::channel(ConditionUpdate::Leave));
    supervisor::restarting("Node conditions", move || {
        conditions::keep(reporting.clone(), findings.clone(), offline.clone())
    });
    supervisor::restarting("startup gates", move || {
        let gate = csi::Gate::new(csi.clone());
        let remover = taints::Remover::new(barrier.clone());
        keep_gates(
            clients.clone(),
            gate,
            remover,
            addresses.clone(),
            sink.clone(),
        )
    });
    offline_sink
}

async fn keep_gates(
    mut clients: NodeClients,
    mut csi: csi::Gate,
    mut remover: taints::Remover,
    mut addresses: watch::Receiver<Summary>,
    sink: watch::Sender<Findings>,
) {
    loop {
        let node = {
            let seen = clients.cloud.node.borrow_and_update();
            seen.object.clone().filter(|_| seen.is_current())
        };
        let mut unfinished = false;
        if let Some(node) = node {
            let summary = addresses.borrow_and_update().clone();
            let drivers = csi.assess(&clients, &node).await;
            let mut open = BTreeSet::new();
            open.extend(drivers.open_taints.iter().map(String::as_str));
            if summary.supply == Some(Supply::Ready) {
                open.insert(IP_NOT_READY_TAINT);
            }
            unfinished = remover.remove(&clients, &node, &open).await || csi.is_waiting();
            let findings = Findings {
                drivers: drivers.finding,
                addresses: conditions::of_addresses(summary, clients.has_address_settings(), &node),
            };
            sink.send_if_modified(|old| std::mem::replace(old, findings.clone()) != findings);
        }
        tokio::select! {
            Ok(()) = clients.cloud.node.changed() => {}
            Ok(()) = clients.cloud.pool.changed() => {}
            Ok(()) = addresses.changed() => {}
            () = tokio::time::sleep(POLL), if unfinished => {}
            else => return,
        }
    }
}
