//! Health endpoints and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::policy::{Hold, Verdict};
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::engine::Engine;
use crate::guard::Guard;
use crate::listener::{Response, respond};
use crate::pool_metrics::PoolMetrics;

const STUCK_AFTER: Duration = Duration::from_secs(30);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const VERDICTS: [&str; 7] = [
    "connected",
    "undecided",
    "delegated",
    "pool_disconnected",
    "autonomous",
    "lost",
    "unmanaged",
];

pub struct Admin {
    registry: Registry,
    guard: Arc<Guard>,
    last_pass: Mutex<Instant>,
    synced: Gauge,
    leader: Gauge,
    outstanding: Gauge,
    nodes: Family<[(&'static str, &'static str); 1], Gauge>,
    braked: Gauge,
    pools: PoolMetrics,
}

impl Admin {
    pub fn new(engine: &Engine, guard: Arc<Guard>) -> Self {
        let mut registry = Registry::with_prefix("holdfast_ctrl");
        let mut gauge = |name, help| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let synced = gauge("synced", "Whether every watched kind has been listed");
        let leader = gauge("leader", "Whether this replica leads");
        let outstanding = gauge(
            "outstanding_writes",
            "Writes that are wanted and not yet seen",
        );
        let braked = gauge(
            "braked_nodes",
            "Nodes past their time limit that the brake holds",
        );
        let pools = PoolMetrics::default();
        registry.register_collector(Box::new(pools.clone()));
        registry.register(
            "webhook_certificate_expiry_timestamp_seconds",
            "When the webhook's certificate expires",
            guard.expiry.clone(),
        );
        let nodes = Family::default();
        registry.register("nodes", "Nodes by verdict", nodes.clone());
        for (name, help, counter) in [
            (
                "lease_renewals",
                "Leases renewed as the last resort",
                &engine.renewals.stored,
            ),
            (
                "lease_renewal_failures",
                "Failed renewals of last resort",
                &engine.renewals.failed,
            ),
            (
                "lease_renewal_conflicts",
                "Renewals of last resort that found the lease changed",
                &engine.renewals.conflicts,
            ),
            (
                "write_conflicts",
                "Other writes that found their object changed",
                &engine.corrections.conflicts,
            ),
            (
                "writes",
                "Other writes that were stored",
                &engine.corrections.stored,
            ),
            (
                "write_failures",
                "Other writes that failed",
                &engine.corrections.failed,
            ),
            (
                "evictions_refused",
                "Evictions that the guard refused",
                &guard.refused,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        Self {
            registry,
            guard,
            last_pass: Mutex::new(Instant::now()),
            synced,
            leader,
            outstanding,
            nodes,
            braked,
            pools,
        }
    }

    /// `outstanding` is `None` on a standby.
    pub fn handle_pass(&self, engine: &Engine, outstanding: Option<usize>) {
        *self.last_pass.lock() = Instant::now();
        self.synced.set(engine.model.is_complete().into());
        self.leader.set(outstanding.is_some().into());
        self.outstanding
            .set(outstanding.and_then(|n| n.try_into().ok()).unwrap_or(0));
        let now = engine.now();
        let mut counts = BTreeMap::from(VERDICTS.map(|verdict| (verdict, 0)));
        for ruling in engine
            .model
            .nodes
            .keys()
            .filter_map(|node| engine.model.judge.ruling(now, node))
        {
            *counts.entry(label(ruling.verdict)).or_default() += 1;
        }
        for (verdict, count) in counts {
            self.nodes.get_or_create(&[("verdict", verdict)]).set(count);
        }
        let model = &engine.model;
        let braked = model
            .nodes
            .keys()
            .filter(|node| model.judge.is_braked(now, node));
        self.braked
            .set(braked.count().try_into().unwrap_or(i64::MAX));
        self.pools.handle_pass(model);
    }

    pub fn answer(&self, path: &str) -> Response {
        let (status, text) = match path {
            "/metrics" => return self.metrics(),
            "/healthz" if self.last_pass.lock().elapsed() > STUCK_AFTER => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the control loop is stuck\n",
            ),
            "/readyz" if self.synced.get() == 0 => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the cluster has not been listed yet\n",
            ),
            "/readyz" if !self.guard.has_certificate() => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the webhook has no certificate yet\n",
            ),
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n"),
            _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n"),
        };
        respond(status, "text/plain", text)
    }

    fn metrics(&self) -> Response {
        let mut text = String::new();
        match prometheus_client::encoding::text::encode(&mut text, &self.registry) {
            Ok(()) => respond(StatusCode::OK, OPEN_METRICS, text),
            Err(error) => respond(
                StatusCode::INTERNAL_SERVER_ERROR,
                "text/plain",
                error.to_string(),
            ),
        }
    }
}

fn label(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Connected => "connected",
        Verdict::Undecided => "undecided",
        Verdict::Held(Hold::Delegated) => "delegated",
        Verdict::Held(Hold::PoolDisconnected) => "pool_disconnected",
        Verdict::Held(Hold::Autonomous | Hold::AutonomousDead) => "autonomous",
        Verdict::Lost(_) => "lost",
        Verdict::Unmanaged => "unmanaged",
    }
}
