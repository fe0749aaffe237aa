//! Reads the kubelet's client certificate.

use std::path::Path;
use std::sync::Arc;

use holdfast_proto::names::NODE_USER_PREFIX;
use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::held::{Held, OnDisk, Proof};
use crate::config::Error;
use crate::config::kubeconfig::Pem;
use crate::{crypto, local_authority, small_file};

pub(super) fn read(
    certificate: &Pem,
    key: &Pem,
    expected_name: Option<&str>,
) -> Result<(String, Held), Error> {
    let wrong = |problem: String| Error::new(&certificate.path, problem);
    let chain = certificate.certificates("client-certificate")?;
    let leaf = chain
        .first()
        .and_then(|it| Some((it.clone(), subject_and_expiry(it)?)));
    let (leaf, (user, expires)) = leaf.ok_or_else(|| {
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
    let certified = certify(chain, &key.text).map_err(|problem| {
        let problem = format!("{problem}; use the key that the certificate was issued for");
        Error::new(&key.path, problem)
    })?;
    let real = match is_stand_in(&leaf) {
        true => last_real(&certificate.path, &user),
        false => Some((certified, expires)),
    };
    let held = Held {
        expires: real.as_ref().map_or(Timestamp::UNIX_EPOCH, |(_, end)| *end),
        proof: real.map(|(key, _)| Proof::Key(Arc::new(key))),
        on_disk: Some(OnDisk {
            certificate: leaf,
            expires,
        }),
        ..Held::default()
    };
    Ok((node_name.to_owned(), held))
}

pub(super) fn certify(
    chain: Vec<CertificateDer<'static>>,
    key: &[u8],
) -> Result<CertifiedKey, String> {
    let key = PrivateKeyDer::from_pem_slice(key);
    let key = key.map_err(|_| "the client-key is not a PEM private key")?;
    CertifiedKey::from_der(chain, key, &crypto::provider())
        .map_err(|cause| format!("the client-key does not fit the client certificate ({cause})"))
}

pub(super) fn is_stand_in(certificate: &CertificateDer<'_>) -> bool {
    crypto::is_issued_by(certificate, local_authority::NAME)
}

/// The kubelet keeps its earlier certificates beside the current one. If the clock was wrong, the
/// last that the cluster signed is still good.
fn last_real(current: &Path, user: &str) -> Option<(CertifiedKey, Timestamp)> {
    let read = |file: std::fs::DirEntry| {
        let name = file.file_name();
        name.to_str()
            .filter(|name| name.starts_with("kubelet-client-"))?;
        let text = small_file::read(&file.path()).ok()?;
        let chain = Vec::from_iter(CertificateDer::pem_slice_iter(&text).flatten());
        let leaf = chain.first().filter(|leaf| !is_stand_in(leaf))?;
        let (_, expires) = subject_and_expiry(leaf).filter(|(subject, _)| subject == user)?;
        Some((certify(chain, &text).ok()?, expires))
    };
    let files = std::fs::read_dir(current.parent()?).ok()?.flatten();
    files.filter_map(read).max_by_key(|(_, expires)| *expires)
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
