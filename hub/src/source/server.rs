//! Sends a request to the API server with its caller's own credential.

use std::collections::HashSet;
use std::sync::Arc;

use http::StatusCode;
use parking_lot::Mutex;

use crate::access::Credential;
use crate::body::{Payload, Reply};
use crate::cache::{Bearer, Credentials};
use crate::message::Fetched;
use crate::request::Request;
use crate::settle::Gate;
use crate::supervisor;
use crate::uplink::{self, Channel, Upstream};

pub(super) struct Server {
    upstream: Upstream,
    credentials: Arc<Credentials>,
    gate: Gate,
    /// Refused tokens that open the cache until the gate opens.
    reprieved: Arc<Mutex<HashSet<Bearer>>>,
}

impl Server {
    pub(super) fn new(upstream: Upstream, credentials: Arc<Credentials>, gate: Gate) -> Self {
        Self {
            upstream,
            credentials,
            gate,
            reprieved: Arc::default(),
        }
    }

    pub(super) fn channel(&self, request: &Request) -> &Channel {
        match request.caller.credential.uses_node_certificate() {
            true => self.upstream.as_node(),
            false => self.upstream.as_caller(),
        }
    }

    /// `None` if the API server cannot be reached.
    pub(super) async fn send(&self, request: &Request, payload: Payload) -> Option<Reply> {
        let sent = self.channel(request).send(&request.head, payload).await;
        self.heard(request, sent)
    }

    /// A GET. Also `None` if the server errs or stalls, and the cache can answer.
    pub(super) async fn read(
        &self,
        request: &Request,
        is_cached: impl Fn() -> bool + Send + Sync,
    ) -> Option<Reply> {
        let sent = self.channel(request).send_read(&request.head, is_cached);
        self.heard(request, sent.await)
    }

    /// Like [`Self::send`], and also `None` if the link fails under the body.
    pub(super) async fn fetch(&self, request: &Request, payload: Payload) -> Option<Fetched> {
        Fetched::read(self.send(request, payload).await?).await
    }

    /// Every response passes here, so that no token outlives its refusal.
    pub(super) fn heard<B>(
        &self,
        request: &Request,
        sent: Result<http::Response<B>, uplink::Error>,
    ) -> Option<http::Response<B>> {
        let path = request.head.uri.path();
        let reply =
            sent.inspect_err(|cause| tracing::debug!(%cause, path, "no answer from upstream"));
        let reply = reply.ok()?;
        if let Credential::Bearer(bearer) = request.caller.credential
            && reply.status() == StatusCode::UNAUTHORIZED
        {
            // The kubelet can get the pod no other, so to the pod the link is as good as down.
            if self.upstream.as_node().has_expired() && self.credentials.is_of_own_pod(bearer) {
                return None;
            }
            self.distrust(bearer);
        }
        Some(reply)
    }

    /// A pod's token may have expired in the outage, or died with a deletion that waits. If the
    /// link goes again before the pod has another, it needs this one for the cache.
    fn distrust(&self, bearer: Bearer) {
        if !(self.gate.is_closed() && self.credentials.is_of_own_pod(bearer)) {
            return self.credentials.distrust(bearer);
        }
        if self.reprieved.lock().insert(bearer) {
            let (gate, credentials) = (self.gate.clone(), self.credentials.clone());
            let reprieved = self.reprieved.clone();
            supervisor::short_lived(async move {
                gate.opened().await;
                credentials.distrust(bearer);
                reprieved.lock().remove(&bearer);
            });
        }
    }
}
