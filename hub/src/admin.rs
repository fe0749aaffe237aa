//! Health, metrics and status. They hold no secret, and need no credential.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use serde_json::json;

use crate::body;
use crate::cache::{Cache, Health};
use crate::metrics::Metrics;
use crate::node_credential::{EXPIRY_REMEDY, NodeCredential};
use crate::proxy::Reply;
use crate::site::Site;
use crate::uplink::{Uplink, Upstream};

const TEXT: &str = "text/plain; charset=utf-8";

pub(crate) struct Admin {
    pub(crate) credential: Arc<NodeCredential>,
    pub(crate) upstream: Upstream,
    pub(crate) cache: Arc<Cache>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) site: Site,
    pub(crate) router: Arc<crate::proxy::Router>,
}

impl Admin {
    pub(crate) fn answer(&self, method: &Method, path: &str) -> Reply {
        let (status, content_type, text) = match path {
            _ if ![Method::GET, Method::HEAD].contains(method) => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into())
            }
            "/readyz" if self.cache.status().health == Health::Loading => (
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                "the cache is loading\n".into(),
            ),
            "/healthz" | "/readyz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/status" => (
                StatusCode::OK,
                "application/json",
                format!("{:#}\n", self.status()),
            ),
            "/metrics" => (
                StatusCode::OK,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
                self.metrics(),
            ),
            _ => (
                StatusCode::NOT_FOUND,
                TEXT,
                "there are /healthz, /readyz, /metrics and /status\n".into(),
            ),
        };
        let mut reply = Reply::new(body::whole(text));
        *reply.status_mut() = status;
        reply
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        reply
    }

    fn status(&self) -> serde_json::Value {
        let server = self.upstream.server();
        json!({
            "node": self.credential.node_name(),
            "version": env!("CARGO_PKG_VERSION"),
            "uplink": *self.upstream.state().borrow(),
            "server": server.as_ref().ok(),
            "uplinkProblem": server.as_ref().err(),
            "nodeCertificate": {
                "expires": self.credential.expires(),
                "problem": self.credential.has_expired().then_some(EXPIRY_REMEDY),
            },
            "servesPods": self.site.serving_certificate.borrow().is_some(),
            "cache": self.cache.status(),
            "pool": *self.site.status.borrow(),
            "routing": self.router.status(),
        })
    }

    fn metrics(&self) -> String {
        let cache = self.cache.status();
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        self.metrics.render(&[
            (
                "uplink_up",
                "Whether the API server can be reached",
                (*self.upstream.state().borrow() == Uplink::Up).into(),
            ),
            (
                "cache_degraded",
                "Whether a restart would lose what the cache should hold",
                matches!(cache.health, Health::Degraded(_)).into(),
            ),
            ("cache_views", "Views in the cache", count(cache.views)),
            (
                "cache_objects",
                "Distinct objects in the cache",
                count(cache.objects),
            ),
            (
                "cache_bytes",
                "Size of the cached objects after compression",
                count(cache.bytes),
            ),
            (
                "queued_events",
                "Events that wait for the uplink",
                count(cache.queued_events),
            ),
            (
                "node_certificate_expiry_timestamp_seconds",
                "When the node's client certificate expires",
                self.credential.expires().as_second(),
            ),
        ])
    }
}
