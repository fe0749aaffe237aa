//! Takes each of the kubelet's requests for its lease as proof of life, and answers it in time.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_proto::names::LEASE_NAMESPACE;
use holdfast_wire::request::ApiRequest;
use http::request::Parts;
use http::{Method, StatusCode};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::body as lease_body;
use super::courier::{Action, Courier};
use super::memory::Memory;
use crate::answer::Answer;
use crate::body::Payload;
use crate::heartbeat::{Outcome, ProxyEnd, Renewal};
use crate::message::{self, Fetched};
use crate::request::Request;
use crate::settle::Gate;
use crate::supervisor;
use crate::uplink::Channel;

/// A kubelet waits this long, or for its lease's duration, unless its request says otherwise.
const KUBELET_TIMEOUT: Duration = Duration::from_secs(10);
/// Renewals go on up a link whose answers are stuck in a queue on their way down.
const MOST_UNDER_WAY: usize = 8;
/// A hub that thaws finds the request of a kubelet that may have died since. Within this time it
/// also finds the connection closed, which ends the request before it counts as proof of life.
const HANG_UP_SHOWS: Duration = Duration::from_millis(20);

pub(crate) struct OwnLease {
    courier: Arc<Courier>,
    memory: Arc<Memory>,
    heartbeat: ProxyEnd,
    gate: Gate,
    room: Arc<Semaphore>,
}

impl OwnLease {
    /// `channel` carries nothing else.
    pub(crate) fn new(
        node_name: &str,
        state_dir: &Path,
        channel: Channel,
        heartbeat: ProxyEnd,
        gate: Gate,
    ) -> Self {
        let memory = Arc::new(Memory::new(node_name, state_dir));
        Self {
            courier: Arc::new(Courier {
                channel,
                memory: memory.clone(),
                heartbeat: heartbeat.clone(),
            }),
            memory,
            heartbeat,
            gate,
            room: Arc::new(Semaphore::new(MOST_UNDER_WAY)),
        }
    }

    /// What a request by the node does to its own lease, if anything.
    pub(in crate::source) fn recognize(
        &self,
        request: &Request,
        payload: &Payload,
    ) -> Option<Action> {
        let (ApiRequest::Get(target) | ApiRequest::Write(target)) = &request.asks else {
            return None;
        };
        if !request.caller.is_node()
            || !target.resource.is("coordination.k8s.io/v1", "leases")
            || target.namespace != LEASE_NAMESPACE
        {
            return None;
        }
        let own = &self.memory.node_name;
        match (&request.head.method, target.name.as_str()) {
            (&Method::GET, name) if name == own => Some(Action::Read),
            (&Method::PUT | &Method::POST, _) => {
                let (encoding, body) =
                    (message::encoding(&request.head.headers)?, payload.bytes()?);
                let facts = lease_body::read(encoding, body).filter(|facts| facts.name == *own)?;
                Some(Action::Renew(encoding, body.clone(), facts))
            }
            _ => None,
        }
    }

    pub(in crate::source) async fn answer(&self, request: &Request, action: Action) -> Answer {
        let renewal = match &action {
            Action::Read => None,
            Action::Renew(.., facts) => Some(facts),
        };
        sleep(HANG_UP_SHOWS).await;
        let duration = self.memory.duration(renewal);
        renewal.inspect(|facts| self.memory.note_claim(facts));
        self.prove_life(duration, None);
        let mut delivery = pin!(self.deliver(&request.head, &action));
        // The last renewal took half a round trip to arrive, so the lease has that much more time.
        let late = async {
            sleep(self.courier.channel.timeouts().round_trip() / 2).await;
            self.prove_life(duration, Some(Outcome::Pending));
        };
        let waiting = async {
            tokio::select! {
                biased;
                fetched = &mut delivery => fetched,
                () = late, if renewal.is_some() => delivery.await,
            }
        };
        let fetched = timeout(time_to_answer(&request.head, duration), waiting).await;
        let fetched = fetched.ok().flatten();
        sleep(HANG_UP_SHOWS).await;
        self.prove_life(duration, fetched.is_none().then_some(Outcome::NotStored));
        match (fetched, &action) {
            (Some(fetched), _) => fetched.reply.into(),
            (None, Action::Read) => self.memory.local_lease(),
            (None, Action::Renew(encoding, original, _)) => {
                let echo =
                    Answer::document(Timestamp::now(), encoding.media_type(), original.clone());
                match request.head.method {
                    Method::POST => echo.with_status(StatusCode::CREATED),
                    _ => echo,
                }
            }
        }
    }

    /// The work goes on if this is dropped. Its end is then news of the lease, not of the kubelet.
    async fn deliver(&self, head: &Parts, action: &Action) -> Option<Fetched> {
        let is_behind = self.room.available_permits() < MOST_UNDER_WAY;
        let place = self.room.clone().try_acquire_owned().ok()?;
        let (courier, head, action) = (self.courier.clone(), head.clone(), action.clone());
        let gate = self.gate.clone();
        let (answer, answered) = tokio::sync::oneshot::channel();
        supervisor::short_lived(async move {
            let next_route = courier.channel.next_route();
            let fetched = courier.deliver(head.clone(), &action, is_behind).await;
            let has_failed = fetched.is_none() && head.method == Method::PUT;
            report(&courier, &gate, &action, fetched.as_ref());
            drop((place, answer.send(fetched)));
            // Else the node would miss a renewal on its way to a relay. The first may have arrived
            // all the same, which a patch does not mind.
            let interval = courier.memory.duration(None) / 4;
            if has_failed && timeout(interval, next_route).await == Ok(true) {
                let fetched = courier.deliver(head, &action, true).await;
                if fetched
                    .as_ref()
                    .is_some_and(|it| it.reply.status().is_success())
                {
                    report(&courier, &gate, &action, fetched.as_ref());
                }
            }
        });
        answered.await.ok()?
    }

    /// Tells the pool that the kubelet lives. With no `outcome`, the lease stands as it did.
    fn prove_life(&self, lease_duration: Duration, outcome: Option<Outcome>) {
        self.heartbeat.renewals.send_modify(|latest| {
            let outcome = outcome.or(latest.map(|latest| latest.outcome));
            *latest = Some(Renewal {
                at: Instant::now(),
                lease_duration,
                outcome: outcome.unwrap_or(Outcome::Pending),
            });
        });
    }
}

/// Tells the pool and the gate what has become of a request.
fn report(courier: &Courier, gate: &Gate, action: &Action, fetched: Option<&Fetched>) {
    let outcome = match (action, fetched.map(|fetched| fetched.reply.status())) {
        (Action::Renew(.., facts), Some(status)) if status.is_success() => {
            gate.note_renewal(courier.memory.duration(Some(facts)));
            Outcome::Stored
        }
        (Action::Read, Some(StatusCode::OK | StatusCode::NOT_FOUND)) => return,
        _ => Outcome::NotStored,
    };
    courier.heartbeat.renewals.send_modify(|latest| {
        *latest = latest.map(|latest| Renewal { outcome, ..latest });
    });
}

/// Three quarters of the time for which the kubelet waits.
fn time_to_answer(head: &Parts, lease_duration: Duration) -> Duration {
    let mut query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let stated = query.find(|(key, _)| key == "timeout");
    let stated = stated.and_then(|(_, value)| humantime::parse_duration(&value).ok());
    let stated = stated
        .filter(|stated| !stated.is_zero())
        .unwrap_or(KUBELET_TIMEOUT);
    stated.min(KUBELET_TIMEOUT).min(lease_duration) * 3 / 4
}
