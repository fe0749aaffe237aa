//! A credential as the hub holds it.

use std::sync::Arc;

use http::HeaderValue;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};

#[derive(Debug, Default)]
pub(super) struct Held {
    pub proof: Option<Proof>,
    pub expires: Timestamp,
    /// When to run the plugin again.
    pub stale: Timestamp,
    /// The certificate in the kubelet's file, if it has one.
    pub on_disk: Option<OnDisk>,
    /// A kubelet goes on with its old certificate until it has read the new one.
    pub previous: Option<CertificateDer<'static>>,
}

#[derive(Clone, Debug)]
pub(super) enum Proof {
    Key(Arc<CertifiedKey>),
    Token(HeaderValue),
}

#[derive(Debug)]
pub(super) struct OnDisk {
    pub certificate: CertificateDer<'static>,
    pub expires: Timestamp,
}

pub(crate) fn bearer(token: &SecretString) -> Result<HeaderValue, &'static str> {
    let header = HeaderValue::try_from(format!("Bearer {}", token.expose_secret().trim()));
    let mut header =
        header.map_err(|_| "the token has characters that no token has; copy it again")?;
    header.set_sensitive(true);
    Ok(header)
}
