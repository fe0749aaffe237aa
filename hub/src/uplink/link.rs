//! Where requests meet the judge of the uplink: they report to it, and go by its verdicts.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use holdfast_core::Moment;
use holdfast_core::uplink::{Cause, Doubt, Judge, Timeouts};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::dial::Dialer;
use super::socket::{Pulse, Route};
use super::state::{Error, Uplink};
use crate::config::Server;
use crate::supervisor;

/// The silence that raises a new doubt, once a request has been found to be merely slow.
const DOUBT_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// For the requests that are under way through a relay when the node's own link takes over.
const HAND_OVER: Duration = Duration::from_secs(5);

#[derive(Clone)]
enum Phase {
    /// Requests wait, so that a connected node does not start from its cache.
    Starting,
    Up(Arc<Route>),
    Down,
}

pub(super) struct Link {
    pub(super) dialer: Dialer,
    pub(super) servers: Vec<Server>,
    /// The judge has a new doubt to look into.
    pub(super) doubted: Notify,
    /// No address is on trial any more.
    pub(super) settled: Notify,
    /// The peer that requests go through.
    pub(super) relay: watch::Sender<Option<Arc<str>>>,
    judge: Mutex<Judge>,
    origin: Instant,
    timeouts: Arc<Mutex<Timeouts>>,
    phase: watch::Sender<Phase>,
    state: watch::Sender<Uplink>,
    /// When `state` last changed. The wall clock may be set meanwhile.
    since: Mutex<Instant>,
}

impl Link {
    /// It is down unless some address takes a TCP connection within `time_limit`.
    pub(super) fn new(dialer: Dialer, servers: Vec<Server>, time_limit: Duration) -> Arc<Self> {
        Arc::new(Self {
            dialer,
            judge: Mutex::new(Judge::new(Moment::default(), servers.len(), time_limit)),
            servers,
            doubted: Notify::new(),
            settled: Notify::new(),
            relay: watch::Sender::default(),
            origin: Instant::now(),
            timeouts: Arc::default(),
            phase: watch::Sender::new(Phase::Starting),
            state: watch::Sender::new(Uplink::Down),
            since: Mutex::new(Instant::now()),
        })
    }

    pub(super) fn with_judge<T>(&self, act: impl FnOnce(&mut Judge, Moment) -> T) -> T {
        let mut judge = self.judge.lock();
        let outcome = act(&mut judge, self.moment(Instant::now()));
        *self.timeouts.lock() = judge.timeouts();
        outcome
    }

    pub(super) fn moment(&self, instant: Instant) -> Moment {
        Moment::after_origin(instant.saturating_duration_since(self.origin))
    }

    pub(super) fn instant(&self, moment: Moment) -> Instant {
        self.origin + moment.since(Moment::default())
    }

    pub(super) fn timeouts(&self) -> Timeouts {
        *self.timeouts.lock()
    }

    pub(super) fn new_route(&self, server: &Server, relay: Option<Arc<str>>) -> Arc<Route> {
        Route::new(server.clone(), relay, self.timeouts.clone())
    }

    /// Ends all connections, and sends requests over `route` from now on.
    pub(super) fn switch_to(&self, route: Option<Arc<Route>>) {
        self.replace(route).inspect(|old| old.abandoned.cancel());
    }

    /// The same, but the old connections end a little later.
    pub(super) fn hand_over_to(&self, route: Arc<Route>) {
        if let Some(old) = self.replace(Some(route)) {
            old.is_superseded.store(true, Ordering::Relaxed);
            supervisor::short_lived(async move {
                tokio::time::sleep(HAND_OVER).await;
                old.abandoned.cancel();
            });
        }
    }

    fn replace(&self, route: Option<Arc<Route>>) -> Option<Arc<Route>> {
        let (old, relay) = (
            self.current_route(),
            route.as_ref().and_then(|it| it.relay.clone()),
        );
        let (phase, state) = match route {
            Some(route) => (Phase::Up(route), Uplink::Up),
            None => (Phase::Down, Uplink::Down),
        };
        self.phase.send_replace(phase);
        self.relay.send_replace(relay);
        if *self.state.borrow() != state {
            *self.since.lock() = Instant::now();
            self.state.send_replace(state);
        }
        old
    }

