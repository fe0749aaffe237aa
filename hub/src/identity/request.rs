//! Asks the cluster for one certificate, through a CertificateSigningRequest.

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

use super::purpose::Purpose;
use crate::cloud::{Currency, Seen, follow};
use crate::uplink::Upstream;

/// A request that waits longer than this is mentioned in the log.
const SLOW_APPROVAL: Duration = Duration::from_secs(60);

impl Purpose {
    fn request(
        &self,
        node: &str,
        key: &KeyPair,
    ) -> Result<CertificateSigningRequest, rcgen::Error> {
        let (group, signer, usage) = match self {
            Self::Identity => (names::HUBS_GROUP, names::IDENTITY_SIGNER, "client auth"),
            Self::Serving(_) => (names::NODES_GROUP, names::SERVING_SIGNER, "server auth"),
        };
        let mut subject = DistinguishedName::new();
        subject.push(DnType::OrganizationName, group);
        subject.push(DnType::CommonName, self.common_name(node));
        let mut params = CertificateParams::default();
        params.distinguished_name = subject;
        params.subject_alt_names = self
            .addresses()
            .iter()
            .copied()
            .map(SanType::IpAddress)
            .collect();
        Ok(CertificateSigningRequest {
            metadata: ObjectMeta {
                generate_name: Some(format!("holdfast-{}-", self.label())),
                labels: Some([(names::CERTIFICATE_LABEL.into(), self.label().into())].into()),
                ..ObjectMeta::default()
            },
            spec: CertificateSigningRequestSpec {
                request: ByteString(params.serialize_request(key)?.pem()?.into_bytes()),
                signer_name: signer.into(),
                usages: Some(vec!["digital signature".into(), usage.into()]),
                ..CertificateSigningRequestSpec::default()
            },
            status: None,
        })
    }
}

/// A certificate chain and its key, in PEM, as they are stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credential {
    pub chain: String,
    pub key: String,
}

/// Why no certificate came. A retry may help with all of these.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot make a key: {0}")]
    Key(#[from] rcgen::Error),
    #[error(
        "the API server refuses the kubelet's certificate, which may have expired; join the node again to get a new one"
    )]
    NodeRefused,
    #[error("cannot file a CertificateSigningRequest: {0}")]
    File(Box<kube::Error>),
    #[error("the CertificateSigningRequest was refused: {0}")]
    Denied(String),
    #[error("the CertificateSigningRequest was deleted before it was signed")]
    Deleted,
}

/// Files a request and waits for its answer. Also gives the time of filing by the API server's
/// clock, in seconds since 1970.
pub(super) async fn obtain(
    purpose: &Purpose,
    node: &str,
    upstream: &Upstream,
) -> Result<(Credential, Option<i64>), Error> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let api = Api::<CertificateSigningRequest>::all(upstream.node_client());
    let request = purpose.request(node, &key)?;
    let filed = match api.create(&PostParams::default(), &request).await {
        Ok(filed) => filed,
        Err(kube::Error::Api(status)) if status.code == 401 => return Err(Error::NodeRefused),
        Err(error) => return Err(Error::File(error.into())),
    };
    let name = filed.name_any();
    let (sink, mut seen) = watch::channel(Seen::default());
    let answered = async {
        loop {
            if let Some(answer) = answer(&seen.borrow_and_update()) {
                return answer;
            }
            seen.changed().await.map_err(|_| Error::Deleted)?;
        }
    };
    let remind = async {
        tokio::time::sleep(SLOW_APPROVAL).await;
        tracing::warn!(
            request = name,
            "still waiting for a certificate; check that holdfast-ctrl runs"
        );
        std::future::pending().await
    };
    let chain = tokio::select! {
        never = follow(api, &name, upstream.state(), &sink) => match never {},
        chain = remind => chain,
        chain = answered => chain?,
    };
    let key = key.serialize_pem();
    let filed_at = filed.creation_timestamp().map(|time| time.0.as_second());
    Ok((Credential { chain, key }, filed_at))
}

fn answer(seen: &Seen<CertificateSigningRequest>) -> Option<Result<String, Error>> {
    let Some(request) = &seen.object else {
        return (seen.currency == Currency::Current).then_some(Err(Error::Deleted));
    };
    let status = request.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    if let Some(refusal) = conditions.find(|c| c.type_ == "Denied" || c.type_ == "Failed") {
        return Some(Err(Error::Denied(
            refusal.message.clone().unwrap_or_default(),
        )));
    }
    let chain = status.certificate.as_ref()?;
    Some(Ok(String::from_utf8_lossy(&chain.0).into_owned()))
}
