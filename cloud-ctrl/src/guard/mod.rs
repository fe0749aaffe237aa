//! The eviction guard: a validating webhook that keeps pods on held nodes, and keeps the stock
//! controller from giving up a node that Holdfast looks after.

mod certificate;
mod keeper;
mod registration;
mod review;

use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub use self::keeper::{Keeper, remove};
pub use self::registration::WebhookUrl;
use crate::engine::Question;
use crate::{Error, listener};

pub struct Guard {
    client: Client,
    engine: mpsc::Sender<Question>,
    served: Arc<Served>,
    pub refused: Counter,
    /// When the certificate that is being served expires, in Unix seconds.
    pub expiry: Gauge,
}

#[derive(Debug, Default)]
struct Served(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

impl Guard {
    pub fn new(client: Client, engine: mpsc::Sender<Question>) -> Self {
        Self {
            client,
            engine,
            served: Arc::default(),
            refused: Counter::default(),
            expiry: Gauge::default(),
        }
    }

    pub fn has_certificate(&self) -> bool {
        self.served.0.lock().is_some()
    }

    /// Returns only if it cannot start.
    pub async fn serve(self: Arc<Self>, socket: TcpListener) -> Error {
        let provider = crate::crypto::provider();
        let tls = match rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
        {
            Ok(builder) => builder
                .with_no_client_auth()
                .with_cert_resolver(self.served.clone()),
            Err(error) => return Error::Setup(format!("TLS: {error}")),
        };
        let answer = move |request| {
            let guard = self.clone();
            async move { review::answer(&guard, request).await }
        };
        match listener::serve(socket, Some(Arc::new(tls).into()), answer).await {}
    }
}
