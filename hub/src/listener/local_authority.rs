//! The authority that the kubelet trusts its hub by. It needs no cloud, and never expires.

use std::net::IpAddr;
use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use tower::BoxError;

use crate::{crypto, state_file};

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
        params
            .distinguished_name
            .push(DnType::CommonName, "holdfast-hub local authority");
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
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let chain = vec![params.signed_by(&key, &issuer)?.into()];
        Ok(CertifiedKey::from_der(
            chain,
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            &crypto::provider(),
        )?)
    }
}
