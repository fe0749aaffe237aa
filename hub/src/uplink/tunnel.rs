//! Reaches the API server through an HTTP or SOCKS proxy.

use std::io;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::config::Server;

pub(super) async fn open(proxy: &Intercept, server: &Server) -> io::Result<TcpStream> {
    connect(proxy, server).await.map_err(|failure| {
        let first: &(dyn std::error::Error + 'static) = &*failure;
        let causes = std::iter::successors(Some(first), |cause| cause.source());
        let cause = causes.last().unwrap_or(first);
        io::Error::other(format!("the proxy {} fails: {cause}", proxy.uri()))
    })
}

async fn connect(proxy: &Intercept, server: &Server) -> Result<TcpStream, BoxError> {
    let (address, target) = (proxy.uri().clone(), server.locate(&http::Uri::default())?);
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    if address.scheme_str() == Some("http") {
        let mut tunnel = Tunnel::new(address, tcp);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        return Ok(tunnel.oneshot(target).await?.into_inner());
    }
    let mut socks = SocksV5::new(address, tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    Ok(socks.oneshot(target).await?.into_inner())
}
