//! The one source of TLS algorithms.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    Arc::new(CryptoProvider {
        // The default puts P-384 first, which costs ten times the rest of a handshake.
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    })
}

/// By the issuer's name alone, which proves nothing.
pub(crate) fn is_issued_by(
    certificate: &rustls::pki_types::CertificateDer<'_>,
    name: &str,
) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
        let mut names = parsed.issuer().iter_common_name();
        names.any(|it| it.as_str() == Ok(name))
    })
}

/// The methods that each of rustls's verifier traits asks for, with the algorithms in this field.
macro_rules! check_signatures_as_usual {
    ($($field:ident).+) => {
        $crate::crypto::check_signatures_as_usual!(verify_tls12_signature in $($field).+);
        $crate::crypto::check_signatures_as_usual!(verify_tls13_signature in $($field).+);

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            self.$($field).+.supported_schemes()
        }
    };
    ($method:ident in $($field:ident).+) => {
        fn $method(
            &self,
            message: &[u8],
            certificate: &rustls::pki_types::CertificateDer<'_>,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::$method(message, certificate, signature, &self.$($field).+)
        }
    };
}
pub(crate) use check_signatures_as_usual;

#[cfg(test)]
mod tests {
    #[test]
    fn a_handshake_offers_the_cheapest_key_exchange_first() {
        let first = super::provider().kx_groups[0].name();
        assert_eq!(first, rustls::NamedGroup::X25519);
    }
}
