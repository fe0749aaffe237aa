//! The cluster's certificate authority, and kubeconfigs.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SubjectPublicKeyInfo,
};
use serde_json::{Value, json};
use time::OffsetDateTime;
use x509_parser::prelude::GeneralName;

use crate::folder;

pub(crate) const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Lets a host whose clock is behind accept the certificates.
const BACKDATING: Duration = Duration::from_secs(30 * 24 * 3600);

/// A certificate that the cluster's CA signed, and its key.
#[derive(Clone)]
pub struct Credentials {
    /// The certificate.
    pub certificate_pem: String,
    /// The key, in PKCS #8.
    pub key_pem: String,
}

impl Credentials {
    /// Saves both in one file, as the kubelet does.
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        folder::write(path, format!("{}{}", self.certificate_pem, self.key_pem))
    }
}

pub(crate) struct Authority {
    folder: PathBuf,
    certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub(crate) fn create(folder: &Path, name: &str) -> Result<Self> {
        let key = new_key()?;
        let mut params = parameters(Vec::new(), name, 10 * YEAR)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        folder::write(&folder.join("ca.crt"), params.self_signed(&key)?.pem())?;
        folder::write(&folder.join("ca.key"), key.serialize_pem())?;
        Self::load(folder)
    }

    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let read = |name| {
            let path = folder.join(name);
            holdfast_files::read(&path, 1)
                .map(|pem| holdfast_files::decode(&pem).into_owned())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let certificate_pem = read("ca.crt")?;
        let key = KeyPair::from_pem(&read("ca.key")?)?;
        let issuer = Issuer::from_ca_cert_pem(&certificate_pem, key)?;
        Ok(Self {
            folder: folder.to_owned(),
            certificate_pem,
            issuer,
        })
    }

    pub(crate) fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    /// What `kubeadm join` pins.
    pub(crate) fn public_key_hash(&self) -> String {
        let key = self.issuer.key().subject_public_key_info();
        hex::encode(ring::digest::digest(&ring::digest::SHA256, &key))
    }

    /// The same certificate, as if it had been issued earlier. `None` if another authority signed it.
    pub(crate) fn backdate(&self, der: &[u8], by: Duration) -> Result<Option<String>> {
        let own = pem::parse(&self.certificate_pem)?;
        let (_, own) = x509_parser::parse_x509_certificate(own.contents())?;
        let (_, old) = x509_parser::parse_x509_certificate(der)?;
        if old.issuer() != own.subject() {
            return Ok(None);
        }
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        for part in old.subject().iter_attributes() {
            let kind = Vec::from_iter(part.attr_type().iter().into_iter().flatten());
            (params.distinguished_name).push(DnType::from_oid(&kind), part.as_str()?);
        }
        let names = old.subject_alternative_name()?;
        for name in names.iter().flat_map(|names| &names.value.general_names) {
            if let GeneralName::IPAddress(bytes) = name {
                let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                let address = v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))?;
                params.subject_alt_names.push(SanType::IpAddress(address));
            }
        }
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![match old.extended_key_usage()? {
            Some(usage) if usage.value.server_auth => ExtendedKeyUsagePurpose::ServerAuth,
            _ => ExtendedKeyUsagePurpose::ClientAuth,
        }];
        params.not_before = old.validity().not_before.to_datetime() - by;
        params.not_after = old.validity().not_after.to_datetime() - by;
        let key = SubjectPublicKeyInfo::from_der(old.public_key().raw)?;
        Ok(Some(params.signed_by(&key, &self.issuer)?.pem()))
    }

    pub(crate) fn certificate_file(&self) -> PathBuf {
        self.folder.join("ca.crt")
    }

    pub(crate) fn key_file(&self) -> PathBuf {
        self.folder.join("ca.key")
    }

    pub(crate) fn client(
        &self,
        user: &str,
        groups: &[&str],
        validity: Duration,
    ) -> Result<Credentials> {
        let mut params = parameters(Vec::new(), user, validity)?;
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ClientAuth);
        // rcgen keeps one value for each type of attribute. It sees a type spelled as its object
        // identifier as another, which makes room for a second group.
        let organization = [
            DnType::OrganizationName,
            DnType::CustomDnType(vec![2, 5, 4, 10]),
        ];
        anyhow::ensure!(
            groups.len() <= organization.len(),
            "a certificate can name two groups at most"
        );
        for (attribute, group) in organization.into_iter().zip(groups) {
            params.distinguished_name.push(attribute, *group);
        }
        self.sign(&params)
    }

    pub(crate) fn server(&self, names: &[&str], addresses: &[IpAddr]) -> Result<Credentials> {
        let alternatives = names.iter().map(ToString::to_string);
        let alternatives = alternatives.chain(addresses.iter().map(ToString::to_string));
        let mut params = parameters(alternatives.collect(), "server", YEAR)?;
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ServerAuth);
        self.sign(&params)
    }

    fn sign(&self, params: &CertificateParams) -> Result<Credentials> {
        let key = new_key()?;
        let certificate_pem = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials {
            certificate_pem,
            key_pem: key.serialize_pem(),
        })
    }

    /// A kubeconfig for a `server` that this authority vouches for.
    pub(crate) fn kubeconfig(&self, server: impl std::fmt::Display, user: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "clusters": [{"name": "testbed", "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority": self.certificate_file(),
            }}],
            "users": [{"name": "testbed", "user": user}],
        })
    }
}

/// A kubeconfig's user for a file that [`Credentials::save`] wrote.
pub(crate) fn user_in_file(path: &Path) -> Value {
    json!({"client-certificate": path, "client-key": path})
}

/// P-256, since the API server verifies a client's chain on every request, and P-384 is slow.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn parameters(
    alternatives: Vec<String>,
    name: &str,
    validity: Duration,
) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(alternatives)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    let now = OffsetDateTime::now_utc();
    params.not_before = now - BACKDATING;
    params.not_after = now
        .checked_add(validity.try_into()?)
        .context("the validity is too long")?;
    Ok(params)
}
