//! Reads the admin port.

use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tower::BoxError;

use super::{Error, Status};
use crate::body;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 4 << 20;

pub(crate) async fn status_at(admin: SocketAddr) -> Result<Status, Error> {
    get(admin, "/status").await
}

pub(super) async fn get<T: DeserializeOwned>(admin: SocketAddr, path: &str) -> Result<T, Error> {
    let exchange = async {
        let stream = TokioIo::new(TcpStream::connect(admin).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        crate::supervisor::short_lived(connection);
        let request = http::Request::get(path).header(http::header::HOST, admin.to_string());
        let response = sender.send_request(request.body(body::whole(""))?).await?;
        let answer = Limited::new(response.into_body(), MAX_ANSWER)
            .collect()
            .await?;
        Ok::<_, BoxError>(answer.to_bytes())
    };
    let answer = tokio::time::timeout(TIMEOUT, exchange).await;
    let answer = answer.unwrap_or_else(|_| Err("it timed out".into()));
    let answer = answer.map_err(|cause| Error::NoHub(admin, cause.to_string()))?;
    serde_json::from_slice(&answer).map_err(|_| Error::Release)
}
