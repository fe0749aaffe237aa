//! The heartbeat.

use std::time::Duration;

use holdfast_proto::names::LEASE_NAMESPACE;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};

use super::{Args, Health, call, has_code};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(7);
const UPDATES_IN_A_ROW: usize = 5;

/// Makes the stock kubelet's calls in the stock order. Above all, once five updates have failed it
/// only gets its lease, until a get succeeds.
struct Heartbeat<'a> {
    client: &'a Client,
    leases: Api<Lease>,
    args: &'a Args,
    health: Health,
}

pub(super) async fn renew_for_ever(client: &Client, args: &Args) {
    let mut heartbeat = Heartbeat {
        client,
        leases: Api::namespaced(client.clone(), LEASE_NAMESPACE),
        args,
        health: Health::of("renew the lease"),
    };
    let mut latest = None;
    loop {
        let next_turn = sleep(args.interval());
        if let Some(lease) = latest {
            latest = heartbeat.update(lease).await;
        }
        if latest.is_none() {
            let lease = heartbeat.ensure().await;
            latest = heartbeat.update(lease.clone()).await.or(Some(lease));
        }
        next_turn.await;
    }
}

impl Heartbeat<'_> {
    async fn update(&mut self, mut base: Lease) -> Option<Lease> {
        let (name, params) = (&self.args.node_name, PostParams::default());
        for _ in 0..UPDATES_IN_A_ROW {
            let lease = self.renewed(base.clone()).await;
            match self.call(self.leases.replace(name, &params, &lease)).await {
                Err(error) if has_code(&error, 409) => base = self.ensure().await,
                outcome => {
                    self.health.note(&outcome);
                    if outcome.is_ok() {
                        return outcome.ok();
                    }
                }
            }
        }
        None
    }

    /// Gets the lease, or creates it, however long that takes.
    async fn ensure(&mut self) -> Lease {
        let mut retry = FIRST_RETRY;
        loop {
            let found = self.call(self.leases.get_opt(&self.args.node_name)).await;
            let outcome = match found.transpose() {
                Some(outcome) => outcome,
                None => {
                    let lease = self.renewed(Lease::default()).await;
                    self.call(self.leases.create(&PostParams::default(), &lease))
                        .await
                }
            };
            if let Ok(lease) = outcome {
                return lease;
            }
            self.health.note(&outcome);
            sleep(retry).await;
            retry = (retry * 2).min(LONGEST_RETRY);
        }
    }

    /// It keeps whatever annotations the lease has.
    async fn renewed(&self, mut lease: Lease) -> Lease {
        let name = &self.args.node_name;
        lease.metadata.name = Some(name.clone());
        if lease.metadata.owner_references.is_none() {
            let node = self
                .call(Api::<Node>::all(self.client.clone()).get(name))
                .await;
            let owner = node.ok().and_then(|node| node.owner_ref(&()));
            lease.metadata.owner_references = owner.map(|owner| vec![owner]);
        }
        let spec = lease.spec.get_or_insert_default();
        spec.holder_identity = Some(name.clone());
        spec.lease_duration_seconds = Some(self.args.lease_duration_seconds.into());
        spec.renew_time = Some(MicroTime(self.args.now()));
        lease
    }

    /// A call gets no longer than the lease lasts.
    async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let duration = Duration::from_secs(self.args.lease_duration_seconds.into());
        let late = |elapsed: Elapsed| Err(kube::Error::Service(elapsed.into()));
        timeout(duration, call(request)).await.unwrap_or_else(late)
    }
}
