//! The hub's Prometheus metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use crate::cache::Health;
use crate::inspect::{Heartbeat, Observer, Status};
use crate::uplink::Uplink;

/// Who made a response.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Answered {
    Upstream,
    Cache,
    Refused,
}

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    requests: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    pub(crate) fn count(&self, answered: Answered) {
        let label = match answered {
            Answered::Upstream => "upstream",
            Answered::Cache => "cache",
            Answered::Refused => "refused",
        };
        self.requests.get_or_create(&[("answer", label)]).inc();
    }

    /// The counters, and the hub's state as gauges, in OpenMetrics text.
    pub(crate) fn render(&self, observer: &Observer) -> String {
        let status = &observer.status();
        let mut root = Registry::default();
        root.register_collector(Box::new(observer.site.addresses.clone()));
        let registry = root.sub_registry_with_prefix("holdfast_hub");
        registry.register(
            "requests",
            "API requests, by who answered them",
            self.requests.clone(),
        );
        for (name, help, value) in gauges(status) {
            registry.register(name, help, ConstGauge::new(value));
        }
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The hub's release", version);
        let expiries = status
            .certificates()
            .filter_map(|(name, certificate)| Some((name, certificate?.expires.as_second())));
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When each certificate that the hub has expires",
            labelled("certificate", expiries),
        );
        let gates = status
            .gates
            .iter()
            .map(|gate| (&*gate.condition, gate.open.into()));
        registry.register(
            "gate_open",
            "Whether each condition that admits pods is true",
            labelled("condition", gates),
        );
        let relay = (
            status.relayed_by.as_deref().unwrap_or_default(),
            status.relayed_by.is_some().into(),
        );
        registry.register(
            "relayed",
            "Whether a peer carries the API traffic, and which",
            labelled("via", [relay].into_iter()),
        );
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &root);
        text
    }
}

fn labelled<'a>(
    label: &'static str,
    values: impl Iterator<Item = (&'a str, i64)>,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.to_owned())]).set(value);
    }
    family
}

/// Each with its name and its help.
#[rustfmt::skip]
fn gauges(status: &Status) -> [(&'static str, &'static str, i64); 19] {
    let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    let (cache, pool) = (&status.cache, &status.pool);
    [
        ("uplink_up", "Whether the API server can be reached", (status.uplink == Uplink::Up).into()),
        ("changes_deferred", "Whether the cloud's changes wait until the uplink has held", status.outage.is_some_and(|outage| outage.defers_changes).into()),
        ("outage_flickers", "Returns of the uplink in this outage that did not hold", status.outage.map_or(0, |outage| outage.flickers.into())),
        ("kubelet_alive", "Whether the kubelet tries to renew its lease", (status.kubelet != Heartbeat::Silent).into()),
        ("cache_degraded", "Whether a restart would lose what the cache should hold", matches!(cache.health, Health::Degraded(_)).into()),
        ("cache_views", "Views in the cache", count(cache.views)),
        ("cache_objects", "Distinct objects in the cache", count(cache.objects)),
        ("cache_bytes", "Size of the cached objects after compression", count(cache.bytes)),
        ("cache_confirmed_timestamp_seconds", "When the API server last confirmed any view", cache.confirmed.map_or(0, |then| then.as_second())),
        ("queued_events", "Events that wait for the uplink", count(cache.queued_events)),
        ("pool_members", "Members of the node's pool", count(pool.members.len())),
        ("pool_dead_members", "Members that the pool has agreed are dead", count(pool.dead.len())),
        ("pool_unheard_members", "Members whose hubs do not answer this one", count(pool.unheard.len())),
        ("pool_has_leader", "Whether this hub knows a leader", pool.leader.is_some().into()),
        ("pool_leader", "Whether this hub leads", (pool.leader.as_ref() == Some(&status.node)).into()),
        ("site_leases_stalled", "Whether the pool decides Leases and this hub knows no leader of their log", status.site_leases.as_ref().is_some_and(|log| log.leader.is_none()).into()),
        ("relayed_peers", "Peers whose API traffic this hub carries", count(status.relaying_for.len())),
        ("shared_feeds", "Watches that readers on this node share", count(status.shared_feeds.len())),
        ("delegated_leases", "Peers whose leases this hub renews", count(pool.delegating_for.len())),
    ]
}
