//! Takes grants from the node's `NodeAddresses`, and keeps its status up to date.

use std::time::Duration;

use holdfast_core::ipam::{Record, WarmPool};
use holdfast_proto::node_addresses::{NodeAddresses, NodeAddressesStatus};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::Instant;

use super::ledger::Ledger;
use crate::cloud::{Failure, NodeClients, answer};

const TICK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(3);

pub async fn run(mut clients: NodeClients, ledger: Ledger) {
    let mut records = clients.follow::<NodeAddresses>();
    let mut summary = ledger.summary();
    // A second write on the same version could only fail, unless the first never arrived.
    let mut last_attempt = None;
    let mut refused = false;
    while records.has_changed().is_ok() {
        let seen = {
            let (node, record) = (
                clients.cloud.node.borrow_and_update(),
                records.borrow_and_update(),
            );
            let current = node.is_current() && record.is_current() && ledger.is_connected();
            current.then(|| {
                (
                    node.object.as_ref().and_then(|it| it.uid()),
                    record.object.clone(),
                )
            })
        };
        let object = seen.as_ref().and_then(|(_, object)| object.clone());
        let exchange = move |pool: &mut WarmPool| {
            let (node_uid, object) = seen?;
            pool.handle_node(node_uid.as_deref());
            pool.handle_record(object.as_deref().map(Record::from).as_ref());
            pool.poll_report()
        };
        let report = ledger.change(exchange).await.ok().flatten();
        if let (Some(object), Some(report), Some(client)) = (object, report, clients.hub_client()) {
            let (status, version) = (
                NodeAddressesStatus::from(&report),
                object.resource_version(),
            );
            let tried = |(at, when): &(_, Instant)| *at == version && when.elapsed() < RETRY;
            if object.status.as_ref() != Some(&status) && !last_attempt.as_ref().is_some_and(tried)
            {
                let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
                let (api, patch) = (Api::<NodeAddresses>::all(client), Patch::Merge(patch));
                match answer(api.patch_status(&clients.name, &PatchParams::default(), &patch)).await
                {
                    Err(Failure::Refused(cause)) if !std::mem::replace(&mut refused, true) => {
                        tracing::warn!("cannot report addresses: {cause}; apply deploy/manifests");
                    }
                    outcome => refused &= outcome.is_err(),
                }
                last_attempt = Some((version, Instant::now()));
            }
        }
        tokio::select! {
            Ok(()) = records.changed() => {}
            Ok(()) = clients.cloud.node.changed() => {}
            Ok(()) = summary.changed() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}
