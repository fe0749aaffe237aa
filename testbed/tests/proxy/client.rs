//! An HTTP client that hides nothing of what it is sent.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use holdfast_testbed::{Cluster, Credentials};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::time::timeout;

use crate::edge::WAIT_TIMEOUT;
use crate::protobuf;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone)]
pub struct Client {
    pub cluster: &'static Cluster,
    pub host: String,
    pub address: SocketAddr,
    /// `None` for plain HTTP.
    pub authority: Option<String>,
    pub certificate: Option<Credentials>,
    pub headers: HeaderMap,
}

#[derive(Debug)]
pub struct Answer {
    pub code: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Watch {
    body: Incoming,
    pending: BytesMut,
    is_protobuf: bool,
    pub is_cached: bool,
}

impl Client {
    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(header, value.parse().unwrap());
        client
    }

    pub fn accepting(&self, media_type: &str) -> Self {
        self.with("accept", media_type)
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub async fn get(&self, target: &str) -> Result<Answer> {
        self.call("GET", target, &Value::Null).await
    }

    pub async fn code(&self, target: &str) -> Result<u16> {
        Ok(self.get(target).await?.code)
    }

    pub async fn call(&self, method: &str, target: &str, body: &Value) -> Result<Answer> {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            JSON
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        self.with("content-type", content_type)
            .call_raw(method, target, body)
            .await
    }

    pub async fn call_raw(&self, method: &str, target: &str, body: Vec<u8>) -> Result<Answer> {
        let (head, body) = self.open(method, target, body).await?.into_parts();
        let body = timeout(WAIT_TIMEOUT, body.collect()).await??.to_bytes();
        Ok(Answer {
            code: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    }

    pub async fn watch(&self, target: &str) -> Result<Watch> {
        Watch::new(self.open("GET", target, Vec::new()).await?)
    }

    pub async fn open(
        &self,
        method: &str,
        target: &str,
        body: Vec<u8>,
    ) -> Result<Response<Incoming>> {
        let request = self.request(method, target, body)?;
        let exchange = async {
            if self.authority.is_some() {
                return Ok(self.connect().await?.send_request(request).await?);
            }
            let stream = self.cluster.connect(&self.host, self.address).await?;
            let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(sender.send_request(request).await?)
        };
        timeout(WAIT_TIMEOUT, exchange)
            .await
            .with_context(|| format!("no answer to {method} {target}"))?
    }

    pub fn request(
        &self,
        method: &str,
        target: &str,
        body: Vec<u8>,
    ) -> Result<Request<Full<Bytes>>> {
        let mut uri = http::Uri::builder().path_and_query(target);
        if self.authority.is_some() {
            uri = uri.scheme("https").authority(self.address.to_string());
        }
        let mut request = Request::builder()
            .method(method)
            .uri(uri.build()?)
            .body(body.into())?;
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }

    pub async fn connect(&self) -> Result<http2::SendRequest<Full<Bytes>>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(
            self.authority.as_ref().unwrap().as_bytes(),
        )?)?;
        #[expect(deprecated, reason = "ring is the workspace's only provider")]
        let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
        let mut config = match &self.certificate {
            Some(own) => builder.with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(
                    own.certificate_pem.as_bytes(),
                )?],
                PrivateKeyDer::from_pem_slice(own.key_pem.as_bytes())?,
            )?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        let stream = self.cluster.connect(&self.host, self.address).await?;
        let stream = tokio_rustls::TlsConnector::from(Arc::new(config))
            .connect(self.address.ip().into(), stream)
            .await?;
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_cached(&self) -> bool {
        self.header("x-holdfast-cache")
            .is_some_and(|age| age.starts_with("age="))
    }

    /// The body of a success. Of protobuf, only what [`protobuf`] reads.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.code < 300, "{self:?}");
        match self.header("content-type") {
            Some(PROTOBUF) => protobuf::body(&self.body),
            _ => serde_json::from_slice(&self.body).unwrap(),
        }
    }

    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.ok()["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| text(item, "name"))
            .collect()
    }

    #[track_caller]
    pub fn version(&self) -> String {
        text(&self.ok(), "resourceVersion")
    }
}

/// A string in an object's metadata; empty if it is absent.
pub fn text(object: &Value, member: &str) -> String {
    object["metadata"][member]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

impl Watch {
    pub fn new(response: Response<Incoming>) -> Result<Self> {
        ensure!(
            response.status() == 200,
            "the watch got {}",
            response.status()
        );
        Ok(Self {
            is_protobuf: response.headers()["content-type"]
                .to_str()?
                .starts_with(PROTOBUF),
            is_cached: response.headers().contains_key("x-holdfast-cache"),
            body: response.into_body(),
            pending: BytesMut::new(),
        })
    }

    /// The next event's type and object; `None` if the stream has ended, which is between frames.
    pub async fn next(&mut self) -> Result<Option<(String, Value)>> {
        loop {
            if let Some(event) = self.take_event() {
                return Ok(Some(event));
            }
            let Some(frame) = self.body.frame().await else {
                assert!(self.pending.is_empty(), "the watch ended inside a frame");
                return Ok(None);
            };
            self.pending
                .extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }

    /// The next event but for ordinary bookmarks, as its type and the object's name or code.
    pub async fn expect(&mut self) -> Result<String> {
        loop {
            let (change, object) = timeout(WAIT_TIMEOUT, self.next())
                .await??
                .context("the watch has ended")?;
            match change.as_str() {
                "BOOKMARK"
                    if object["metadata"]["annotations"]["k8s.io/initial-events-end"] == "true" =>
                {
                    return Ok("END".into());
                }
                "BOOKMARK" => {}
                "ERROR" => return Ok(format!("ERROR {}", object["code"])),
                _ => return Ok(format!("{change} {}", text(&object, "name"))),
            }
        }
    }

    fn take_event(&mut self) -> Option<(String, Value)> {
        if self.is_protobuf {
            let length = u32::from_be_bytes(*self.pending.first_chunk()?) as usize;
            let event = protobuf::event(self.pending.get(4..4 + length)?);
            self.pending.advance(4 + length);
            return Some(event);
        }
        let line = self
            .pending
            .split_to(self.pending.iter().position(|byte| *byte == b'\n')? + 1);
        let mut event: Value = serde_json::from_slice(&line).unwrap();
        assert!(event["object"]["kind"].is_string(), "{event}");
        Some((
            event["type"].as_str().unwrap().to_owned(),
            event["object"].take(),
        ))
    }
}
