//! The webhook's CA and serving certificate.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

pub const SECRET_NAME: &str = "holdfast-webhook";
const LIFETIME: Duration = Duration::days(365);
const RENEW_BEFORE: Duration = Duration::days(120);

/// A serving certificate and the CA made for it. The CA's key is thrown away after one signature.
#[derive(Clone, PartialEq, Eq)]
pub struct Generation {
    certificate: String,
    key: String,
    authority: String,
    /// The CA before this one, trusted until every replica has changed over.
    previous_authority: String,
}

impl Generation {
    pub fn issue(host: &str, previous: Option<&Self>) -> Result<Self, rcgen::Error> {
        let now = OffsetDateTime::now_utc();
        let params = |names: Vec<String>, common_name: String| {
            let mut params = CertificateParams::new(names)?;
            params
                .distinguished_name
                .push(DnType::CommonName, common_name);
            params.not_before = now - Duration::days(1);
            params.not_after = now + LIFETIME;
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(
            Vec::new(),
            format!("holdfast-webhook-ca@{}", now.unix_timestamp()),
        )?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut serving = params(vec![host.to_owned()], SECRET_NAME.to_owned())?;
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: serving.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
            authority: authority.pem(),
            previous_authority: previous
                .map(|old| old.authority.clone())
                .unwrap_or_default(),
        })
    }

    pub fn read(secret: &Secret) -> Option<Self> {
        let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
        Some(Self {
            certificate: text("tls.crt")?,
            key: text("tls.key")?,
            authority: text("ca.crt")?,
            previous_authority: text("previous-ca.crt").unwrap_or_default(),
        })
    }

    /// The Secret, to be applied only if it is still at `version`.
    pub fn manifest(&self, version: Option<&str>) -> Value {
        let bytes = |text: &str| ByteString(text.into());
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET_NAME, "resourceVersion": version, "annotations": {"holdfast.dev/format": "1"}},
            "data": {
                "tls.crt": bytes(&self.certificate),
                "tls.key": bytes(&self.key),
                "ca.crt": bytes(&self.authority),
                "previous-ca.crt": bytes(&self.previous_authority),
            },
        })
    }

    pub fn authorities(&self) -> String {
        format!("{}{}", self.authority, self.previous_authority)
    }

    pub fn certified_key(&self) -> Option<Arc<CertifiedKey>> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok()?;
        let provider = crate::crypto::provider();
        CertifiedKey::from_der(vec![certificate], key, &provider)
            .ok()
            .map(Arc::new)
    }

    /// In Unix seconds.
    pub fn expiry(&self) -> Option<i64> {
        let block = pem::parse(&self.certificate).ok()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
        Some(certificate.validity().not_after.timestamp())
    }

    /// Whether the API server would accept it for `host`, now and for long enough.
    pub fn is_good_for(&self, host: &str) -> bool {
        self.verify(host).is_some()
    }

    fn verify(&self, host: &str) -> Option<()> {
        use rustls::client::danger::ServerCertVerifier;

        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(self.authority.as_bytes()).ok()?)
            .ok()?;
        let provider = crate::crypto::provider();
        let verifier =
            rustls::client::WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider);
        let verifier = verifier.build().ok()?;
        let (key, name) = (self.certified_key()?, ServerName::try_from(host).ok()?);
        let now = OffsetDateTime::now_utc() - OffsetDateTime::UNIX_EPOCH;
        for time in [now, now + RENEW_BEFORE] {
            let time = rustls::pki_types::UnixTime::since_unix_epoch(time.unsigned_abs());
            verifier
                .verify_server_cert(key.end_entity_cert().ok()?, &[], &name, &[], time)
                .ok()?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_1_secret_is_read_whole() {
        let fixture = include_str!("../../../fixtures/format-1/cloud.json");
        let released = &serde_json::from_str::<Value>(fixture).unwrap()["webhookSecret"];
        let secret = serde_json::from_value(released.clone()).unwrap();
        let generation = Generation::read(&secret).unwrap();
        assert!(generation.certified_key().is_some());
        assert_eq!(generation.manifest(None)["data"], released["data"]);
    }
}
