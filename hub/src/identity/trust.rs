//! Checks that the cluster signed a certificate.
//!
//! Expiry is not checked: a site may be cut off for longer than a certificate lives, its clocks may
//! be wrong, and it is the roster that admits a peer.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use holdfast_proto::evictions::{EvictionNotice, Statement};
use holdfast_proto::names::{HUB_USER_PREFIX, HUBS_GROUP, NOTARY_USER, OWN_AUTHORITY};
use parking_lot::RwLock;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, Error, OtherError, RootCertStore};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::x509::AttributeTypeAndValue;

use super::purpose::Purpose;

/// The cluster's certificate authorities.
#[derive(Debug)]
pub struct Trust {
    roots: RwLock<RootCertStore>,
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
    pub fn read(certificate: &CertificateDer<'_>) -> Option<Self> {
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
        let (roots, provider) = (RwLock::new(roots), crate::crypto::provider());
        Ok(Self { roots, provider })
    }

    /// Takes the chain that the API server gave this hub. If Holdfast's own signer made it, the
    /// chain ends with that authority, which has signed for its peers too.
    pub(super) fn learn_from(&self, own: &[CertificateDer<'static>]) -> Result<(), Error> {
        if let [_, authority] = own
            && crate::crypto::is_issued_by(authority, OWN_AUTHORITY)
        {
            let mut roots = self.roots.write();
            roots.add(authority.clone())?;
            roots.roots.dedup();
        }
        Ok(())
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
            &self.roots.read().roots,
        );
        let verified = EndEntityCert::try_from(end_entity).and_then(|parsed| {
            let path =
                parsed.verify_for_usage(algorithms, roots, intermediates, time, usage, None, None);
            path.map(drop)
        });
        verified.map_err(|error| CertificateError::Other(OtherError(Arc::new(error))))?;
        Ok(leaf)
    }

    /// What a notice says, if the controller has signed it.
    pub(crate) fn verify_notice(&self, notice: &EvictionNotice) -> Option<Statement> {
        let chain = CertificateDer::pem_slice_iter(notice.certificate.as_bytes());
        let chain = chain.collect::<Result<Vec<_>, _>>().ok()?;
        let (signer, intermediates) = chain.split_first()?;
        let leaf = self
            .verify(signer, intermediates, &Purpose::Identity)
            .ok()?;
        let (message, signature) = (notice.statement.as_bytes(), &notice.signature.0);
        let signer = EndEntityCert::try_from(signer).ok()?;
        (signer.verify_signature(webpki::ring::ECDSA_P256_SHA256, message, signature)).ok()?;
        Statement::read(&notice.statement).filter(|_| leaf.common_name == NOTARY_USER)
    }

    /// The node whose hub the cluster signed a certificate for.
    pub fn verify_hub(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<NodeName, Error> {
        let leaf = self.verify(end_entity, intermediates, &Purpose::Identity)?;
        Ok(leaf.hub_node().ok_or(CertificateError::NotValidForName)?)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
    };

    use super::*;

    const STATEMENT: &str = r#"{"version":1,"at":"2026-01-02T03:04:05Z","pods":{"a":["1"]}}"#;

    struct Signer(CertifiedIssuer<'static, KeyPair>, String);

    fn signer(name: &str, is_ca: IsCa, by: Option<&Signer>) -> Signer {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = is_ca;
        let issued = match by {
            Some(by) => CertifiedIssuer::signed_by(params, key, &by.0),
            None => CertifiedIssuer::self_signed(params, key),
        };
        let issued = issued.unwrap();
        let chain = issued.pem() + by.map_or("", |by| &by.1);
        Signer(issued, chain)
    }

    fn notice(signer: &Signer) -> EvictionNotice {
        EvictionNotice {
            statement: STATEMENT.into(),
            signature: ByteString(signer.0.key().sign(STATEMENT.as_bytes()).unwrap()),
            certificate: signer.1.clone(),
        }
    }

    #[test]
    fn nothing_that_a_peer_holds_makes_a_notice() {
        let authority = |name| signer(name, IsCa::Ca(BasicConstraints::Unconstrained), None);
        let (cluster, other) = (authority("cluster"), authority("cluster"));
        let trust = Trust::new(&[cluster.0.der().clone()]).unwrap();
        let leaf = |name, by| signer(name, IsCa::NoCa, Some(by));
        let (genuine, peer) = (
            notice(&leaf(NOTARY_USER, &cluster)),
            leaf("holdfast:hub:b", &cluster),
        );
        assert!(trust.verify_notice(&genuine).is_some());
        let forged = [
            ("a peer's own", notice(&peer)),
            (
                "under a peer's certificate",
                notice(&leaf(NOTARY_USER, &peer)),
            ),
            ("under another CA", notice(&leaf(NOTARY_USER, &other))),
            (
                "altered",
                EvictionNotice {
                    statement: STATEMENT.replace("\"1\"", "\"2\""),
                    ..genuine.clone()
                },
            ),
            (
                "with a borrowed certificate",
                EvictionNotice {
                    certificate: genuine.certificate,
                    ..notice(&peer)
                },
            ),
            ("empty", EvictionNotice::default()),
        ];
        for (case, notice) in forged {
            assert_eq!(trust.verify_notice(&notice), None, "{case}");
        }
    }
}
