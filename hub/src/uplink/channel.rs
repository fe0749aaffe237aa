//! Requests under one client certificate. What becomes of them is the evidence on the uplink.

use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};

use holdfast_core::uplink::{Doubt, Timeouts};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tower::BoxError;

use super::answer::Answer;
use super::connection::{Connection, Connections};
use super::dial::Credential;
use super::link::Link;
use super::socket::{Pulse, Route};
use super::state::Error;
use crate::body::{self, Body, Payload};
use crate::supervisor;

const ATTEMPTS: usize = 3;
/// After so many, a connection may be pinned to a load balancer's one bad backend.
const ERRORS_IN_A_ROW: u32 = 3;

/// What a channel carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    Any,
    /// Small requests that a sound server answers at once, which thus measure the link.
    Lease,
}

#[derive(Clone)]
pub(crate) struct Channel(Arc<Shared>);

struct Shared {
    link: Arc<Link>,
    credential: Credential,
    traffic: Traffic,
    connections: Connections,
    dialing: Arc<Mutex<()>>,
    runtime: OnceLock<Handle>,
}

impl Channel {
    pub(super) fn new(link: Arc<Link>, credential: Credential, traffic: Traffic) -> Self {
        Self(Arc::new(Shared {
            link,
            credential,
            traffic,
            connections: Connections::default(),
            dialing: Arc::default(),
            runtime: OnceLock::new(),
        }))
    }

    /// Has `runtime` drive the channel's connections, whoever dials them. The first call decides.
    pub(crate) fn drive_on(&self, runtime: Handle) {
        self.0.runtime.get_or_init(|| runtime);
        self.reconnect();
    }

    /// Sends a request. It is repeated on another connection or address only if that is harmless.
    pub(crate) async fn send(
        &self,
        head: &Parts,
        payload: Payload,
    ) -> Result<Response<Body>, Error> {
        Ok((self.exchange(head, payload).await?).map(BodyExt::boxed_unsync))
    }

    /// Sends a GET that the cache may be able to answer. If the server errs or makes no progress,
    /// and `has_fallback` then says so, it fails. Otherwise it is like [`Self::send`].
    pub(crate) async fn send_read(
        &self,
        head: &Parts,
        has_fallback: impl Fn() -> bool + Send + Sync,
    ) -> Result<Response<Body>, Error> {
        let began = Instant::now();
        let mut response = {
            let exchange = pin!(self.exchange(head, Payload::empty()));
            (self.or_fall_back(began, None, exchange, &has_fallback)).await??
        };
        let status = response.status();
        if is_server_failure(status) && has_fallback() {
            return Err(Error::Connection(format!("it answers {status}").into()));
        }
        let answer = response.body_mut();
        let pulse = answer.connection.pulse.clone();
        let first_bytes = {
            let begin = pin!(answer.begin());
            (self.or_fall_back(began, Some(&pulse), begin, &has_fallback)).await?
        };
        first_bytes.map_err(Error::Connection)?;
        Ok(response.map(BodyExt::boxed_unsync))
    }

    /// Sends a request that asks to switch protocols, on a connection of its own.
    pub(crate) async fn send_upgrade(
        &self,
        head: &Parts,
        payload: Payload,
    ) -> Result<Response<Incoming>, Error> {
        let (link, pulse) = (&self.0.link, Arc::<Pulse>::default());
        let route = link.route().await?;
        let mut request = self.addressed(head, &route, payload.into_body())?;
        let exchange = async {
            let target = std::mem::take(request.uri_mut()).into_parts();
            if let (Some(host), Some(path)) = (target.authority, target.path_and_query) {
                request
                    .headers_mut()
                    .insert(http::header::HOST, host.as_str().parse()?);
                *request.uri_mut() = path.into();
            }
            let speak = |socket| link.dialer.http1(socket, self.0.credential.key());
            let limit = link.timeouts().exchange();
            let mut sender = (link.dialer.open(&route, pulse.clone(), limit, speak)).await?;
            Ok(sender.send_request(request).await?)
        };
        (link.expect(&route, &pulse, exchange).await?).map_err(Error::Connection)
    }

    pub(super) fn credential(&self) -> Credential {
        self.0.credential.clone()
    }

    /// Completes with `true` once requests take another route than they do now. Where no peer could
    /// relay it does not wait.
    pub(crate) fn next_route(&self) -> impl Future<Output = bool> + use<> {
        let (link, first) = (self.0.link.clone(), self.0.link.current_route());
        async move {
            let is_other = |now: &Arc<Route>| first.as_ref().is_none_or(|it| !Arc::ptr_eq(it, now));
            let has_moved = || link.current_route().is_some_and(|now| is_other(&now));
            let mut changes = link.relay.subscribe();
            while !has_moved()
                && link.dialer.relays.lock().is_some()
                && changes.changed().await.is_ok()
            {}
            has_moved()
        }
    }

    /// That of [`Self::drive_on`].
    pub(crate) fn runtime(&self) -> Handle {
        self.0
            .runtime
            .get()
            .cloned()
            .unwrap_or_else(Handle::current)
    }

    /// The time-outs that fit the link now.
    pub(crate) fn timeouts(&self) -> Timeouts {
        self.0.link.timeouts()
    }

    /// Has later requests use a new connection.
    pub(crate) fn reconnect(&self) {
        self.0.connections.retire_all();
    }

    pub(crate) fn has_expired(&self) -> bool {
        (self.0.credential.node()).is_some_and(|node| node.has_expired())
    }

