//! Leader election on a Lease, timed by each replica's monotonic clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::error::cause;

const LEASE_NAME: &str = "holdfast-ctrl";
/// A standby takes over once the lease has not changed for this long.
pub const LEASE_DURATION: Duration = Duration::from_secs(6);
/// A leader writes for this long after it began its last successful renewal.
const TERM: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_secs(1);
/// Hubs may have given up on an API server that took this long.
const SLOW_ROUND: Duration = Duration::from_secs(3);
const ROUND_TIMEOUT: Duration = Duration::from_secs(4);

/// Whether this replica may write. It runs out by itself, also while the process is frozen.
#[derive(Clone, Default)]
pub struct Leadership {
    standing: Arc<Mutex<Standing>>,
    news: Arc<Mutex<News>>,
    also_when_vacant: bool,
}

/// What the election, which asks once a second, has noticed of the API server.
#[derive(Default)]
pub struct News {
    /// It did not answer, or answered late.
    pub was_away: bool,
    /// The lease's version went back, as after a restore of etcd.
    pub went_back: bool,
}

#[derive(Default)]
struct Standing {
    leads_until: Option<Instant>,
    /// When another replica was last seen to renew the lease.
    rival_seen: Option<Instant>,
}

impl Leadership {
    pub fn is_held(&self) -> bool {
        let standing = self.standing.lock();
        let vacant = standing
            .rival_seen
            .is_none_or(|seen| seen.elapsed() >= LEASE_DURATION);
        standing
            .leads_until
            .is_some_and(|until| Instant::now() < until)
            || (self.also_when_vacant && vacant)
    }

    /// The same, but also held while no other replica is seen to lead, as when the API server is
    /// too slow for any election. It is for writes that are harmless twice and must not be missed.
    pub fn or_vacant(&self) -> Self {
        Self {
            also_when_vacant: true,
            ..self.clone()
        }
    }

    /// What was noticed since the last call.
    pub fn take_news(&self) -> News {
        std::mem::take(&mut self.news.lock())
    }
}

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    leadership: Leadership,
    /// The lease's last resourceVersion, and when that was first seen.
    observed: Option<(Option<String>, Instant)>,
    latest_version: u64,
    /// The replica that holds the lease, if it is another.
    pub rival: Option<String>,
    /// Why the last round failed.
    pub failure: Option<String>,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            identity,
            leadership: Leadership::default(),
            observed: None,
            latest_version: 0,
            rival: None,
            failure: None,
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Campaigns, or renews, for ever.
    pub async fn campaign(&mut self) -> std::convert::Infallible {
        let mut led = false;
        loop {
            let began = Instant::now();
            let outcome = timeout(ROUND_TIMEOUT, self.round()).await;
            let was_answered = match &outcome {
                Ok(Err(kube::Error::Api(status))) => status.code < 429,
                other => matches!(other, Ok(Ok(()))),
            };
            self.leadership.news.lock().was_away |= !was_answered || began.elapsed() > SLOW_ROUND;
            let failure = match outcome {
                Ok(Ok(())) => None,
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => None,
                Ok(Err(error)) => Some(cause(&error)),
                Err(_) => Some("no answer in time".to_owned()),
            };
            if let (Some(failure), None) = (&failure, &self.failure) {
                tracing::warn!("cannot take part in the election: {failure}; trying again");
            }
            self.failure = failure;
            match (std::mem::replace(&mut led, self.leadership.is_held()), led) {
                (false, true) => tracing::info!("{} leads", self.identity),
                (true, false) => tracing::info!("{} no longer leads", self.identity),
                _ => {}
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn round(&mut self) -> Result<(), kube::Error> {
        let began = Instant::now();
        let mut lease = self.leases.get_opt(LEASE_NAME).await?.unwrap_or_default();
        let version = lease.metadata.resource_version.clone();
        if let Some(number) = version.as_ref().and_then(|it| it.parse().ok()) {
            let latest = std::mem::replace(&mut self.latest_version, number);
            self.leadership.news.lock().went_back |= number < latest;
        }
        let unchanged = self.observed.take().filter(|(seen, _)| *seen == version);
        let (_, since) = self
            .observed
            .insert(unchanged.unwrap_or((version.clone(), Instant::now())));
        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            *self.leadership.standing.lock() = Standing {
                leads_until: None,
                rival_seen: Some(*since),
            };
            self.rival = spec
                .holder_identity
                .clone()
                .filter(|holder| !holder.is_empty());
            if self.rival.is_some() && began.saturating_duration_since(*since) < LEASE_DURATION {
                return Ok(());
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = i32::try_from(LEASE_DURATION.as_secs()).ok();
        lease.metadata.name = Some(LEASE_NAME.to_owned());
        let params = PostParams::default();
        match version {
            Some(_) => self.leases.replace(LEASE_NAME, &params, &lease).await?,
            None => self.leases.create(&params, &lease).await?,
        };
        self.rival = None;
        *self.leadership.standing.lock() = Standing {
            leads_until: Some(began + TERM),
            rival_seen: None,
        };
        Ok(())
    }

    /// Stops leading, and deletes the lease so that a standby need not wait for it to run out.
    pub async fn resign(self) -> Result<(), String> {
        self.leadership.standing.lock().leads_until = None;
        let release = async {
            let lease = self.leases.get_opt(LEASE_NAME).await?.unwrap_or_default();
            if lease.spec.and_then(|spec| spec.holder_identity) == Some(self.identity) {
                let unchanged = kube::api::Preconditions {
                    resource_version: lease.metadata.resource_version,
                    uid: None,
                };
                let params = DeleteParams::default().preconditions(unchanged);
                self.leases.delete(LEASE_NAME, &params).await?;
            }
            Ok::<_, kube::Error>(())
        };
        let released = timeout(ROUND_TIMEOUT, release)
            .await
            .map_err(|error| cause(&error))?;
        released.map_err(|error| cause(&error))
    }
}
