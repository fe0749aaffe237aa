//! Mutual TLS between hubs.
//!
//! A hub's certificate is signed for client authentication only and names no address, so the stock
//! verifiers do not fit. Expiry is not checked: a site may be cut off for longer than a certificate
//! lives, its clocks may be wrong, and it is the roster that admits a peer.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP};
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DistinguishedName, Error, OtherError, RootCertStore,
    ServerConfig, SignatureScheme,
};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::x509::AttributeTypeAndValue;

use super::{Keeper, Purpose};

/// The cluster's certificate authorities.
#[derive(Debug)]
pub struct Trust {
    roots: RootCertStore,
    provider: Arc<CryptoProvider>,
}

/// What a certificate says of its holder. Times are in seconds since 1970.
#[derive(Debug)]
pub(super) struct Leaf {
    pub common_name: String,
    groups: Vec<String>,
    pub not_before: i64,
    pub not_after: i64,
}

impl Leaf {
    fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let text = |part: &AttributeTypeAndValue<'_>| part.as_str().ok().map(str::to_owned);
        Some(Self {
            // Go, and so the API server, takes the last of several.
            common_name: parsed.subject().iter_common_name().last().and_then(text)?,
            groups: parsed
                .subject()
                .iter_organization()
                .filter_map(text)
                .collect(),
            not_before: parsed.validity().not_before.timestamp(),
            not_after: parsed.validity().not_after.timestamp(),
        })
    }

    fn hub_node(&self) -> Option<NodeName> {
        let node = self.common_name.strip_prefix(HUB_USER_PREFIX)?;
        (self.groups == [HUBS_GROUP]).then(|| node.into())
    }
}

/// The node whose hub holds `certificate`, which a handshake has verified.
pub fn hub_node(certificate: &CertificateDer<'_>) -> Option<NodeName> {
    Leaf::read(certificate)?.hub_node()
}

impl Trust {
    /// Trusts what these authorities have signed.
    pub fn new(authorities: &[CertificateDer<'static>]) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for authority in authorities {
            roots.add(authority.clone())?;
        }
        let provider = crate::crypto::provider();
        Ok(Self { roots, provider })
    }

    /// Checks that the cluster signed a certificate for `purpose`, at any time.
    pub(super) fn verify(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        purpose: &Purpose,
    ) -> Result<Leaf, Error> {
        let leaf = Leaf::read(end_entity).ok_or(CertificateError::BadEncoding)?;
        let mid_life = leaf
            .not_before
            .midpoint(leaf.not_after)
            .try_into()
            .unwrap_or(0);
        let time = UnixTime::since_unix_epoch(Duration::from_secs(mid_life));
        let usage = match purpose {
            Purpose::Identity => KeyUsage::client_auth(),
            Purpose::Serving(_) => KeyUsage::server_auth(),
        };
        let (algorithms, roots) = (
            self.provider.signature_verification_algorithms.all,
            &self.roots.roots,
        );
        let verified = EndEntityCert::try_from(end_entity).and_then(|parsed| {
            let path =
                parsed.verify_for_usage(algorithms, roots, intermediates, time, usage, None, None);
            path.map(drop)
        });
        verified.map_err(|error| CertificateError::Other(OtherError(Arc::new(error))))?;
        Ok(leaf)
    }

    /// Accepts any hub of the cluster.
    pub fn server_config(self: &Arc<Self>, identity: &Keeper) -> Result<ServerConfig, Error> {
        let verifier = HubVerifier {
            trust: self.clone(),
            expected: None,
        };
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_cert_resolver(Arc::new(identity.clone()));
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    /// Accepts the hub of `peer` alone.
    pub fn client_config(
        self: &Arc<Self>,
        identity: &Keeper,
        peer: NodeName,
    ) -> Result<ClientConfig, Error> {
        let verifier = HubVerifier {
            trust: self.clone(),
            expected: Some(peer),
        };
        let mut config = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(Arc::new(identity.clone()));
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

#[derive(Debug)]
struct HubVerifier {
    trust: Arc<Trust>,
    expected: Option<NodeName>,
}

impl HubVerifier {
    fn check(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<(), Error> {
        let leaf = self
            .trust
            .verify(end_entity, intermediates, &Purpose::Identity)?;
        let wanted = |node: NodeName| {
            self.expected
                .as_ref()
                .is_none_or(|expected| *expected == node)
        };
        if leaf.hub_node().is_some_and(wanted) {
            return Ok(());
        }
        Err(CertificateError::NotValidForName.into())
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

    crate::crypto::check_signatures_as_usual!(trust.provider.signature_verification_algorithms);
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

    crate::crypto::check_signatures_as_usual!(trust.provider.signature_verification_algorithms);
}

impl ResolvesServerCert for Keeper {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.certificate.borrow().clone()
    }
}

impl ResolvesClientCert for Keeper {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.certificate.borrow().clone()
    }

    fn has_certs(&self) -> bool {
        self.certificate.borrow().is_some()
    }
}
