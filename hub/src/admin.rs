//! Health, metrics, status and the site's page. They hold no secret, and need no credential.

use std::sync::Arc;

use futures::FutureExt;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Mutex;

use crate::body::{self, Reply};
use crate::health::Vitals;
use crate::inspect::{self, Observer};
use crate::metrics::Metrics;

const TEXT: &str = "text/plain; charset=utf-8";
const NO_OUTSIDE_ASSETS: &str =
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Admin {
    observer: Arc<Observer>,
    metrics: Arc<Metrics>,
    vitals: Vitals,
    reporting: Arc<Mutex<()>>,
}

impl Admin {
    pub(crate) fn new(observer: Arc<Observer>, metrics: Arc<Metrics>, vitals: Vitals) -> Arc<Self> {
        Arc::new(Self {
            observer,
            metrics,
            vitals,
            reporting: Arc::default(),
        })
    }

    pub(crate) async fn answer(self: Arc<Self>, request: Parts) -> Reply {
        match request.uri.path() {
            _ if ![Method::GET, Method::HEAD].contains(&request.method) => {
                plain(StatusCode::METHOD_NOT_ALLOWED, "use GET")
            }
            "/healthz" | "/readyz" if let Some(problem) = self.vitals.problem() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, &problem)
            }
            "/readyz" if self.observer.cache.loaded().now_or_never().is_none() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "the cache is loading")
            }
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok"),
            "/status" => self.report(|admin| json(&admin.observer.status())).await,
            "/peers" => json(&self.observer.site.surveyor.survey().await),
            "/unwell" => json(&self.observer.site_api.unwell().await),
            "/" => self.page().await,
            "/metrics" => self.report(Self::metrics).await,
            _ => plain(
                StatusCode::NOT_FOUND,
                "there are /, /healthz, /readyz, /metrics, /peers, /status and /unwell",
            ),
        }
    }

    async fn page(self: Arc<Self>) -> Reply {
        let Observer { site, site_api, .. } = &*self.observer;
        let (peers, unwell) = tokio::join!(site.surveyor.survey(), site_api.unwell());
        let page = move |admin: &Self| {
            let page = inspect::page(&admin.observer.status(), &peers, &unwell, Timestamp::now());
            reply(StatusCode::OK, "text/html; charset=utf-8", page)
        };
        let mut reply = self.report(page).await;
        let headers = [
            (CONTENT_SECURITY_POLICY, NO_OUTSIDE_ASSETS),
            (CACHE_CONTROL, "no-store"),
        ];
        (reply.headers_mut())
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }

    fn metrics(&self) -> Reply {
        reply(
            StatusCode::OK,
            OPEN_METRICS,
            self.metrics.render(&self.observer),
        )
    }

    /// A report reads the whole cache, so it is made aside, one at a time, and `/healthz` never waits.
    async fn report(self: Arc<Self>, make: impl FnOnce(&Self) -> Reply + Send + 'static) -> Reply {
        let turn = self.reporting.clone().lock_owned().await;
        let made = tokio::task::spawn_blocking(move || (make(&self), turn).0).await;
        made.unwrap_or_else(|cause| plain(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()))
    }
}

fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, TEXT, format!("{text}\n"))
}

fn json(value: &impl Serialize) -> Reply {
    match serde_json::to_string_pretty(value) {
        Ok(text) => reply(StatusCode::OK, "application/json", text + "\n"),
        Err(cause) => plain(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()),
    }
}

fn reply(status: StatusCode, content_type: &'static str, text: String) -> Reply {
    let mut reply = Reply::new(body::whole(text));
    *reply.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}
