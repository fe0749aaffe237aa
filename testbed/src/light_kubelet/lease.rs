//! The heartbeat.

use std::time::Duration;

use holdfast_proto::names::LEASE_NAMESPACE;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, Resource};

use super::{Args, Health, call, has_code};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(7);

pub(super) async fn renew_for_ever(client: &Client, args: &Args) {
    let mut health = Health::of("renew the lease");
    let mut last = None;
    let mut retry = FIRST_RETRY;
    loop {
        let mut outcome = renew(client, args, last.take()).await;
        if outcome.as_ref().is_err_and(|error| has_code(error, 409)) {
            outcome = renew(client, args, None).await;
        }
        health.note(&outcome);
        last = outcome.ok();
        if last.is_some() {
            retry = FIRST_RETRY;
            tokio::time::sleep(args.interval()).await;
        } else {
            tokio::time::sleep(retry).await;
            retry = (retry * 2).min(LONGEST_RETRY).min(args.interval());
        }
    }
}

/// Writes back the last copy, or else a fresh one, with whatever annotations it has.
async fn renew(client: &Client, args: &Args, last: Option<Lease>) -> kube::Result<Lease> {
    let leases = Api::<Lease>::namespaced(client.clone(), LEASE_NAMESPACE);
    let name = &args.node_name;
    let existing = match last {
        Some(lease) => Some(lease),
        None => call(leases.get_opt(name)).await?,
    };
    let exists = existing.is_some();
    let mut lease = existing.unwrap_or_default();
    lease.metadata.name = Some(name.clone());
    if lease.metadata.owner_references.is_none() {
        let node = call(Api::<Node>::all(client.clone()).get(name)).await;
        let owner = node.ok().and_then(|node| node.owner_ref(&()));
        lease.metadata.owner_references = owner.map(|owner| vec![owner]);
    }
    let spec = lease.spec.get_or_insert_default();
    spec.holder_identity = Some(name.clone());
    spec.lease_duration_seconds = Some(args.lease_duration_seconds.into());
    spec.renew_time = Some(MicroTime(args.now()));
    if exists {
        call(leases.replace(name, &PostParams::default(), &lease)).await
    } else {
        call(leases.create(&PostParams::default(), &lease)).await
    }
}
