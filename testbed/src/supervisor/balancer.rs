//! A load balancer with no backend: it has the API server's addresses and certificate, and answers
//! each request with the status that was chosen for its sender. Uplinks are plugged into it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{ip, wiring};
use crate::addresses::API_PORT;
use crate::folder::Folder;

pub(super) struct Balancer {
    statuses: Arc<Mutex<HashMap<IpAddr, StatusCode>>>,
}

impl Balancer {
    /// It runs for as long as the supervisor, in the supervisor's own network.
    pub(super) fn start(folder: &Folder) -> Result<Self> {
        let tls = acceptor(&std::fs::read(folder.pki().join("api-server.pem"))?)?;
        ip::run(&wiring::add_balancer())?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::UNSPECIFIED, API_PORT)))?;
        let balancer = Self {
            statuses: Arc::default(),
        };
        let statuses = balancer.statuses.clone();
        let serve = async move {
            while let Ok((stream, from)) = listener.accept().await {
                let statuses = statuses.clone();
                let status = move || statuses.lock().get(&from.ip()).copied();
                tokio::spawn(answer(tls.clone(), stream, status));
            }
        };
        std::thread::spawn(move || runtime.block_on(serve));
        Ok(balancer)
    }

    pub(super) fn set_status(&self, sender: Ipv4Addr, status: StatusCode) {
        self.statuses.lock().insert(sender.into(), status);
    }
}

fn acceptor(pem: &[u8]) -> Result<TlsAcceptor> {
    #[expect(deprecated, reason = "ring is the workspace's only provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let (certificate, key) = (
        CertificateDer::from_pem_slice(pem)?,
        PrivateKeyDer::from_pem_slice(pem)?,
    );
    let mut tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(tls).into())
}

async fn answer(tls: TlsAcceptor, stream: TcpStream, status: impl Fn() -> Option<StatusCode>) {
    let Ok(stream) = tls.accept(stream).await else {
        return;
    };
    let service = service_fn(move |_| {
        let status = status().unwrap_or(StatusCode::BAD_GATEWAY);
        let mut response = Response::new(Full::<Bytes>::from(status.to_string()));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let server = auto::Builder::new(TokioExecutor::new());
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}
