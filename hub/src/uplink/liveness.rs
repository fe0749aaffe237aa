//! Decides which address of the API server to use, if any.
//!
//! A healthy link is never probed. When a request meets silence, fresh connections are tried side
//! by side: each is independent of the others' lost packets and back-off, so a lossy link or a slow
//! request passes the test, and a dead link fails it in a fixed time.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{maybe_done, select_ok};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, interval, sleep, sleep_until, timeout};
use tower::BoxError;

use super::dial::Dialer;
use super::socket::Route;
use super::state::{Error, Uplink};
use crate::config::Server;
use crate::{body, supervisor};

/// The silence after a request that starts a test.
const DOUBT_AFTER: Duration = Duration::from_secs(1);
/// The same, once the request has been found to be merely slow.
const DOUBT_AGAIN_AFTER: Duration = Duration::from_secs(10);
const TEST_TIME: Duration = Duration::from_secs(3);
const TEST_SPACING: Duration = Duration::from_millis(400);
/// How often each address is tried while the uplink is down.
const SEARCH_SPACING: Duration = Duration::from_millis(1500);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Clone)]
enum Phase {
    /// Requests wait, so that a connected node does not start from its cache.
    Starting,
    Up(Arc<Route>),
    Down,
}

pub(super) struct Link {
    pub(super) dialer: Dialer,
    servers: Vec<Server>,
    phase: watch::Sender<Phase>,
    state: watch::Sender<Uplink>,
    doubt: Notify,
    last_failure: Mutex<String>,
}

impl Link {
    /// It is down unless some address takes a TCP connection within `patience`.
    pub(super) fn start(dialer: Dialer, servers: Vec<Server>, patience: Duration) -> Arc<Self> {
        let link = Arc::new(Self {
            dialer,
            servers,
            phase: watch::Sender::new(Phase::Starting),
            state: watch::Sender::new(Uplink::Down),
            doubt: Notify::new(),
            last_failure: Mutex::new("no answer".into()),
        });
        supervisor::essential("uplink", link.clone().supervise(patience));
        link
    }

    pub(super) fn state(&self) -> watch::Receiver<Uplink> {
        self.state.subscribe()
    }

    /// How long a read may go without progress.
    pub(super) fn patience(&self) -> Duration {
        let round_trip = self.dialer.slowest_connect().borrow().unwrap_or_default();
        DOUBT_AFTER + TEST_TIME + round_trip * 4
    }

    pub(super) fn describe(&self) -> Result<String, String> {
        match &*self.phase.borrow() {
            Phase::Up(route) => Ok(route.server.to_string()),
            Phase::Starting | Phase::Down => Err(self.last_failure.lock().clone()),
        }
    }

    pub(super) async fn route(&self) -> Result<Arc<Route>, Error> {
        if let Phase::Up(route) = &*self.phase.borrow() {
            return Ok(route.clone());
        }
        let mut phase = self.phase.subscribe();
        match phase
            .wait_for(|phase| !matches!(phase, Phase::Starting))
            .await
            .as_deref()
        {
            Ok(Phase::Up(route)) => Ok(route.clone()),
            _ => Err(Error::Down),
        }
    }

    /// Waits for `answer`, and has the route tested if it stays silent meanwhile.
    pub(super) async fn expect<T>(
        &self,
        route: &Route,
        answer: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let watch_silence = async {
            let (mut since, mut patience) = (Instant::now(), DOUBT_AFTER);
            loop {
                sleep_until(since + patience).await;
                if route.last_heard() > since {
                    since = route.last_heard();
                } else {
                    self.doubt.notify_waiters();
                    (since, patience) = (Instant::now(), DOUBT_AGAIN_AFTER);
                }
            }
        };
        tokio::select! {
            biased;
            () = route.abandoned.cancelled() => Err(Error::Down),
            answer = answer => Ok(answer),
            never = watch_silence => never,
        }
    }

    /// Has the route tested because a connection failed, and waits until it is given up or heard.
    pub(super) async fn reconsider(&self, route: &Route) {
        self.doubt.notify_waiters();
        let heard = heard_after(route, Instant::now());
        let _ = timeout(
            TEST_TIME + TEST_SPACING,
            route.abandoned.run_until_cancelled(heard),
        )
        .await;
    }

    async fn first_test(&self, patience: Duration) -> Option<Server> {
        let mut test = pin!(timeout(TEST_TIME, self.first_ready(None)));
        match timeout(patience, &mut test).await {
            Ok(outcome) => outcome.ok()?,
            Err(_) if !self.dialer.has_connected() => None,
            Err(_) => test.await.ok()?,
        }
    }

