//! Writes that would change nothing, which programs make as they start.

use std::sync::Arc;

use holdfast_wire::accept::Encoding;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::Value;

use super::outcome::{Difference, difference, outcome, tells_the_time};
use super::write::{MERGE_PATCH, Sighting, Write, right_of, whole_json};
use crate::answer::{Answer, Refusal};
use crate::cache::{Cache, Identity, Outcome, Question};
use crate::message::Fetched;
use crate::source::events::EventQueue;

const METHODS: [Method; 4] = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// A larger object is kept only in a view.
const MAX_KEPT_SIZE: usize = 256 << 10;

pub(super) struct Unchanged {
    pub cache: Arc<Cache>,
    pub queue: Arc<EventQueue>,
}

/// A Lease's holder must learn that it has not renewed, and no two Events are the same.
pub(super) fn covers(write: &Write<'_>) -> bool {
    let target = &write.target;
    !target.name.is_empty()
        && ["", "status"].contains(&target.subresource.as_str())
        && !["leases", "events"].contains(&target.resource.plural.as_str())
}

impl Unchanged {
    /// Notes that the caller may make this write. Returns whether the same could be answered offline.
    pub fn remember(&self, identity: Identity, write: &Write<'_>, fetched: &Fetched) -> bool {
        let (status, now) = (fetched.reply.status(), Timestamp::now());
        let object = fetched
            .success()
            .filter(|(_, body)| body.len() <= MAX_KEPT_SIZE);
        let (exists, object) = match (write.method().clone(), status.as_u16()) {
            (Method::DELETE, 200..300 | 404) => (false, None),
            (Method::POST, 409) => (true, None),
            (_, 200..300) => (true, object),
            // The client goes on from the refusal, so its next request decides.
            _ => return true,
        };
        let kept = object.map_or((Encoding::Json, &[][..]), |(encoding, body)| {
            (encoding, body)
        });
        let (documents, written) = (&self.cache.documents, Outcome::Written { exists });
        documents.remember(identity, write.question(), written, kept, now);
        self.cache.outbox.withdraw(write.request.head.uri.path());
        if [Method::POST, Method::DELETE].contains(write.method()) {
            return true;
        }
        let would_repeat = || {
            let (object, mut body) = (fetched.success()?, write.json()?);
            let object = whole_json(object.0, object.1)?;
            // The next start reads the version anew.
            body.pointer_mut("/metadata/resourceVersion")
                .map(Value::take);
            let mut outcome = outcome(&object, write.media_type(), &body)?;
            *outcome.pointer_mut("/metadata/resourceVersion")? =
                object["metadata"]["resourceVersion"].clone();
            if let Some(generation) = outcome.pointer_mut("/metadata/generation") {
                *generation = object["metadata"]["generation"].clone();
            }
            let plural = &write.target.resource.plural;
            Some(
                difference(plural, &object, &outcome) == Difference::None
                    && !tells_the_time(&body, now),
            )
        };
        would_repeat().unwrap_or(false)
    }

    /// The API server's answer, if it can be known. It takes a right that the caller has used.
    pub fn answer(&self, identity: Identity, write: &Write<'_>) -> Option<Answer> {
        let is_own = identity == Identity::Node
            && ["nodes", "csinodes"].contains(&write.target.resource.plural.as_str());
        if !is_own {
            self.cache.documents.recall(identity, &write.question())?;
        }
        let Sighting {
            object,
            exists,
            confirmed,
        } = self.last_sighting(identity, write)?;
        let refused = |status, body| Some(Answer::json(confirmed, &body).with_status(status));
        match (write.method().clone(), exists) {
            (Method::POST, true) => {
                return refused(StatusCode::CONFLICT, Refusal::already_exists(&write.target));
            }
            (Method::DELETE, false) => {
                return refused(StatusCode::NOT_FOUND, Refusal::not_found(&write.target));
            }
            (Method::PUT | Method::PATCH, true) => {}
            _ => return None,
        }
        let mut object = object?;
        let outcome = outcome(&object, write.media_type(), &write.json()?)?;
        match difference(&write.target.resource.plural, &object, &outcome) {
            Difference::None => {}
            Difference::OfThisBoot(patch) => {
                // A node may annotate its own pods' status, and the caller's token may not last.
                let is_pod = write.target.resource.is("v1", "pods");
                if is_pod
                    && (write.target.subresource.is_empty()
                        || write.in_views(&self.cache.views, Identity::Node).is_none())
                {
                    return None;
                }
                let (sender, method) = match is_pod {
                    true => (Identity::Node, &Method::PATCH),
                    false => (identity, write.method()),
                };
                let path = write.request.head.uri.path();
                let mut owed = self.queue.owed(path).unwrap_or_else(|| patch.clone());
                json_patch::merge(&mut owed, &patch);
                self.queue.owe(sender, (method, path), MERGE_PATCH, &owed)?;
                json_patch::merge(&mut object, &patch);
            }
            Difference::Other => return None,
        }
        Some(Answer::json(confirmed, &object))
    }

    /// The newest, from the caller's reads and the answers to its writes.
    fn last_sighting(&self, identity: Identity, write: &Write<'_>) -> Option<Sighting> {
        let others = METHODS.iter().flat_map(|method| {
            ["", "status"].map(|subresource| {
                let mut right = right_of(method, &write.target);
                right.subresource = subresource.to_owned();
                let detail = String::new();
                Question { right, detail }
            })
        });
        let written = others.chain([write.question()]).filter_map(|question| {
            let recalled = self.cache.documents.recall(identity, &question)?;
            Some(Sighting {
                exists: recalled.exchange.outcome == Outcome::Written { exists: true },
                object: whole_json(recalled.exchange.encoding, &recalled.body),
                confirmed: recalled.confirmed,
            })
        });
        let mut all = Vec::from_iter(written.chain(write.in_views(&self.cache.views, identity)));
        all.sort_by_key(|it| it.confirmed);
        let newest = all.pop()?;
        // The answer to a create of what exists does not hold the object.
        let earlier = all.into_iter().rev().take_while(|it| it.exists);
        let object = newest
            .object
            .or_else(|| earlier.filter_map(|it| it.object).next());
        Some(Sighting { object, ..newest })
    }
}
