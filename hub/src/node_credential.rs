//! The kubelet's client certificate, followed through its rotations.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdfast_proto::names::NODE_USER_PREFIX;
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::config::Error;
use crate::config::kubeconfig::Kubeconfig;

/// What the operator does about a certificate that the kubelet could not rotate in time.
pub(crate) const EXPIRY_REMEDY: &str = "the node's client certificate has expired; the hub answers the kubelet from its cache until you issue a new one (kubeadm: `kubeadm kubeconfig user`, or join the node again) and put it where the kubeconfig says";

/// The node's certificate and key, as they are on disk.
#[derive(Debug)]
pub struct NodeCredential {
    kubeconfig: PathBuf,
    node_name: String,
    held: RwLock<Held>,
}

#[derive(Debug)]
struct Held {
    key: Arc<CertifiedKey>,
    expires: Timestamp,
    /// A kubelet goes on with its old certificate until it has read the new one.
    previous: Option<CertificateDer<'static>>,
}

impl NodeCredential {
    /// Checks the credential in `kubeconfig`, which was read from `path`.
    pub fn new(
        path: &Path,
        kubeconfig: &Kubeconfig,
        expected_name: Option<&str>,
    ) -> Result<Self, Error> {
        let (node_name, held) = read(kubeconfig, expected_name)?;
        Ok(Self {
            kubeconfig: path.to_owned(),
            node_name,
            held: RwLock::new(held),
        })
    }

    /// The name that the certificate gives the node.
    pub fn node_name(&self) -> &str {
        &self.node_name
    }

    pub(crate) fn key(&self) -> Arc<CertifiedKey> {
        self.held.read().key.clone()
    }

    pub(crate) fn expires(&self) -> Timestamp {
        self.held.read().expires
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires() < Timestamp::now()
    }

    /// Whether `presented` is this node's certificate. Its dates do not matter: a node must come
    /// back after an outage of any length, and with any clock.
    pub(crate) fn is_own(&self, presented: &CertificateDer<'_>) -> bool {
        let matches = || {
            let held = self.held.read();
            held.key
                .cert
                .first()
                .into_iter()
                .chain(&held.previous)
                .any(|own| own == presented)
        };
        matches() || (self.reload().is_ok() && matches())
    }

    /// Reads the files again. After an error the credential is as it was.
    pub(crate) fn reload(&self) -> Result<Kubeconfig, Error> {
        let kubeconfig = Kubeconfig::load(&self.kubeconfig)?;
        let (_, mut fresh) = read(&kubeconfig, Some(&self.node_name))?;
        let mut held = self.held.write();
        if fresh.key.cert != held.key.cert {
            tracing::info!(expires = %fresh.expires, "the node has a new client certificate");
            fresh.previous = held.key.cert.first().cloned();
            *held = fresh;
        }
        Ok(kubeconfig)
    }
}

fn read(kubeconfig: &Kubeconfig, expected_name: Option<&str>) -> Result<(String, Held), Error> {
    let wrong = |problem: String| Error::new(&kubeconfig.certificate.path, problem);
    let chain = kubeconfig.certificate.certificates("client-certificate")?;
    let (user, expires) = chain.first().and_then(subject_and_expiry).ok_or_else(|| {
        wrong("the client certificate does not parse; restore the original".into())
    })?;
    let node_name = user.strip_prefix(NODE_USER_PREFIX).ok_or_else(|| {
        wrong(format!("the client certificate is for {user:?}, which is not a node; name the kubelet's kubeconfig"))
    })?;
    if let Some(expected) = expected_name.filter(|expected| *expected != node_name) {
        return Err(wrong(format!(
            "the client certificate is for node {node_name:?}, not {expected:?}; correct nodeName or use that node's kubeconfig"
        )));
    }
    let bad_key = |problem: &str| {
        Error::new(
            &kubeconfig.key.path,
            format!("{problem}; use the key that the certificate was issued for"),
        )
    };
    let key = PrivateKeyDer::from_pem_slice(&kubeconfig.key.text)
        .map_err(|_| bad_key("the client-key is not a PEM private key"))?;
    let key = CertifiedKey::from_der(chain, key, &crate::crypto::provider()).map_err(|cause| {
        bad_key(&format!(
            "the client-key does not fit the client certificate ({cause})"
        ))
    })?;
    let held = Held {
        key: Arc::new(key),
        expires,
        previous: None,
    };
    Ok((node_name.to_owned(), held))
}

pub(crate) fn subject_and_expiry(der: &CertificateDer<'_>) -> Option<(String, Timestamp)> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let name = certificate
        .subject()
        .iter_common_name()
        .next()?
        .as_str()
        .ok()?;
    let expires = Timestamp::from_second(certificate.validity().not_after.timestamp());
    Some((name.to_owned(), expires.unwrap_or(Timestamp::MAX)))
}