    async fn supervise(self: Arc<Self>, patience: Duration) {
        let mut next = self.first_test(patience).await;
        loop {
            let server = match next {
                Some(server) => server,
                None => {
                    tracing::warn!(cause = %self.last_failure.lock(), "the uplink is down; answering from the cache");
                    self.phase.send_replace(Phase::Down);
                    self.state.send_if_modified(|state| {
                        std::mem::replace(state, Uplink::Down) != Uplink::Down
                    });
                    self.search().await
                }
            };
            tracing::info!(%server, "the uplink is up");
            *self.last_failure.lock() = "no answer".into();
            let route = Route::new(server);
            let doubted = self.doubt.notified();
            self.phase.send_replace(Phase::Up(route.clone()));
            self.state
                .send_if_modified(|state| std::mem::replace(state, Uplink::Up) != Uplink::Up);
            doubted.await;
            next = self.follow(&route).await;
            self.phase.send_replace(Phase::Starting);
            route.abandoned.cancel();
        }
    }

    /// Tests `route` now and at each doubt until it fails, and returns an address that works.
    async fn follow(&self, route: &Arc<Route>) -> Option<Server> {
        loop {
            let mut other = pin!(maybe_done(timeout(TEST_TIME, async {
                if self.servers.len() > 1 {
                    sleep(TEST_SPACING).await;
                }
                self.first_ready(Some(&route.server)).await
            })));
            let mut test = pin!(timeout(TEST_TIME, self.answers(route)));
            let verdict = tokio::select! {
                verdict = &mut test => verdict,
                () = &mut other => test.await,
            };
            if verdict != Ok(true) {
                other.as_mut().await;
                return other.take_output()?.ok()?;
            }
            self.doubt.notified().await;
        }
    }

    async fn answers(&self, route: &Arc<Route>) -> bool {
        let mut heard = pin!(heard_after(route, Instant::now()));
        let mut attempts = FuturesUnordered::new();
        let mut spacing = interval(TEST_SPACING);
        loop {
            tokio::select! {
                () = &mut heard => return true,
                // A route of its own, or a server that only sends TLS alerts would count as heard.
                _ = spacing.tick() => attempts.push(self.handshake(&route.server)),
                Some(outcome) = attempts.next() => return outcome.is_ok(),
            }
        }
    }

    async fn handshake(&self, server: &Server) -> Result<(), ()> {
        let connected = self.dialer.http2(&Route::new(server.clone()), None).await;
        connected
            .map(drop)
            .map_err(|cause| self.note(server, &cause))
    }

    async fn search(&self) -> Server {
        let mut attempts = FuturesUnordered::new();
        let mut spacing = interval(SEARCH_SPACING);
        spacing.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = spacing.tick() => attempts.push(timeout(SEARCH_TIMEOUT, self.first_ready(None))),
                Some(outcome) = attempts.next() => if let Ok(Some(server)) = outcome {
                    return server;
                },
            }
        }
    }

    async fn first_ready(&self, except: Option<&Server>) -> Option<Server> {
        let probes: Vec<_> = (self.servers.iter())
            .filter(|server| Some(*server) != except)
            .map(|server| {
                Box::pin(async move {
                    self.probe(server)
                        .await
                        .map(|()| server.clone())
                        .map_err(|cause| self.note(server, &cause))
                })
            })
            .collect();
        if probes.is_empty() {
            return None;
        }
        select_ok(probes).await.ok().map(|(server, _)| server)
    }

    /// A server that is still starting refuses what it will soon allow, so it must say it is ready.
    async fn probe(&self, server: &Server) -> Result<(), BoxError> {
        let mut sender = self.dialer.http2(&Route::new(server.clone()), None).await?;
        let address = server.locate(&http::Uri::from_static("/readyz"))?;
        let request = http::Request::get(address).body(body::whole(""))?;
        match sender.send_request(request).await?.status() {
            status if status.is_server_error() => Err(format!("not ready ({status})").into()),
            _ => Ok(()),
        }
    }

    fn note(&self, server: &Server, cause: &BoxError) {
        let mut failure = format!("{server}: {cause}");
        if failure.contains("certificate") {
            failure += "; check the kubeconfig's certificate-authority, the server's name and this machine's clock";
        }
        *self.last_failure.lock() = failure;
    }
}

async fn heard_after(route: &Route, since: Instant) {
    while route.last_heard() <= since {
        sleep(Duration::from_millis(50)).await;
    }
}
