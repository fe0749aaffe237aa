//! Requests under one client certificate, over as few connections as will carry them.

use std::sync::{Arc, OnceLock};

use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use rustls::sign::CertifiedKey;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tower::BoxError;

use super::dial::Credential;
use super::liveness::Link;
use super::read;
use super::socket::Route;
use super::state::Error;
use crate::body::{self, Body, Payload};
use crate::supervisor;

/// The API server allows 100 by default, and a request past that would wait behind watches.
const STREAMS_PER_CONNECTION: usize = 90;
const ATTEMPTS: usize = 3;

#[derive(Clone)]
pub(crate) struct Channel(Arc<Shared>);

struct Shared {
    link: Arc<Link>,
    credential: Credential,
    connections: parking_lot::Mutex<Vec<Arc<Connection>>>,
    dialing: Arc<Mutex<()>>,
    runtime: OnceLock<Handle>,
}

/// Each open stream holds a reference, which is how they are counted.
struct Connection {
    sender: SendRequest<Body>,
    route: Arc<Route>,
    key: Option<Arc<CertifiedKey>>,
}

impl Channel {
    pub(super) fn new(link: Arc<Link>, credential: Credential) -> Self {
        Self(Arc::new(Shared {
            link,
            credential,
            connections: parking_lot::Mutex::default(),
            dialing: Arc::default(),
            runtime: OnceLock::new(),
        }))
    }

    /// Has `runtime` drive the channel's connections, whoever dials them. The first call decides.
    pub(crate) fn drive_on(&self, runtime: Handle) {
        self.0.runtime.get_or_init(|| runtime);
        self.0.connections.lock().clear();
    }

    /// Sends a GET that the cache may be able to answer. If the server errs or makes no progress,
    /// and `has_fallback` then says so, it fails. Otherwise it is like [`Self::send`].
    pub(crate) async fn send_read(
        &self,
        head: &Parts,
        has_fallback: impl Fn() -> bool + Send + Sync,
    ) -> Result<Response<Body>, Error> {
        let answer = self.send(head, Payload::empty());
        read::or_fallback(&head.uri, answer, self.0.link.patience(), has_fallback).await
    }

    /// Sends a request. It is repeated on another connection or address only if that is harmless.
    pub(crate) async fn send(
        &self,
        head: &Parts,
        payload: Payload,
    ) -> Result<Response<Body>, Error> {
        let link = &self.0.link;
        let copy = payload.bytes().cloned();
        let mut unsent = Some(payload.into_body());
        let mut failure = Error::Down;
        for _ in 0..ATTEMPTS {
            let route = link.route().await?;
            let connected = match self.with_room() {
                Some(connection) => Ok(Ok(connection)),
                None => Box::pin(link.expect(&route, self.connect(&route))).await,
            };
            let connection = match connected {
                Ok(Ok(connection)) => connection,
                Ok(Err(cause)) => {
                    failure = Error::Connection(cause);
                    link.reconsider(&route).await;
                    continue;
                }
                Err(_) => continue,
            };
            let Some(body) = unsent.take().or_else(|| copy.clone().map(body::whole)) else {
                break;
            };
            let request = addressed(head, &route, body)?;
            let mut was_sent = true;
            failure = match link
                .expect(&route, connection.sender.clone().try_send_request(request))
                .await
            {
                Ok(Ok(response)) => return self.accept(response, connection),
                Ok(Err(mut failed)) => {
                    unsent = failed.take_message().map(Request::into_body);
                    was_sent = unsent.is_none() && !was_turned_away(failed.error());
                    if !was_sent {
                        self.retire(&connection);
                    }
                    Error::Connection(failed.into_error().into())
                }
                Err(down) => down,
            };
            if was_sent && head.method != Method::GET {
                break;
            }
        }
        Err(failure)
    }

    /// Sends a request that asks to switch protocols, on a connection of its own.
    pub(crate) async fn send_upgrade(
        &self,
        head: &Parts,
        payload: Payload,
    ) -> Result<Response<Incoming>, Error> {
        let link = &self.0.link;
        let route = link.route().await?;
        let mut request = addressed(head, &route, payload.into_body())?;
        let exchange = async {
            let target = std::mem::take(request.uri_mut()).into_parts();
            if let (Some(host), Some(path)) = (target.authority, target.path_and_query) {
                request
                    .headers_mut()
                    .insert(http::header::HOST, host.as_str().parse()?);
                *request.uri_mut() = path.into();
            }
            let mut sender = link.dialer.http1(&route, self.0.credential.key()).await?;
            Ok(sender.send_request(request).await?)
        };
        link.expect(&route, exchange)
            .await?
            .map_err(Error::Connection)
    }

    pub(crate) fn has_expired(&self) -> bool {
        matches!(&self.0.credential, Credential::Node(node) if node.has_expired())
    }

    fn accept(
        &self,
        response: Response<Incoming>,
        connection: Arc<Connection>,
    ) -> Result<Response<Body>, Error> {
        if response.status() == StatusCode::UNAUTHORIZED && self.has_expired() {
            return Err(Error::Expired);
        }
        Ok(response.map(|body| body::holding(body, connection)))
    }

    async fn connect(&self, route: &Arc<Route>) -> Result<Arc<Connection>, BoxError> {
        let turn = self.0.dialing.clone().lock_owned().await;
        if let Some(connection) = self.with_room() {
            return Ok(connection);
        }
        // A task of its own: on a slow link, callers may give up sooner than a handshake takes.
        let (shared, route) = (self.0.clone(), route.clone());
        let dial = async move {
            let _turn = turn;
            let key = shared.credential.key();
            let dial = shared.link.dialer.http2(&route, key.clone());
            let sender = shared.link.expect(&route, dial).await??;
            let connection = Arc::new(Connection { sender, route, key });
            shared.connections.lock().push(connection.clone());
            Ok(connection)
        };
        let dial = {
            let _chosen = self.0.runtime.get().map(Handle::enter);
            supervisor::short_lived(dial)
        };
        dial.await?
    }

    fn with_room(&self) -> Option<Arc<Connection>> {
        let key = self.0.credential.key();
        let mut connections = self.0.connections.lock();
        connections.retain(|connection| {
            !connection.sender.is_closed()
                && !connection.route.abandoned.is_cancelled()
                && connection.key.as_ref().map(Arc::as_ptr) == key.as_ref().map(Arc::as_ptr)
        });
        let has_room =
            |connection: &&Arc<Connection>| Arc::strong_count(connection) <= STREAMS_PER_CONNECTION;
        connections.iter().find(has_room).cloned()
    }

    fn retire(&self, connection: &Arc<Connection>) {
        self.0
            .connections
            .lock()
            .retain(|other| !Arc::ptr_eq(other, connection));
    }
}

fn addressed(head: &Parts, route: &Route, body: Body) -> Result<Request<Body>, Error> {
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = route
        .server
        .locate(&head.uri)
        .map_err(|cause| Error::Connection(cause.into()))?;
    *request.headers_mut() = head.headers.clone();
    Ok(request)
}

/// Whether the server has promised that it did not act on the request. It sends GOAWAY after every
/// request that does not authenticate, which must not fail other callers' writes.
fn was_turned_away(failure: &hyper::Error) -> bool {
    let cause =
        std::error::Error::source(failure).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| {
        cause.is_remote()
            && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
