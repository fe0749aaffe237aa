//! Reaching the ports of a host from outside the testbed.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::{Cluster, blocking, call_init};
use crate::addresses::loopback;
use crate::folder::Folder;
use crate::host::Request;

/// A thread that carries forwarded connections, so that they outlive the runtime that asked.
pub(super) struct Forwarder {
    runtime: Handle,
    _running: oneshot::Sender<()>,
}

impl Forwarder {
    pub(super) fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (running, ended) = oneshot::channel();
        let forwarder = Self {
            runtime: runtime.handle().clone(),
            _running: running,
        };
        std::thread::spawn(move || runtime.block_on(ended));
        Ok(forwarder)
    }
}

impl Cluster {
    /// Connects to `address` as a process on `host` would.
    pub async fn connect(&self, host: &str, address: SocketAddr) -> Result<TcpStream> {
        connect(&self.0.folder, host, address).await
    }

    /// Listens on `address` as a process on `host` would.
    pub async fn listen(&self, host: &str, address: SocketAddr) -> Result<TcpListener> {
        let socket = socket(&self.0.folder, host, address).await?;
        socket.set_reuseaddr(true)?;
        socket
            .bind(address)
            .with_context(|| format!("cannot listen on {address} of {host}"))?;
        Ok(socket.listen(128)?)
    }

    /// Opens a port on this process's loopback that leads to `address`, as seen from `host`.
    pub async fn forward(&self, host: &str, address: SocketAddr) -> Result<SocketAddr> {
        let (folder, host) = (self.0.folder.clone(), host.to_owned());
        let opened = self.0.forwarder.runtime.spawn(async move {
            let listener = TcpListener::bind(loopback(0)).await?;
            let local = listener.local_addr()?;
            tokio::spawn(async move {
                while let Ok((near, _)) = listener.accept().await {
                    tokio::spawn(pass(near, folder.clone(), host.clone(), address));
                }
            });
            Ok(local)
        });
        opened.await?
    }

    /// What a node's hub reports at `/status`.
    pub async fn hub_status(&self, node: &str) -> Result<Value> {
        let request = http::Request::get("/status").body(Full::default())?;
        self.fetch_json(node, loopback(holdfast_proto::names::ADMIN_PORT), request)
            .await
    }

    pub(super) async fn fetch_json(
        &self,
        host: &str,
        address: SocketAddr,
        mut request: http::Request<Full<Bytes>>,
    ) -> Result<Value> {
        let stream = TokioIo::new(self.connect(host, address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        request
            .headers_mut()
            .insert(http::header::HOST, address.to_string().try_into()?);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        ensure!(
            head.status.is_success(),
            "{address} on {host} answered {}: {}",
            head.status,
            String::from_utf8_lossy(&body)
        );
        Ok(serde_json::from_slice(&body)?)
    }
}

async fn socket(folder: &Folder, host: &str, address: SocketAddr) -> Result<TcpSocket> {
    let (folder, host) = (folder.clone(), host.to_owned());
    let reply = blocking(move || call_init(&folder, &host, &Request::Socket(address))).await?;
    let socket = std::net::TcpStream::from(
        reply
            .into_files()
            .pop()
            .context("the host sent no socket")?,
    );
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

async fn connect(folder: &Folder, host: &str, address: SocketAddr) -> Result<TcpStream> {
    let stream = socket(folder, host, address).await?.connect(address).await;
    stream.with_context(|| format!("{host} cannot connect to {address}"))
}

async fn pass(
    mut near: TcpStream,
    folder: Folder,
    host: String,
    address: SocketAddr,
) -> Result<()> {
    near.set_nodelay(true)?;
    let mut far = connect(&folder, &host, address).await?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await?;
    Ok(())
}
