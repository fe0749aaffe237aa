//! The authority by which the kubelet, its pods and the hub can know each other. It needs no cloud,
//! and never expires.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use holdfast_proto::names::{NODE_USER_PREFIX, NODES_GROUP};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tower::BoxError;

use crate::{crypto, state_file};

pub(crate) const NAME: &str = "holdfast-hub local authority";
/// The name in the certificate of `site.kubeconfig`. It opens nothing but the site API.
pub(crate) const SITE_USER: &str = "holdfast:site-access";
/// Any time at which all that it issues is valid.
const SOME_TIME: Duration = Duration::from_secs(1_000_000_000);
const STAND_IN_LIFE: Duration = Duration::from_hours(2 * 365 * 24);
const FORMAT: u32 = 1;
/// A running kubelet does not read its kubeconfig again, so losing the key would silence the node.
const COPIES: [&str; 2] = ["local-ca", "local-ca.copy"];

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LocalAuthority {
    pub(crate) certificate: String,
    key: String,
}

impl LocalAuthority {
    pub(crate) fn load_or_create(state_dir: &Path) -> Result<Self, rcgen::Error> {
        let files = COPIES.map(|name| state_dir.join(name));
        let load = |file: &Path| state_file::load::<Self>(file, FORMAT).ok().flatten();
        let authority = match files.iter().find_map(|file| load(file)) {
            Some(authority) => authority,
            None => {
                if files.iter().any(|file| file.exists()) {
                    tracing::warn!(
                        "the local authority is damaged, and is made anew; restart the kubelet"
                    );
                }
                Self::create()?
            }
        };
        for file in files
            .iter()
            .filter(|file| load(file).as_ref() != Some(&authority))
        {
            if let Err(cause) = state_file::store(file, FORMAT, &authority) {
                tracing::warn!(%cause, "the local authority is not saved; mend the disk");
            }
        }
        Ok(authority)
    }

    fn create() -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, NAME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// A serving certificate for `address` and for loopback.
    pub(crate) fn issue(&self, address: IpAddr) -> Result<CertifiedKey, BoxError> {
        let mut params = CertificateParams::new([
            "localhost".into(),
            "127.0.0.1".into(),
            "::1".into(),
            address.to_string(),
        ])?;
        params
            .distinguished_name
            .push(DnType::CommonName, "holdfast-hub");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![params.signed_by(&key, &self.issuer()?)?.into()];
        Ok(CertifiedKey::from_der(
            chain,
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            &crypto::provider(),
        )?)
    }

    /// A certificate and its key, with which a kubelet proves itself to the hub and nobody else.
    pub(crate) fn issue_login(&self, node: &str) -> Result<String, rcgen::Error> {
        self.with_new_key(&of_node(node))
    }

    /// The same, for `site.kubeconfig`.
    pub(crate) fn issue_site_login(&self) -> Result<String, rcgen::Error> {
        self.with_new_key(&of_client(SITE_USER))
    }

    fn with_new_key(&self, params: &CertificateParams) -> Result<String, rcgen::Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = params.signed_by(&key, &self.issuer()?)?;
        Ok(certificate.pem() + &key.serialize_pem())
    }

    /// A kubelet's login, for a key of its own. It seems to be in the last tenth of its life from the
    /// start, so the kubelet goes on asking for one of the cluster's.
    pub(crate) fn issue_stand_in(
        &self,
        node: &str,
        key: &impl PublicKeyData,
    ) -> Result<String, rcgen::Error> {
        let mut params = of_node(node);
        params.not_before = OffsetDateTime::UNIX_EPOCH;
        params.not_after = OffsetDateTime::now_utc() + STAND_IN_LIFE;
        Ok(params.signed_by(key, &self.issuer()?)?.pem())
    }

    /// Whether it issued `presented` to a client, whenever that was.
    pub(crate) fn has_issued(&self, presented: &CertificateDer<'_>) -> bool {
        let verify = || {
            let own = CertificateDer::from_pem_slice(self.certificate.as_bytes()).ok()?;
            let roots = [webpki::anchor_from_trusted_cert(&own).ok()?];
            let algorithms = crypto::provider().signature_verification_algorithms.all;
            let (time, usage) = (
                UnixTime::since_unix_epoch(SOME_TIME),
                webpki::KeyUsage::client_auth(),
            );
            let parsed = webpki::EndEntityCert::try_from(presented).ok()?;
            let path = parsed.verify_for_usage(algorithms, &roots, &[], time, usage, None, None);
            path.ok().map(drop)
        };
        verify().is_some()
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
        Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)
    }
}

impl std::fmt::Debug for LocalAuthority {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(NAME)
    }
}

fn of_node(node: &str) -> CertificateParams {
    let mut params = of_client(&format!("{NODE_USER_PREFIX}{node}"));
    (params.distinguished_name).push(DnType::OrganizationName, NODES_GROUP);
    params
}

fn of_client(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_client_certificates_pass_for_the_kubelets() {
        let [own, other] = [(); 2].map(|()| LocalAuthority::create().unwrap());
        let der = |pem: String| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        assert!(own.has_issued(&der(own.issue_login("a").unwrap())));
        assert!(own.has_issued(&der(own.issue_stand_in("a", &key).unwrap())));
        assert!(!own.has_issued(&der(other.issue_login("a").unwrap())));
        assert!(!own.has_issued(&der(own.certificate.clone())));
        let serving = own.issue([127, 0, 0, 1].into()).unwrap();
        assert!(!own.has_issued(&serving.cert[0]));
    }
}
