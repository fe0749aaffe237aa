//! The one client that every peer is measured with. It asks as client-go does.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, HOST, USER_AGENT};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::SETTLE_TIMEOUT;
use crate::Cluster;

pub(super) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(super) const JSON: &str = "application/json";

/// Somewhere that answers API requests.
#[derive(Clone)]
pub(super) struct Endpoint {
    cluster: Cluster,
    host: String,
    address: SocketAddr,
    /// With TLS it speaks HTTP/2, and without it HTTP/1.1.
    tls: Option<Arc<ClientConfig>>,
}

pub(super) struct Connection {
    endpoint: Endpoint,
    sender: Sender,
}

enum Sender {
    Http1(http1::SendRequest<Empty<Bytes>>),
    Http2(http2::SendRequest<Empty<Bytes>>),
}

/// What the benchmarks need to know of a list.
pub(super) struct Listed {
    pub(super) version: String,
    pub(super) items: usize,
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 2)]
    list: List,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = 1)]
    metadata: ListMeta,
    #[prost(message, repeated, tag = 2)]
    items: Vec<()>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = 2)]
    resource_version: String,
}

impl Endpoint {
    pub(super) fn plain(cluster: &Cluster, host: &str, address: SocketAddr) -> Self {
        Self {
            cluster: cluster.clone(),
            host: host.to_owned(),
            address,
            tls: None,
        }
    }

    pub(super) fn with_tls(self, authority_pem: &[u8], own_pem: &[u8]) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority_pem)?)?;
        #[expect(deprecated, reason = "ring is the workspace's only provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let certificate = CertificateDer::from_pem_slice(own_pem)?;
        let key = PrivateKeyDer::from_pem_slice(own_pem)?;
        let mut tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate], key)?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            tls: Some(Arc::new(tls)),
            ..self
        })
    }

    pub(super) async fn connect(&self) -> Result<Connection> {
        let stream = self.cluster.connect(&self.host, self.address).await?;
        let sender = match &self.tls {
            None => {
                let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                Sender::Http1(sender)
            }
            Some(tls) => {
                let connector = tokio_rustls::TlsConnector::from(tls.clone());
                let stream = connector.connect(self.address.ip().into(), stream).await?;
                let (sender, connection) =
                    http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                Sender::Http2(sender)
            }
        };
        let endpoint = self.clone();
        Ok(Connection { endpoint, sender })
    }
}

impl Connection {
    pub(super) async fn redial(&self) -> Result<Self> {
        self.endpoint.connect().await
    }

    /// A way to send a request while this one is busy.
    pub(super) async fn another(&self) -> Result<Self> {
        match &self.sender {
            Sender::Http1(_) => self.redial().await,
            Sender::Http2(sender) => Ok(Self {
                endpoint: self.endpoint.clone(),
                sender: Sender::Http2(sender.clone()),
            }),
        }
    }

    /// Sends a GET, and fails unless it succeeds.
    pub(super) async fn open(&mut self, target: &str, accept: &str) -> Result<Response<Incoming>> {
        let address = self.endpoint.address;
        let request = Request::builder()
            .header(ACCEPT, accept)
            .header(ACCEPT_ENCODING, "gzip")
            .header(USER_AGENT, "holdfast-bench");
        let answer = async {
            anyhow::Ok(match &mut self.sender {
                Sender::Http1(sender) => {
                    let request = request.uri(target).header(HOST, address.to_string());
                    sender.ready().await?;
                    sender.send_request(request.body(Empty::new())?).await?
                }
                Sender::Http2(sender) => {
                    let request = request.uri(format!("https://{address}{target}"));
                    sender.send_request(request.body(Empty::new())?).await?
                }
            })
        };
        let answer = tokio::time::timeout(SETTLE_TIMEOUT, answer).await;
        let response = (answer.unwrap_or_else(|elapsed| Err(elapsed.into())))
            .with_context(|| format!("{address} does not answer {target}"))?;
        let status = response.status();
        ensure!(status == 200, "{address} answers {target} with {status}");
        Ok(response)
    }

    /// A whole answer, without its gzip.
    pub(super) async fn get(&mut self, target: &str, accept: &str) -> Result<Response<Bytes>> {
        let (head, body) = self.open(target, accept).await?.into_parts();
        let mut body = body.collect().await?.to_bytes();
        if head.headers.contains_key(CONTENT_ENCODING) {
            let mut plain = Vec::new();
            flate2::bufread::GzDecoder::new(&*body).read_to_end(&mut plain)?;
            body = plain.into();
        }
        Ok(Response::from_parts(head, body))
    }
}

impl Listed {
    pub(super) fn read(protobuf: &[u8]) -> Result<Self> {
        let envelope = protobuf.strip_prefix(b"k8s\0");
        let Envelope { list } = Envelope::decode(envelope.context("a list is not protobuf")?)?;
        Ok(Self {
            version: list.metadata.resource_version,
            items: list.items.len(),
        })
    }
}
