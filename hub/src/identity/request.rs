//! Asks the cluster for one certificate, through a CertificateSigningRequest.

use std::net::IpAddr;
use std::time::Duration;

use holdfast_proto::names;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestSpec,
};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::sleep;

use super::purpose::Purpose;
use crate::cloud::{Seen, WatchState, follow};
use crate::uplink::Uplink;

/// A request that waits longer than this is mentioned in the log.
const SLOW_APPROVAL: Duration = Duration::from_secs(60);
/// A signer takes a moment. A cluster that has none leaves the request as it is.
const SLOW_SIGNATURE: Duration = Duration::from_secs(30);
pub(super) const OWN_SIGNER_REMEDY: &str = "set the chart's value hubSigner to holdfast";

/// What is asked for.
pub(crate) struct Application<'a> {
    pub user: String,
    pub group: &'static str,
    pub signer: &'static str,
    /// With any, the certificate is a server's.
    pub addresses: &'a [IpAddr],
    /// The label that has the controller look at it.
    pub label: Option<&'static str>,
}

/// Why a certificate has not come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Wait {
    #[default]
    Approval,
    Signature,
    /// None that is of use will, until somebody does as this says.
    Remedy(String),
}

/// A certificate chain and its key, in PEM, as they are stored.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Credential {
    pub chain: String,
    pub key: String,
}

/// Why no certificate came. A retry may help with all of these.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot make a key: {0}")]
    Key(#[from] rcgen::Error),
    #[error(
        "the API server refuses the kubelet's certificate; if it has expired, run `holdfast-hub rejoin`"
    )]
    NodeRefused,
    #[error("cannot file a CertificateSigningRequest: {0}")]
    File(Box<kube::Error>),
    #[error("the CertificateSigningRequest was refused: {0}")]
    Denied(String),
    #[error("the controller wants the request to go to its own signer")]
    WrongSigner,
    #[error("the CertificateSigningRequest was deleted before it was signed")]
    Deleted,
}

impl Purpose {
    pub(super) fn application(&self, node: &str) -> Application<'_> {
        let (group, signer) = match self {
            Self::Identity => (names::HUBS_GROUP, names::IDENTITY_SIGNER),
            Self::Serving(_) => (names::NODES_GROUP, names::SERVING_SIGNER),
        };
        Application {
            user: self.common_name(node),
            group,
            signer,
            addresses: self.addresses(),
            label: Some(self.label()),
        }
    }
}

impl Application<'_> {
    /// Files a request and waits for its answer. Also gives the time of filing by the API server's
    /// clock, in seconds since 1970.
    pub(crate) async fn file(
        &self,
        client: kube::Client,
        uplink: watch::Receiver<Uplink>,
        wait: &watch::Sender<Wait>,
    ) -> Result<(Credential, Option<i64>), Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let api = Api::<CertificateSigningRequest>::all(client);
        let filed = match api
            .create(&PostParams::default(), &self.request(&key)?)
            .await
        {
            Ok(filed) => filed,
            Err(kube::Error::Api(status)) if status.code == 401 => return Err(Error::NodeRefused),
            Err(error) => return Err(Error::File(error.into())),
        };
        wait.send_replace(Wait::Approval);
        let name = filed.name_any();
        let (sink, mut seen) = watch::channel(Seen::default());
        let remind = self.remind(&name, seen.clone(), wait);
        let answered = async {
            loop {
                if let Some(answer) = answer(&seen.borrow_and_update()) {
                    return answer;
                }
                seen.changed().await.map_err(|_| Error::Deleted)?;
            }
        };
        let chain = tokio::select! {
            never = follow(api, &name, uplink, &sink) => match never {},
            never = remind => match never {},
            chain = answered => chain?,
        };
        let key = key.serialize_pem();
        let filed_at = filed.creation_timestamp().map(|time| time.0.as_second());
        Ok((Credential { chain, key }, filed_at))
    }

    async fn remind(
        &self,
        request: &str,
        mut seen: watch::Receiver<Seen<CertificateSigningRequest>>,
        wait: &watch::Sender<Wait>,
    ) -> std::convert::Infallible {
        let is_decided = |seen: &Seen<CertificateSigningRequest>| {
            let status = seen.object.as_ref().and_then(|it| it.status.as_ref());
            status.is_some_and(|status| status.conditions.iter().flatten().next().is_some())
        };
        let mut approved = async || drop(seen.wait_for(is_decided).await);
        if tokio::time::timeout(SLOW_APPROVAL, approved())
            .await
            .is_err()
        {
            tracing::warn!(
                request,
                "still waiting for a certificate; check that holdfast-ctrl runs"
            );
            approved().await;
        }
        wait.send_replace(Wait::Signature);
        sleep(SLOW_SIGNATURE).await;
        if self.signer == names::IDENTITY_SIGNER {
            let problem = format!(
                "the cluster has approved the hub's certificate and does not sign it; if it signs no client certificates, {OWN_SIGNER_REMEDY}"
            );
            tracing::warn!(request, "{problem}");
            wait.send_replace(Wait::Remedy(problem));
        }
        std::future::pending().await
    }

    fn request(&self, key: &KeyPair) -> Result<CertificateSigningRequest, rcgen::Error> {
        let mut subject = DistinguishedName::new();
        subject.push(DnType::OrganizationName, self.group);
        subject.push(DnType::CommonName, self.user.clone());
        let mut params = CertificateParams::default();
        params.distinguished_name = subject;
        params.subject_alt_names =
            Vec::from_iter(self.addresses.iter().map(|it| SanType::IpAddress(*it)));
        let usage = if self.addresses.is_empty() {
            "client auth"
        } else {
            "server auth"
        };
        Ok(CertificateSigningRequest {
            metadata: ObjectMeta {
                generate_name: Some(format!("holdfast-{}-", self.label.unwrap_or("rejoin"))),
                labels: (self.label)
                    .map(|it| [(names::CERTIFICATE_LABEL.into(), it.into())].into()),
                ..ObjectMeta::default()
            },
            spec: CertificateSigningRequestSpec {
                request: ByteString(params.serialize_request(key)?.pem()?.into_bytes()),
                signer_name: self.signer.into(),
                usages: Some(vec!["digital signature".into(), usage.into()]),
                ..CertificateSigningRequestSpec::default()
            },
            status: None,
        })
    }
}

fn answer(seen: &Seen<CertificateSigningRequest>) -> Option<Result<String, Error>> {
    let Some(request) = &seen.object else {
        return (seen.watch_state == WatchState::Current).then_some(Err(Error::Deleted));
    };
    let status = request.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refusal) = conditions.find(|c| c.type_ == "Denied" || c.type_ == "Failed") {
        return Some(Err(match refusal.reason.as_deref() {
            Some(names::REASON_USE_OWN_SIGNER) => Error::WrongSigner,
            _ => Error::Denied(refusal.message.clone().unwrap_or_default()),
        }));
    }
    let chain = status.certificate.as_ref()?;
    Some(Ok(String::from_utf8_lossy(&chain.0).into_owned()))
}
