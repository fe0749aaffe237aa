//! Answers API requests: from the API server if it can be reached, and else from the cache.

mod caller;
mod discovery;
mod events;
mod exchange;
mod lease;
mod lease_body;
mod list;
mod object;
mod overlay;
mod reply;
mod routing;
mod token;
mod upgrade;
mod upkeep;
mod watch;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use holdfast_proto::names::CACHE_HEADER;
use holdfast_wire::request::{ApiRequest, Resource};
use http::Request;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

pub(crate) use self::caller::Peer;
use self::exchange::Exchange;
use self::lease::LeaseKeeper;
use self::overlay::Overlay;
use self::reply::Refusal;
pub(crate) use self::reply::Reply;
pub(crate) use self::routing::Router;
use crate::body::Payload;
use crate::cache::{Cache, Identity};
use crate::heartbeat::ProxyEnd;
use crate::metrics::{Answered, Metrics};
use crate::uplink::Upstream;

/// A request body up to this size is read before it is sent; a longer one is streamed.
const MAX_BUFFERED_REQUEST: usize = 64 << 10;
const BODY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
/// Requests and watches of all callers but the kubelet, which is never turned away.
const MAX_OPEN_REQUESTS: usize = 2048;

pub(crate) struct Proxy {
    upstream: Upstream,
    cache: Arc<Cache>,
    lease: LeaseKeeper,
    overlay: Option<Overlay>,
    router: Arc<Router>,
    metrics: Arc<Metrics>,
    open_requests: Arc<Semaphore>,
    event_queued: Notify,
    closing: CancellationToken,
}

pub(crate) struct Settings<'a> {
    pub(crate) node_name: &'a str,
    pub(crate) state_dir: &'a Path,
    pub(crate) pods_listener: Option<SocketAddr>,
    pub(crate) router: Arc<Router>,
    /// Ends the watches, so that their clients go on with the next hub.
    pub(crate) closing: CancellationToken,
}

impl Proxy {
    /// Makes the proxy, and starts the work that it does of its own accord.
    pub(crate) fn start(
        settings: Settings<'_>,
        upstream: Upstream,
        cache: Arc<Cache>,
        heartbeat: ProxyEnd,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let proxy = Arc::new(Self {
            upstream,
            cache,
            lease: LeaseKeeper::new(settings.node_name, settings.state_dir, heartbeat),
            overlay: settings.pods_listener.map(Overlay::new),
            router: settings.router,
            metrics,
            open_requests: Arc::new(Semaphore::new(MAX_OPEN_REQUESTS)),
            event_queued: Notify::new(),
            closing: settings.closing,
        });
        tokio::spawn(upkeep::run(proxy.clone()));
        tokio::spawn(events::send_queued(proxy.clone()));
        proxy
    }

    pub(crate) async fn handle(self: Arc<Self>, peer: Peer, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        let mut exchange = Exchange::new(self.clone(), peer, head);
        let answer = async {
            let slot = match exchange.caller.identity() {
                Some(Identity::Node) => None,
                _ => Some(
                    self.open_requests
                        .clone()
                        .try_acquire_owned()
                        .map_err(|_| Refusal::Busy)?,
                ),
            };
            if slot.is_some() {
                self.cache.loaded().await;
                exchange.identify().await;
            }
            let reply = routing::around(exchange, read_body(body).await?, dispatch).await?;
            Ok::<_, Refusal>(reply.map(|body| crate::body::holding(body, slot)))
        };
        let (reply, source) = match answer.await {
            Ok(reply) if reply.headers().contains_key(CACHE_HEADER) => (reply, Answered::Cache),
            Ok(reply) => (reply, Answered::Upstream),
            Err(refusal) => (refusal.into(), Answered::Refused),
        };
        self.metrics.count(source);
        reply
    }

    /// What is changed in the objects of `resource` as `identity` is served them.
    fn overlay_for(&self, identity: Option<Identity>, resource: &Resource) -> Option<Overlay> {
        self.overlay
            .filter(|_| identity == Some(Identity::Node) && Overlay::touches(resource))
    }
}

async fn read_body(body: Incoming) -> Result<Payload, Refusal> {
    if body.is_end_stream() {
        return Ok(Payload::empty());
    }
    let body = body.map_err(BoxError::from).boxed_unsync();
    if body.size_hint().lower() > MAX_BUFFERED_REQUEST as u64 {
        return Ok(Payload::Streamed(body));
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, Payload::read(body, MAX_BUFFERED_REQUEST)).await;
    read.ok()
        .and_then(Result::ok)
        .ok_or(Refusal::BadRequest("the request's body did not arrive"))
}

/// All but a get are boxed, or each request would carry room for the largest of them.
async fn dispatch(exchange: Exchange, payload: Payload) -> Result<Reply, Refusal> {
    tracing::debug!(method = %exchange.head.method, target = %exchange.head.uri, "request");
    if exchange.upgrade.is_some() {
        return Box::pin(upgrade::tunnel(exchange, payload)).await;
    }
    let uri = &exchange.head.uri;
    let request = ApiRequest::parse(
        exchange.head.method.as_str(),
        uri.path(),
        uri.query().unwrap_or_default(),
    );
    let is_node = exchange.caller.identity() == Some(Identity::Node);
    if is_node
        && let Some(action) = exchange
            .proxy
            .lease
            .recognize(&exchange, &request, &payload)
    {
        return Box::pin(lease::answer(exchange, action)).await;
    }
    exchange.proxy.cache.loaded().await;
    match request {
        ApiRequest::Get(target) => object::get(&exchange, &target).await,
        ApiRequest::Discovery => Box::pin(discovery::answer(&exchange)).await,
        ApiRequest::List(scope, options) => {
            Box::pin(list::answer(&exchange, scope, &options)).await
        }
        ApiRequest::Watch(scope, options) => Box::pin(watch::open(exchange, scope, options)).await,
        ApiRequest::Write(target) if is_node && token::is_request(&target) => {
            Box::pin(token::issue(&exchange, &target, payload)).await
        }
        ApiRequest::Write(target) if is_node && events::is_event(&exchange, &target) => {
            Box::pin(events::submit(&exchange, &target, payload)).await
        }
        ApiRequest::Write(target) => Box::pin(object::write(&exchange, target, payload)).await,
        ApiRequest::Other => Box::pin(exchange.pass_through(payload)).await,
    }
}
