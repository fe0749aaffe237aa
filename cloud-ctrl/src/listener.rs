//! A small, bounded HTTP server.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::Error;

const MAX_CONNECTIONS: usize = 64;
/// Each connection serves one request, within this time.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub type Response = http::Response<Full<Bytes>>;

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub async fn bind(address: SocketAddr, flag: &'static str) -> Result<TcpListener, Error> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|cause| Error::Listen {
        address,
        flag,
        cause,
    })
}

pub async fn serve<H, F>(listener: TcpListener, tls: Option<TlsAcceptor>, handle: H) -> Infallible
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response> + Send,
{
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let slot = slots.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (tls, handle) = (tls.clone(), handle.clone());
        tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, async move {
            let _slot = slot;
            let stream = match tls {
                Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
                None => Either::Right(stream),
            };
            let service = hyper::service::service_fn(|request| {
                let response = handle(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            connection.await.ok()
        }));
    }
}
