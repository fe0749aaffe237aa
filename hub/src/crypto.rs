//! The one source of TLS algorithms.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with only a C compiler"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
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
