//! Sends a write to the API server, and else finds who can answer it.

use std::sync::Arc;

use holdfast_wire::request::Target;
use http::StatusCode;
use http::header::CONTENT_LENGTH;

use super::kubelet::KubeletWrites;
use super::repeats::{self, Repeats};
use super::shutdown::{self, Shutdown};
use super::stand_in::StandIn;
use super::unchanged::{self, Unchanged};
use super::write::Write;
use crate::answer::{Answer, Content, Refusal};
use crate::body::{Payload, Reply};
use crate::cache::{Cache, Identity};
use crate::message::{self, Fetched};
use crate::request::Request;
use crate::source::events::EventQueue;
use crate::source::live::Live;

pub(in crate::source) struct Writes {
    live: Arc<Live>,
    cache: Arc<Cache>,
    repeats: Repeats,
    unchanged: Unchanged,
    kubelet: KubeletWrites,
    shutdown: Shutdown,
    stand_in: StandIn,
}

impl Writes {
    pub(in crate::source) fn new(
        live: Arc<Live>,
        queue: Arc<EventQueue>,
        stand_in: StandIn,
    ) -> Self {
        let cache = stand_in.cache.clone();
        Self {
            repeats: Repeats(cache.clone()),
            kubelet: KubeletWrites {
                views: cache.views.clone(),
                queue: queue.clone(),
            },
            unchanged: Unchanged {
                cache: cache.clone(),
                queue,
            },
            shutdown: Shutdown::default(),
            live,
            cache,
            stand_in,
        }
    }

    /// The API server's own answer. What a later outage needs of it is kept.
    pub(in crate::source) async fn send(
        &self,
        request: &Request,
        target: &Target,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        let write = (payload.bytes().cloned()).map(|body| Write::new(request, target, body));
        if let Some((request, patch)) = write.as_ref().and_then(|write| self.softened(write)) {
            return self.live.write(&request, target, patch).await;
        }
        let answer = self.live.write(request, target, payload).await?;
        let status = answer.head.status;
        let identity = request.caller.identity();
        let Some(identity) = identity.filter(|_| !message::is_passing_failure(status)) else {
            return Ok(answer);
        };
        match write {
            Some(write) if status == StatusCode::FORBIDDEN => {
                self.cache.documents.withdraw(identity, &write.right());
            }
            Some(write)
                if repeats::covers(&write)
                    || (unchanged::covers(&write) && !request.caller.is_node()) =>
            {
                return self.remember(identity, &write, answer).await;
            }
            _ if !status.is_success() => {}
            _ if !request.caller.is_node() => self.repeats.note_unanswerable(request, Some(target)),
            // A later word on the same object stands.
            _ if target.resource.plural == "csinodes" => {
                self.cache.outbox.withdraw(request.head.uri.path());
            }
            _ => {}
        }
        Ok(answer)
    }

    /// An answer in place of `sent`, if that is none of the API server's.
    pub(in crate::source) fn fall_back(
        &self,
        request: &Request,
        target: &Target,
        body: Option<bytes::Bytes>,
        sent: Result<Answer, Refusal>,
    ) -> Result<Answer, Refusal> {
        if matches!(&sent, Ok(answer) if !message::is_passing_failure(answer.head.status)) {
            return sent;
        }
        let write = body.map(|body| Write::new(request, target, body));
        let own = write.and_then(|write| self.answer(request.caller.reader().ok()?, &write));
        own.map_or(sent, Ok)
    }

    fn answer(&self, identity: Identity, write: &Write<'_>) -> Option<Answer> {
        if repeats::covers(write) {
            return self.repeats.answer(identity, write);
        }
        let of_node = || {
            self.stand_in
                .answer(write)
                .or_else(|| self.kubelet.answer(write))
        };
        let answer = (identity == Identity::Node).then(of_node).flatten();
        answer
            .or_else(|| unchanged::covers(write).then(|| self.unchanged.answer(identity, write))?)
    }

    async fn remember(
        &self,
        identity: Identity,
        write: &Write<'_>,
        answer: Answer,
    ) -> Result<Answer, Refusal> {
        let Content::Opaque(body) = answer.content else {
            return Ok(answer);
        };
        let fetched = Fetched::read(Reply::from_parts(answer.head, body)).await;
        let fetched = fetched.ok_or(Refusal::BadUpstream)?;
        if repeats::covers(write) {
            self.repeats.remember(identity, write, &fetched);
        } else if !self.unchanged.remember(identity, write, &fetched) {
            self.repeats
                .note_unanswerable(write.request, Some(&write.target));
        }
        Ok(fetched.reply.into())
    }

    fn softened(&self, write: &Write<'_>) -> Option<(Request, Payload)> {
        let is_pod_status =
            write.target.resource.is("v1", "pods") && write.target.subresource == "status";
        if !(write.request.caller.is_node()
            && is_pod_status
            && shutdown::is_mentioned_in(&write.body))
        {
            return None;
        }
        let pod = write.in_views(&self.cache.views, Identity::Node)?.object?;
        let patch = self.shutdown.soften(&pod, write.json()?)?;
        let mut request = write.request.clone();
        request.head.headers.remove(CONTENT_LENGTH);
        Some((request, Payload::Whole(patch.to_string().into())))
    }
}
