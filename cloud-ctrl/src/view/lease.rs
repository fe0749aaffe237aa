//! A node's Lease.

use std::time::Duration;

use holdfast_core::policy::{Renewal, Renewer};
use holdfast_proto::names;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use super::{annotation, version};

pub struct LeaseView {
    pub version: String,
    pub renew_time: Option<Timestamp>,
    pub renewal: Renewal,
    /// Whether it has a delegate annotation, be it one that no longer counts.
    pub annotated: bool,
}

impl From<Lease> for LeaseView {
    fn from(lease: Lease) -> Self {
        let spec = lease.spec.unwrap_or_default();
        let annotation = |key| annotation(&lease.metadata, key);
        let renew_time = spec.renew_time.map(|time| time.0);
        let delegated_time =
            annotation(names::DELEGATED_RENEW_TIME).and_then(|text| text.parse().ok());
        let delegate = annotation(names::DELEGATED_BY);
        let by = match delegate.filter(|_| delegated_time == renew_time) {
            Some(names::CLOUD_DELEGATE) => Renewer::Cloud,
            Some(_) => Renewer::Peer,
            None => Renewer::Own {
                witness: annotation(names::NO_WITNESS).is_none(),
                alive_peers: annotation(names::ALIVE_PEERS)
                    .into_iter()
                    .flat_map(|peers| peers.split(','))
                    .map(|peer| peer.trim().to_owned())
                    .collect(),
            },
        };
        let duration = spec
            .lease_duration_seconds
            .and_then(|seconds| u64::try_from(seconds).ok());
        let interval = Duration::from_secs(duration.unwrap_or(40)) / 4;
        Self {
            version: version(&lease.metadata),
            renew_time,
            renewal: Renewal { by, interval },
            annotated: delegate.is_some(),
        }
    }
}
