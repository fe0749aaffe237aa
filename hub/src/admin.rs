//! Health, metrics and status. They hold no secret, and need no credential.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use serde::Serialize;

use crate::body;
use crate::cache::Health;
use crate::inspect::Observer;
use crate::metrics::Metrics;
use crate::proxy::Reply;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub(crate) struct Admin {
    pub(crate) observer: Arc<Observer>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Admin {
    pub(crate) async fn answer(self, request: Parts) -> Reply {
        let observer = &self.observer;
        let plain = |status, text: &str| reply(status, TEXT, format!("{text}\n"));
        match request.uri.path() {
            _ if ![Method::GET, Method::HEAD].contains(&request.method) => {
                plain(StatusCode::METHOD_NOT_ALLOWED, "use GET")
            }
            "/healthz" | "/readyz" if let Some(task) = crate::supervisor::ended() => plain(
                StatusCode::SERVICE_UNAVAILABLE,
                &format!("the task \"{task}\" has ended"),
            ),
            "/healthz" | "/readyz" if !observer.is_healthy() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "the pool's task is stuck")
            }
            "/readyz" if observer.cache.status().health == Health::Loading => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "the cache is loading")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok"),
            "/status" => json(&observer.status()),
            "/peers" => json(&observer.site.surveyor.survey().await),
            "/metrics" => reply(StatusCode::OK, OPEN_METRICS, self.metrics.render(observer)),
            _ => plain(
                StatusCode::NOT_FOUND,
                "there are /healthz, /readyz, /metrics, /peers and /status",
            ),
        }
    }
}

fn json(value: &impl Serialize) -> Reply {
    match serde_json::to_string_pretty(value) {
        Ok(text) => reply(StatusCode::OK, "application/json", text + "\n"),
        Err(cause) => reply(
            StatusCode::INTERNAL_SERVER_ERROR,
            TEXT,
            format!("{cause}\n"),
        ),
    }
}

fn reply(status: StatusCode, content_type: &'static str, text: String) -> Reply {
    let mut reply = Reply::new(body::whole(text));
    *reply.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}
