//! Sends writes side by side, one at a time for each object or subresource.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::policy::pace::{CONCURRENCY, Class, MAX_WAIT};
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::election::Leadership;
use crate::error::cause;
use crate::reconcile::{Outcome, Request, Verb, pod_at};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
const FORGET_AFTER: Duration = Duration::from_secs(60);
/// A watch that works has shown the object's new version by then.
const BLIND_AFTER: Duration = Duration::from_secs(10);

enum Sent {
    Stored,
    /// It was not sent in time.
    Dropped,
    /// The object has changed, which the watch is about to show.
    Outdated,
    /// The API server will not have it, or a webhook for it fails.
    Refused(String),
    Failed(String),
}

struct Attempt {
    version: String,
    /// `None` while it is under way.
    retry_at: Option<Instant>,
    failures: u32,
    /// Since when writes on `version` have conflicted.
    outdated_since: Option<Instant>,
    refusal: Option<String>,
}

/// One queue of writes. Lease renewals have their own, and so never wait for anything else.
pub struct Lane {
    client: Client,
    leadership: Leadership,
    max_backoff: Duration,
    slots: Arc<Semaphore>,
    /// The shares of those that writes to pods may take, the narrower first.
    pod_slots: [Arc<Semaphore>; 2],
    /// While the renewals of nodes' leases lag, writes that can wait do.
    pub gives_way: bool,
    pending: JoinSet<(Request, Sent)>,
    attempts: HashMap<(String, &'static str), Attempt>,
    is_blind: bool,
    pub stored: Counter,
    pub failed: Counter,
    pub conflicts: Counter,
}

impl Lane {
    pub fn new(client: Client, leadership: Leadership, max_backoff: Duration) -> Self {
        Self {
            client,
            leadership,
            max_backoff,
            slots: Arc::new(Semaphore::new(CONCURRENCY)),
            pod_slots: [true, false].map(|can_wait| {
                let class = Class {
                    is_to_pod: true,
                    can_wait,
                };
                Arc::new(Semaphore::new(class.share(CONCURRENCY)))
            }),
            gives_way: false,
            pending: JoinSet::new(),
            attempts: HashMap::new(),
            is_blind: false,
            stored: Counter::default(),
            failed: Counter::default(),
            conflicts: Counter::default(),
        }
    }

    /// Starts the write unless the lane is full or its object has just been tried. The caller
    /// offers it again for as long as it is wanted.
    pub fn offer(&mut self, request: Request) {
        let class = Class {
            is_to_pod: pod_at(&request.object).is_some(),
            can_wait: false,
        };
        self.offer_as(class, request);
    }

    pub fn has_room(&self, class: Class) -> bool {
        self.pending.len() < class.room(self.gives_way)
    }

    pub fn offer_as(&mut self, class: Class, request: Request) {
        let key = (request.object.clone(), request.subresource);
        let last = self.attempts.get(&key);
        let free = last.is_none_or(|last| {
            last.retry_at
                .is_some_and(|at| last.version != request.version || at <= Instant::now())
        });
        if !free || !self.has_room(class) {
            return;
        }
        let attempt = Attempt {
            version: request.version.clone(),
            retry_at: None,
            failures: last.map_or(0, |last| last.failures),
            outdated_since: (last.filter(|last| last.version == request.version))
                .and_then(|last| last.outdated_since),
            refusal: last.and_then(|last| last.refusal.clone()),
        };
        self.attempts.insert(key, attempt);
        let (client, leadership, slots) = (
            self.client.clone(),
            self.leadership.clone(),
            self.slots.clone(),
        );
        let shares = match (class.is_to_pod, class.can_wait) {
            (false, _) => Vec::new(),
            (true, can_wait) => self.pod_slots[usize::from(!can_wait)..].to_vec(),
        };
        let offered = Instant::now();
        self.pending.spawn(async move {
            let mut permits = Vec::new();
            for share in &shares {
                permits.push(share.acquire().await);
            }
            let _slot = slots.acquire().await;
            let sent = if offered.elapsed() < MAX_WAIT && leadership.is_held() {
                send(&client, &request).await
            } else {
                Sent::Dropped
            };
            (request, sent)
        });
    }

    /// Takes in the writes that have ended, and returns what there is to tell.
    pub fn collect(&mut self) -> Vec<Outcome> {
        let now = Instant::now();
        let mut outcomes = Vec::new();
        while let Some(Ok((request, sent))) = self.pending.try_join_next() {
            let key = (request.object.clone(), request.subresource);
            let Some(attempt) = self.attempts.get_mut(&key) else {
                continue;
            };
            if let Sent::Refused(cause) = &sent {
                attempt.refusal.get_or_insert_with(|| cause.clone());
            }
            let pause = match sent {
                Sent::Dropped => Duration::ZERO,
                Sent::Outdated => {
                    self.conflicts.inc();
                    let since = *attempt.outdated_since.get_or_insert(now);
                    self.is_blind |= request.verb != Verb::Create && now - since > BLIND_AFTER;
                    RETRY
                }
                Sent::Stored => {
                    self.stored.inc();
                    (attempt.failures, attempt.refusal) = (0, None);
                    outcomes.extend(request.outcome);
                    RETRY * 2
                }
                Sent::Refused(cause) | Sent::Failed(cause) => {
                    self.failed.inc();
                    if attempt.failures == 0 {
                        tracing::warn!("cannot write {}: {cause}; trying again", request.object);
                    }
                    attempt.failures = attempt.failures.saturating_add(1);
                    RETRY.saturating_mul(attempt.failures).min(self.max_backoff)
                }
            };
            attempt.retry_at = Some(now + pause);
        }
        self.attempts
            .retain(|_, attempt| attempt.retry_at.is_none_or(|at| now < at + FORGET_AFTER));
        outcomes
    }

    /// [`Self::collect`], for a lane whose writes make no Events.
    pub fn collect_and_log(&mut self) {
        for outcome in self.collect() {
            if let Outcome::Log(line) = outcome {
                tracing::info!("{line}");
            }
        }
    }

    /// The objects whose last write was refused, each with the API server's words.
    pub fn refusals(&self) -> impl Iterator<Item = (&str, &str)> {
        let attempts = self.attempts.iter();
        attempts.filter_map(|((object, _), it)| Some((object.as_str(), it.refusal.as_deref()?)))
    }

    /// Whether, since the last call, a write has gone on conflicting with a change that no watch shows.
    pub fn take_blindness(&mut self) -> bool {
        std::mem::take(&mut self.is_blind)
    }
}

async fn send(client: &Client, request: &Request) -> Sent {
    let http = match request.to_http() {
        Ok(http) => http,
        Err(error) => return Sent::Failed(cause(&error)),
    };
    match timeout(REQUEST_TIMEOUT, client.request_text(http)).await {
        Ok(Ok(_)) => Sent::Stored,
        Ok(Err(kube::Error::Api(status))) if status.is_conflict() || status.code == 404 => {
            Sent::Outdated
        }
        Ok(Err(kube::Error::Api(status)))
            if matches!(status.code, 400 | 403 | 422) || status.message.contains("webhook") =>
        {
            Sent::Refused(status.message)
        }
        Ok(Err(error)) => Sent::Failed(cause(&error)),
        Err(_) => Sent::Failed("no answer in time".to_owned()),
    }
}
