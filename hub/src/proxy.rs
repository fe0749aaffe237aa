//! The one way that an API request takes. No stage knows this module, and none calls another.
//!
//! A new feature joins as a source or as a rewriter.

use std::sync::Arc;

use hyper::body::Incoming;

use crate::access::Access;
use crate::answer::{Origin, Refusal};
use crate::body::{self, Reply};
use crate::cache::Cache;
use crate::encode;
use crate::listener::Arrival;
use crate::metrics::{Answered, Metrics};
use crate::request::{self, Request};
use crate::rewrite::Rewriters;
use crate::source::Sources;

pub(crate) struct Proxy {
    pub(crate) cache: Arc<Cache>,
    pub(crate) access: Access,
    pub(crate) sources: Sources,
    pub(crate) rewriters: Rewriters,
    pub(crate) metrics: Arc<Metrics>,
}

impl Proxy {
    pub(crate) async fn serve(self: Arc<Self>, arrival: Arrival, body: Incoming) -> Reply {
        // The query of an exec is a command line, which may hold a password.
        if !arrival.head.uri.path().ends_with("/exec") {
            tracing::debug!(method = %arrival.head.method, target = %arrival.head.uri, "request");
        }
        let (reply, answered) = match self.answer(arrival, body).await {
            Ok((reply, Origin::Server)) => (reply, Answered::Upstream),
            Ok((reply, Origin::Cache(_))) => (reply, Answered::Cache),
            Err(refusal) => (encode::refusal(&refusal), Answered::Refused),
        };
        self.metrics.count(answered);
        reply
    }

    async fn answer(&self, arrival: Arrival, body: Incoming) -> Result<(Reply, Origin), Refusal> {
        let caller = self.access.admit(&arrival, self.cache.loaded()).await?;
        let mut request = Request::new(caller, arrival.head);
        request.upgrade = arrival.upgrade;
        let payload = request::read_body(body).await?;
        let answer = self.sources.answer(&request, payload).await?;
        let answer = self.rewriters.apply(&request, answer).await?;
        let origin = answer.origin;
        let reply = encode::answer(&request, answer).await?;
        Ok((
            reply.map(|body| body::holding(body, request.caller)),
            origin,
        ))
    }
}
