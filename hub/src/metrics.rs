//! The hub's Prometheus metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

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

    /// The counters and `gauges`, each a name, a help text and a value, as OpenMetrics text.
    pub(crate) fn render(&self, gauges: &[(&str, &str, i64)]) -> String {
        let mut registry = Registry::with_prefix("holdfast_hub");
        registry.register(
            "requests",
            "API requests, by who answered them",
            self.requests.clone(),
        );
        for &(name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
