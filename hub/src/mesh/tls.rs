//! Mutual TLS between hubs.
//!
//! A hub's certificate is signed for client authentication only and names no address, so the stock
//! verifiers do not fit.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DistinguishedName, Error, ServerConfig, SignatureScheme,
};

use crate::identity::{Certificate, Trust};

/// Outlasts the call that opens the connection, so that a busy peer's handshake serves the next.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);

/// Who this hub is, and whom it believes.
#[derive(Clone)]
pub struct Tls {
    trust: Arc<Trust>,
    presented: Arc<Presented>,
    provider: Arc<CryptoProvider>,
}

#[derive(Debug)]
struct Presented(Certificate);

#[derive(Debug)]
struct HubVerifier {
    trust: Arc<Trust>,
    provider: Arc<CryptoProvider>,
    expected: Option<NodeName>,
}

impl Tls {
    pub fn new(trust: Arc<Trust>, identity: Certificate) -> Self {
        Self {
            trust,
            presented: Arc::new(Presented(identity)),
            provider: crate::crypto::provider(),
        }
    }

    /// Accepts any hub of the cluster.
    pub(super) fn server_config(&self) -> Result<ServerConfig, Error> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(self.verifier(None))
            .with_cert_resolver(self.presented.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), super::passage::PROTOCOL.to_vec()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    /// Accepts the hub of `peer` alone.
    pub(super) fn client_config(&self, peer: NodeName) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier(Some(peer)))
            .with_client_cert_resolver(self.presented.clone());
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn verifier(&self, expected: Option<NodeName>) -> Arc<HubVerifier> {
        Arc::new(HubVerifier {
            trust: self.trust.clone(),
            provider: self.provider.clone(),
            expected,
        })
    }
}

impl HubVerifier {
    fn check(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<(), Error> {
        let node = self.trust.verify_hub(end_entity, intermediates)?;
        match &self.expected {
            Some(expected) if *expected != node => Err(CertificateError::NotValidForName.into()),
            _ => Ok(()),
        }
    }
}

impl ServerCertVerifier for HubVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(end_entity, intermediates)?;
        Ok(ServerCertVerified::assertion())
    }

    crate::crypto::check_signatures_as_usual!(provider.signature_verification_algorithms);
}

impl ClientCertVerifier for HubVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(end_entity, intermediates)?;
        Ok(ClientCertVerified::assertion())
    }

    crate::crypto::check_signatures_as_usual!(provider.signature_verification_algorithms);
}

impl ResolvesServerCert for Presented {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}

impl ResolvesClientCert for Presented {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }

    fn has_certs(&self) -> bool {
        self.0.borrow().is_some()
    }
}