    fn addressed(&self, head: &Parts, route: &Route, body: Body) -> Result<Request<Body>, Error> {
        let mut request = Request::new(body);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = route
            .server
            .locate(&head.uri)
            .map_err(|cause| Error::Connection(cause.into()))?;
        *request.headers_mut() = head.headers.clone();
        if let Some(node) = self.0.credential.node() {
            if !node.has_proof() {
                return Err(Error::Expired);
            }
            (request.headers_mut()).extend(node.authorization().map(|it| (AUTHORIZATION, it)));
        }
        Ok(request)
    }

    /// Waits for `work`, unless it makes no progress and there is a fallback.
    async fn or_fall_back<T>(
        &self,
        mut since: Instant,
        progress: Option<&Pulse>,
        mut work: Pin<&mut impl Future<Output = T>>,
        has_fallback: &impl Fn() -> bool,
    ) -> Result<T, Error> {
        let link = &self.0.link;
        loop {
            if let Ok(done) = timeout_at(since + link.timeouts().read(), &mut work).await {
                return Ok(done);
            }
            let progressed = progress.and_then(|pulse| pulse.downloaded.after(since));
            if progressed.is_none() && has_fallback() {
                if let Some(route) = link.current_route() {
                    link.doubt(&route, Doubt::Failure);
                }
                return Err(Error::Connection("no answer in time".into()));
            }
            since = progressed.unwrap_or_else(Instant::now);
        }
    }

    async fn exchange(&self, head: &Parts, payload: Payload) -> Result<Response<Answer>, Error> {
        let link = &self.0.link;
        let copy = payload.bytes().cloned();
        let mut unsent = Some(payload.into_body());
        let mut failure = Error::Down;
        for _ in 0..ATTEMPTS {
            let route = link.route().await?;
            let connected = match self.choose() {
                Some(connection) => Ok(connection),
                None => Box::pin(self.connect(&route)).await,
            };
            let connection = match connected {
                Ok(connection) => connection,
                Err(_) if route.abandoned.is_cancelled() => continue,
                Err(cause) => {
                    failure = Error::Connection(cause);
                    link.reconsider(&route).await;
                    continue;
                }
            };
            let Some(body) = unsent.take().or_else(|| copy.clone().map(body::whole)) else {
                break;
            };
            let request = self.addressed(head, &route, body)?;
            let (mut was_sent, sent) = (true, Instant::now());
            let answer = pin!(connection.sender.clone().try_send_request(request));
            let note_backlog = || {
                if self.0.traffic == Traffic::Any
                    && connection.pulse.downloaded.after(sent).is_some()
                {
                    connection.backlog.set();
                }
            };
            let answer = link.expect_with(&route, &connection.pulse, answer, note_backlog);
            failure = match answer.await {
                Ok(Ok(response)) => return self.accept(head, response, connection, sent),
                Ok(Err(mut failed)) => {
                    unsent = failed.take_message().map(Request::into_body);
                    was_sent = unsent.is_none() && !was_turned_away(failed.error());
                    if !was_sent {
                        self.0.connections.retire(&connection);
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

    fn accept(
        &self,
        head: &Parts,
        response: Response<Incoming>,
        connection: Arc<Connection>,
        sent: Instant,
    ) -> Result<Response<Answer>, Error> {
        let (link, is_lease) = (&self.0.link, self.0.traffic == Traffic::Lease);
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(node) = self.0.credential.node()
        {
            node.note_refusal();
            if node.has_expired() {
                return Err(Error::Expired);
            }
        }
        match connection.count_answer(is_server_failure(response.status())) {
            0 if is_lease => link.with_judge(|judge, _| judge.handle_round_trip(sent.elapsed())),
            0 => link.with_judge(|judge, _| judge.handle_answer(sent.elapsed())),
            errors => {
                let doubt = match is_lease {
                    true => Doubt::LeaseFailure,
                    false => Doubt::Failure,
                };
                if link.doubt(&connection.route, doubt) && errors >= ERRORS_IN_A_ROW {
                    self.0.connections.retire(&connection);
                }
            }
        }
        Ok(response.map(|body| Answer::new(body, &head.uri, link.clone(), connection)))
    }

    async fn connect(&self, route: &Arc<Route>) -> Result<Arc<Connection>, BoxError> {
        let turn = self.0.dialing.clone().lock_owned().await;
        if let Some(connection) = self.choose() {
            return Ok(connection);
        }
        // A task of its own: on a slow link, callers may give up sooner than a handshake takes.
        let (shared, route) = (self.0.clone(), route.clone());
        let dial = async move {
            let _turn = turn;
            let (link, key, pulse) = (
                &shared.link,
                shared.credential.key(),
                Arc::<Pulse>::default(),
            );
            let speak = |socket| link.dialer.http2(socket, key.clone());
            let dial = (link.dialer).open(&route, pulse.clone(), link.timeouts().exchange(), speak);
            let sender = link.expect(&route, &pulse, dial).await??;
            let connection = Connection::new(sender, route, pulse, key);
            shared.connections.add(connection.clone());
            Ok(connection)
        };
        let dial = {
            let _chosen = self.0.runtime.get().map(Handle::enter);
            supervisor::short_lived(dial)
        };
        dial.await?
    }

    fn choose(&self) -> Option<Arc<Connection>> {
        self.0.connections.choose(self.0.credential.key().as_ref())
    }
}

fn is_server_failure(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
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
