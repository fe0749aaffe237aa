//! What all live requests share.

use std::sync::Arc;

use http::StatusCode;

use super::overlong::Overlong;
use crate::answer::{Answer, Refusal};
use crate::body::{Payload, Reply};
use crate::cache::{Documents, Objects, Views};
use crate::message::Fetched;
use crate::request::Request;
use crate::settle::Gate;
use crate::source::documents;
use crate::source::refusals::Refusals;
use crate::source::server::Server;

pub(in crate::source) struct Live {
    server: Arc<Server>,
    refusals: Refusals,
    pub(in crate::source) objects: Arc<Objects>,
    pub(in crate::source) views: Arc<Views>,
    pub(in crate::source) overlong: Arc<Overlong>,
    pub(super) documents: Arc<Documents>,
    pub(super) gate: Gate,
}

impl Live {
    pub(in crate::source) fn new(
        server: Arc<Server>,
        objects: Arc<Objects>,
        views: Arc<Views>,
        documents: Arc<Documents>,
        gate: Gate,
    ) -> Self {
        Self {
            refusals: Refusals::new(server.clone(), views.clone(), documents.clone()),
            server,
            objects,
            views,
            overlong: Arc::default(),
            documents,
            gate,
        }
    }

    /// The head of the response to a GET.
    pub(in crate::source) async fn read(
        &self,
        request: &Request,
        is_cached: impl Fn() -> bool + Send + Sync,
    ) -> Option<Reply> {
        let reply = self.server.read(request, is_cached).await?;
        self.heed(request, reply.status()).await;
        Some(reply)
    }

    /// A request that only the API server can answer.
    pub(super) async fn send(&self, request: &Request, payload: Payload) -> Result<Reply, Refusal> {
        let reply = self.server.send(request, payload).await;
        let reply = reply.ok_or_else(|| request.caller.unavailable())?;
        self.heed(request, reply.status()).await;
        Ok(reply)
    }

    pub(in crate::source) async fn pass_on(
        &self,
        request: &Request,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        Ok(self.send(request, payload).await?.into())
    }

    pub(in crate::source) async fn discovery(
        &self,
        request: &Request,
        is_cached: impl Fn() -> bool + Send + Sync,
    ) -> Option<Fetched> {
        let fetched = Fetched::read(self.read(request, is_cached).await?).await?;
        documents::record_discovery(&self.documents, request, &fetched);
        Some(fetched)
    }

    async fn heed(&self, request: &Request, status: StatusCode) {
        // The node's rights follow its pods, whose deletion it has not been shown yet.
        let is_deferred = || request.caller.is_node() && self.gate.is_closed();
        if status == StatusCode::FORBIDDEN && !is_deferred() {
            Box::pin(self.refusals.heed(request)).await;
        }
    }
}
