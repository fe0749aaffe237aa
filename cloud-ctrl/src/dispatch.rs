//! Sends writes side by side, one at a time for each object.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::policy::pace::{CONCURRENCY, MAX_PENDING, MAX_WAIT};
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::election::Leadership;
use crate::error::cause;
use crate::reconcile::{Outcome, Request};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
const FORGET_AFTER: Duration = Duration::from_secs(60);

enum Sent {
    Stored,
    /// It was not sent in time.
    Dropped,
    /// The object has changed, which the watch is about to show.
    Outdated,
    Failed(String),
}

struct Attempt {
    version: String,
    /// `None` while it is under way.
    retry_at: Option<Instant>,
    failures: u32,
}

/// One queue of writes. Lease renewals have their own, and so never wait for anything else.
pub struct Lane {
    client: Client,
    leadership: Leadership,
    max_backoff: Duration,
    slots: Arc<Semaphore>,
    pending: JoinSet<(Request, Sent)>,
    attempts: HashMap<String, Attempt>,
    pub stored: Counter,
    pub failed: Counter,
}

impl Lane {
    pub fn new(client: Client, leadership: Leadership, max_backoff: Duration) -> Self {
        Self {
            client,
            leadership,
            max_backoff,
            slots: Arc::new(Semaphore::new(CONCURRENCY)),
            pending: JoinSet::new(),
            attempts: HashMap::new(),
            stored: Counter::default(),
            failed: Counter::default(),
        }
    }

    /// Starts the write unless the lane is full or its object has just been tried. The caller
    /// offers it again for as long as it is wanted.
    pub fn offer(&mut self, request: Request) {
        let last = self.attempts.get(&request.object);
        let free = last.is_none_or(|last| {
            last.retry_at
                .is_some_and(|at| last.version != request.version || at <= Instant::now())
        });
        if !free || self.pending.len() >= MAX_PENDING {
            return;
        }
        let attempt = Attempt {
            version: request.version.clone(),
            retry_at: None,
            failures: last.map_or(0, |last| last.failures),
        };
        self.attempts.insert(request.object.clone(), attempt);
        let (client, leadership, slots) = (
            self.client.clone(),
            self.leadership.clone(),
            self.slots.clone(),
        );
        let offered = Instant::now();
        self.pending.spawn(async move {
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
            let Some(attempt) = self.attempts.get_mut(&request.object) else {
                continue;
            };
            let pause = match sent {
                Sent::Dropped => Duration::ZERO,
                Sent::Outdated => RETRY,
                Sent::Stored => {
                    self.stored.inc();
                    attempt.failures = 0;
                    outcomes.extend(request.outcome);
                    RETRY * 2
                }
                Sent::Failed(cause) => {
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
        Ok(Err(error)) => Sent::Failed(cause(&error)),
        Err(_) => Sent::Failed("no answer in time".to_owned()),
    }
}