    pub(super) fn state(&self) -> watch::Receiver<Uplink> {
        self.state.subscribe()
    }

    pub(super) fn since(&self) -> Timestamp {
        let age = SignedDuration::try_from(self.since.lock().elapsed()).unwrap_or_default();
        Timestamp::now().checked_sub(age).unwrap_or_default()
    }

    /// What is wrong with each address.
    pub(super) fn problem(&self) -> String {
        let judge = self.judge.lock();
        let causes = (self.servers.iter().zip(judge.causes())).map(|(server, cause)| match cause {
            Cause::Silent if self.dialer.awaits_dns(server) => {
                format!("{server}: DNS does not answer")
            }
            _ => format!("{server}: {cause}"),
        });
        causes.collect::<Vec<_>>().join("; ")
    }

    pub(super) fn current_route(&self) -> Option<Arc<Route>> {
        match &*self.phase.borrow() {
            Phase::Up(route) => Some(route.clone()),
            Phase::Starting | Phase::Down => None,
        }
    }

    pub(super) async fn route(&self) -> Result<Arc<Route>, Error> {
        if let Some(route) = self.current_route() {
            return Ok(route);
        }
        let mut phase = self.phase.subscribe();
        let decided = phase.wait_for(|phase| !matches!(phase, Phase::Starting));
        match decided.await.as_deref() {
            Ok(Phase::Up(route)) => Ok(route.clone()),
            _ => Err(Error::Down),
        }
    }

    /// Returns whether the route is now on trial.
    pub(super) fn doubt(&self, route: &Route, doubt: Doubt) -> bool {
        let is_on_trial =
            route.is_in_use() && self.with_judge(|judge, now| judge.handle_doubt(now, doubt));
        if is_on_trial {
            self.doubted.notify_one();
        }
        is_on_trial
    }

    /// Waits for `answer`, and has the route tried if the connection with `pulse` stays silent.
    pub(super) async fn expect<T>(
        &self,
        route: &Route,
        pulse: &Pulse,
        answer: impl Future<Output = T>,
    ) -> Result<T, Error> {
        self.expect_with(route, pulse, pin!(answer), || ()).await
    }

    /// Like [`Self::expect`], and calls `when_late` once if the answer takes long. The future is
    /// the caller's to pin, or each request would carry room for two copies of it.
    pub(super) async fn expect_with<T>(
        &self,
        route: &Route,
        pulse: &Pulse,
        answer: Pin<&mut impl Future<Output = T>>,
        when_late: impl FnOnce(),
    ) -> Result<T, Error> {
        let (mut doubted, mut when_late) = (None, Some(when_late));
        let watch_silence = async {
            let (mut since, mut time_limit) = (Instant::now(), self.timeouts().doubt());
            loop {
                sleep_until(since + time_limit).await;
                if let Some(note) = when_late.take() {
                    note();
                }
                match pulse.heard.after(since) {
                    Some(heard) => since = heard,
                    None => {
                        doubted = self.doubt(route, Doubt::Silence).then_some(since);
                        (since, time_limit) = (Instant::now(), time_limit.max(DOUBT_AGAIN_AFTER));
                    }
                }
            }
        };
        let answer = tokio::select! {
            biased;
            () = route.abandoned.cancelled() => return Err(Error::Down),
            answer = answer => answer,
            never = watch_silence => never,
        };
        if doubted.and_then(|since| pulse.heard.after(since)).is_some() {
            self.with_judge(Judge::handle_late_answer);
        }
        Ok(answer)
    }

    /// Has the route tried because a connection would not open, and waits for the verdict.
    pub(super) async fn reconsider(&self, route: &Route) {
        let settled = self.settled.notified();
        if self.doubt(route, Doubt::Silence) {
            let verdict = route.abandoned.run_until_cancelled(settled);
            let _ = timeout(self.timeouts().exchange(), verdict).await;
        }
    }
}
