//! Competes for the site Lease from a node, as a pod would, and records each call.

use std::sync::Arc;
use std::time::Duration;

use holdfast_sim::leases::{Call, Elector, Exchange, Outcome, Sighting};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::PostParams;
use tokio::time::{sleep, timeout};

use super::recorder::Recorder;
use crate::drill::history::{Event, TERM};
use crate::drill::names::SITE_LEASE;

const RETRY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(4);

/// It goes on while its host is off, and then gets no answers.
pub(super) async fn compete(leases: Api<Lease>, node: String, recorder: Arc<Recorder>) {
    let (mut elector, mut last) = (Elector::new(node.clone(), TERM), Lease::default());
    loop {
        let (began, now) = (recorder.now(), Timestamp::now());
        let call = elector.next(began, now.as_microsecond().to_string());
        let asking = async {
            if call == Call::Read {
                return leases.get(SITE_LEASE).await;
            }
            let mut lease = last.clone();
            let spec = lease.spec.get_or_insert_default();
            (spec.holder_identity, spec.renew_time) = (Some(node.clone()), Some(MicroTime(now)));
            leases
                .replace(SITE_LEASE, &PostParams::default(), &lease)
                .await
        };
        let outcome = match timeout(TIMEOUT, asking).await {
            Ok(Ok(lease)) => {
                last = lease;
                Outcome::Shown(Some(sighting(&last)))
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Outcome::Shown(None),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => Outcome::Conflict,
            _ => Outcome::Unknown,
        };
        let ended = recorder.now();
        let goes_on = elector.handle(ended, &call, &outcome);
        let client = node.clone();
        recorder.record(Event::Asked(Exchange {
            client,
            began,
            ended,
            call,
            outcome,
        }));
        if !goes_on {
            sleep(RETRY).await;
        }
    }
}

fn sighting(lease: &Lease) -> Sighting {
    let (version, spec) = (
        &lease.metadata.resource_version,
        lease.spec.clone().unwrap_or_default(),
    );
    let renewed = spec
        .renew_time
        .map(|time| time.0.as_microsecond().to_string());
    Sighting {
        version: version
            .as_ref()
            .and_then(|it| it.parse().ok())
            .unwrap_or_default(),
        holder: spec.holder_identity.unwrap_or_default(),
        renewed: renewed.unwrap_or_default(),
    }
}
