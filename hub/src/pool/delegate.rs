//! Renews a peer's lease.

use std::time::{Duration, Instant};

use holdfast_core::pool::{Delegation, NodeName};
use holdfast_proto::names::{DELEGATED_BY, DELEGATED_RENEW_TIME, LEASE_NAMESPACE, UNSTARTED_PODS};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use tokio::time::{timeout, timeout_at};

/// The write gets this long, or four times what the read took.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(6);
/// A renewal does not wait longer than this for the peer's word on its pods.
const WORD_ON_PODS: Duration = Duration::from_millis(200);
/// A longer list is left out, to keep the renewal in one packet.
const MOST_PODS: usize = 16;

/// Why a lease was not renewed. The next roll call tries again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the hub has no certificate")]
    NoIdentity,
    #[error("the API server took too long")]
    Late,
    #[error("another writer was first")]
    Overtaken,
    #[error("the peer's clock is out of range")]
    Clock,
    #[error(transparent)]
    Api(Box<kube::Error>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Overtaken,
            other => Self::Api(other.into()),
        }
    }
}

/// Writes only if the lease is still as it was read, and the proof is still fresh.
pub async fn renew(
    client: Option<Client>,
    delegate: &NodeName,
    order: &Delegation,
    deadline: Instant,
    unstarted: impl Future<Output = Option<Vec<String>>>,
) -> Result<(), Error> {
    let leases = Api::<Lease>::namespaced(client.ok_or(Error::NoIdentity)?, LEASE_NAMESPACE);
    let began = Instant::now();
    let reading = timeout_at(deadline.into(), leases.get(order.node.as_str()));
    let (lease, unstarted) = tokio::join!(reading, timeout(WORD_ON_PODS, unstarted));
    let lease = lease.map_err(|_| Error::Late)??;
    let previous = lease.spec.and_then(|spec| spec.renew_time);
    let micros = order.renew_time_micros(previous.map_or(0, |time| time.0.as_microsecond()));
    let time = MicroTime(Timestamp::from_microsecond(micros).map_err(|_| Error::Clock)?);
    let patch = serde_json::json!({
        "metadata": {
            "resourceVersion": lease.metadata.resource_version,
            "annotations": { DELEGATED_BY: delegate, DELEGATED_RENEW_TIME: time },
        },
        "spec": { "renewTime": time },
    });
    let limit = SHORTEST_TIMEOUT.max(began.elapsed() * 4);
    let write = async |patch: serde_json::Value| {
        if Instant::now() > deadline {
            return Err(Error::Late);
        }
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let writing = leases.patch(order.node.as_str(), &params, &patch);
        Ok(timeout(limit, writing).await.map_err(|_| Error::Late)??)
    };
    if let Some(uids) = unstarted.ok().flatten().filter(|it| it.len() <= MOST_PODS) {
        let mut fuller = patch.clone();
        fuller["metadata"]["annotations"][UNSTARTED_PODS] =
            format!("{} {}", uids.join(","), time.0).into();
        match write(fuller).await {
            // The admission policy of an earlier release refuses the annotation.
            Err(Error::Api(error)) if matches!(&*error, kube::Error::Api(it) if it.code == 403) => {
            }
            outcome => return outcome.map(drop),
        }
    }
    write(patch).await?;
    Ok(())
}
