//! A node's Lease.

use std::time::Duration;

use holdfast_core::policy::{HubSign, Renewal, Renewer};
use holdfast_proto::names;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use super::{annotation, version};

pub struct LeaseView {
    pub version: String,
    pub renew_time: Option<Timestamp>,
    pub renewal: Renewal,
    /// What the renewal shows by itself; only the lease before it can show [`HubSign::Cleared`].
    pub sign: HubSign,
    /// Whether it has a delegate annotation, be it one that no longer counts.
    pub annotated: bool,
    /// If this renewal says so, the UIDs of the only pods that the node may have started unheard.
    pub unstarted_pods: Option<Vec<String>>,
}

impl From<Lease> for LeaseView {
    fn from(lease: Lease) -> Self {
        let spec = lease.spec.unwrap_or_default();
        let annotation = |key| annotation(&lease.metadata, key);
        let renew_time = spec.renew_time.map(|time| time.0);
        let is_of_this_renewal = |time: &str| time.parse().ok() == renew_time;
        let abstention = annotation(names::NO_WITNESS);
        let sign = match annotation(names::HEARS).and_then(|text| text.rsplit_once(' ')) {
            _ if abstention == Some(names::NO_HUB_SEEN) => HubSign::Carried,
            Some((hearing, time)) if is_of_this_renewal(time) => {
                hearing.parse().map_or(HubSign::None, HubSign::Reports)
            }
            Some(_) => HubSign::Carried,
            None => HubSign::None,
        };
        let is_delegated = annotation(names::DELEGATED_RENEW_TIME).is_some_and(is_of_this_renewal);
        let delegate = annotation(names::DELEGATED_BY);
        let by = match delegate.filter(|_| is_delegated) {
            Some(names::CLOUD_DELEGATE) => Renewer::Cloud,
            Some(_) => Renewer::Peer,
            None => Renewer::Own {
                witness: match sign {
                    HubSign::Reports(_) => abstention.is_none_or(|it| it == names::CALLS_SOME),
                    HubSign::None => abstention.is_none(),
                    HubSign::Carried | HubSign::Cleared => false,
                },
                alive_peers: (annotation(names::ALIVE_PEERS))
                    .filter(|_| sign != HubSign::Carried)
                    .into_iter()
                    .flat_map(|peers| peers.split(','))
                    .map(|peer| peer.trim().to_owned())
                    .collect(),
            },
        };
        let unstarted_pods = (annotation(names::UNSTARTED_PODS).and_then(|it| it.rsplit_once(' ')))
            .filter(|(_, time)| by == Renewer::Peer && is_of_this_renewal(time))
            .map(|(uids, _)| uids.split_terminator(',').map(str::to_owned).collect());
        let duration = spec
            .lease_duration_seconds
            .and_then(|seconds| u64::try_from(seconds).ok());
        let interval = Duration::from_secs(duration.unwrap_or(40)) / 4;
        Self {
            version: version(&lease.metadata),
            renew_time,
            renewal: Renewal { by, interval },
            sign,
            annotated: delegate.is_some(),
            unstarted_pods,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn word_of_unstarted_pods_counts_only_on_the_peers_renewal_that_brought_it() {
        let time = "2026-01-01T00:00:10.000000Z";
        let read = |by: &str, word: &str| {
            let annotations = json!({names::DELEGATED_BY: by, names::DELEGATED_RENEW_TIME: time, names::UNSTARTED_PODS: word});
            let lease =
                json!({"metadata": {"annotations": annotations}, "spec": {"renewTime": time}});
            LeaseView::from(serde_json::from_value::<Lease>(lease).unwrap()).unstarted_pods
        };
        assert_eq!(read("peer", " 2026-01-01T00:00:10Z"), Some(vec![]));
        assert_eq!(
            read("peer", "a,b 2026-01-01T00:00:10Z"),
            Some(vec!["a".into(), "b".into()])
        );
        assert_eq!(read("peer", " 2026-01-01T00:00:00Z"), None);
        assert_eq!(read("peer", "junk"), None);
        assert_eq!(read(names::CLOUD_DELEGATE, " 2026-01-01T00:00:10Z"), None);
    }
}
