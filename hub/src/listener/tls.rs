//! TLS for the kubelet's listener and the pods'.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, NoClientAuth, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, DistinguishedName, Error, ServerConfig};
use tokio::sync::watch;

use super::arrival::Peer;
use crate::crypto;
use crate::local_authority::LocalAuthority;
use crate::node_credential::{NodeCredential, subject_and_expiry};

type Signed = watch::Receiver<Option<Arc<CertifiedKey>>>;

/// How a listener learns who is connecting.
#[derive(Clone)]
pub(crate) enum Acceptor {
    /// The verifier lets no certificate in but the node's and that of `site.kubeconfig`.
    Tls(tokio_rustls::TlsAcceptor),
    Plain(Peer),
}

pub(crate) fn for_kubelet(
    serving: CertifiedKey,
    credential: Arc<NodeCredential>,
    authority: Arc<LocalAuthority>,
) -> Result<Acceptor, Error> {
    let verifier = OnlyThisNode {
        credential,
        authority,
        algorithms: crypto::provider().signature_verification_algorithms,
        has_warned: AtomicBool::new(false),
    };
    acceptor(
        Arc::new(verifier),
        Arc::new(SingleCertAndKey::from(serving)),
    )
}

/// `local` serves while the cluster has signed no certificate, or that one has expired.
pub(crate) fn for_pods(signed: Signed, local: CertifiedKey) -> Result<Acceptor, Error> {
    let local = Arc::new(local);
    acceptor(Arc::new(NoClientAuth), Arc::new(Latest { signed, local }))
}

fn acceptor(
    verifier: Arc<dyn ClientCertVerifier>,
    serving: Arc<dyn ResolvesServerCert>,
) -> Result<Acceptor, Error> {
    let mut config = ServerConfig::builder_with_provider(crypto::provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(serving);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    // A resumed session would outlive the certificate that began it.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(Acceptor::Tls(Arc::new(config).into()))
}

#[derive(Debug)]
struct Latest {
    signed: Signed,
    local: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Latest {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_valid = |key: &Arc<CertifiedKey>| {
            let end = key.cert.first().and_then(subject_and_expiry);
            end.is_some_and(|(_, end)| jiff::Timestamp::now() < end)
        };
        let signed = self.signed.borrow().clone();
        signed.filter(is_valid).or_else(|| Some(self.local.clone()))
    }
}

/// A client may show no certificate. If it shows one, that is of this node, and it has the key.
#[derive(Debug)]
struct OnlyThisNode {
    credential: Arc<NodeCredential>,
    authority: Arc<LocalAuthority>,
    algorithms: WebPkiSupportedAlgorithms,
    has_warned: AtomicBool,
}

impl ClientCertVerifier for OnlyThisNode {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.authority.has_issued(presented) || self.credential.is_own(presented) {
            return Ok(ClientCertVerified::assertion());
        }
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "refused a client certificate that is not the node's; if it was the kubelet's, let the hub's kubeconfig refer to the file that the kubelet rotates"
            );
        }
        Err(CertificateError::ApplicationVerificationFailure.into())
    }

    crypto::check_signatures_as_usual!(algorithms);
}
