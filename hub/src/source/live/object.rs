//! Gets of one object, and the writes that change what a get would say.

use holdfast_wire::accept::Representation;
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::request::Target;
use http::{Method, StatusCode};
use jiff::Timestamp;

use super::requests::Live;
use crate::answer::{Answer, Content, Item, Refusal, Single};
use crate::body::Payload;
use crate::cache::Identity;
use crate::message::Fetched;
use crate::request::Request;
use crate::source::{deferral, documents};

/// The object in a response.
struct Found {
    representation: Representation,
    type_meta: TypeMeta,
    name: String,
    item: Item,
}

impl Live {
    pub(in crate::source) async fn get(
        &self,
        request: &Request,
        target: &Target,
        is_cached: impl Fn() -> bool + Send + Sync,
    ) -> Option<Answer> {
        let reply = self.read(request, is_cached).await?;
        let Some(identity) = request.caller.identity() else {
            return Some(reply.into());
        };
        let fetched = Fetched::read(reply).await?;
        if fetched.reply.status() == StatusCode::NOT_FOUND {
            (self.views).record_get(identity, target, None, Timestamp::now());
        }
        let Some(found) = Found::in_reply(&fetched).filter(|found| found.name == target.name)
        else {
            let owner = (identity, &target.resource);
            documents::record_table(&self.documents, request, owner, &fetched);
            return Some(fetched.reply.into());
        };
        self.record(identity, target, &found);
        let (head, body) = fetched.reply.into_parts();
        let single = Single {
            type_meta: found.type_meta,
            item: found.item,
            verbatim: Some(body),
        };
        Some(Answer::from_server(head, Content::Object(single)))
    }

    /// The kubelet gets its CSINode, finds none, creates it, and never gets it again until it
    /// restarts. So what a write returns replaces what the same caller's get found.
    pub(in crate::source) async fn write(
        &self,
        request: &Request,
        target: &Target,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        let reply = self.send(request, payload).await?;
        // The answer to a status patch is the whole pod, with any deletion that waits.
        let is_deferred = request.caller.is_node()
            && self.gate.is_closed()
            && deferral::covers_for_node(&target.resource);
        let changes_object = !is_deferred
            && reply.status().is_success()
            && matches!(target.subresource.as_str(), "" | "status");
        let Some(identity) = request.caller.identity().filter(|_| changes_object) else {
            return Ok(reply.into());
        };
        if request.head.method == Method::DELETE {
            self.views.forget_get(identity, target);
            return Ok(reply.into());
        }
        let fetched = Fetched::read(reply).await.ok_or(Refusal::BadUpstream)?;
        if let Some(found) = Found::in_reply(&fetched) {
            let target = Target {
                name: found.name.clone(),
                ..target.clone()
            };
            if self.views.has_got(identity, &target) {
                self.record(identity, &target, &found);
            }
        }
        Ok(fetched.reply.into())
    }

    fn record(&self, identity: Identity, target: &Target, found: &Found) {
        let (seen, now) = ((found.representation, found.item.version), Timestamp::now());
        if !self.views.confirm_get(identity, target, seen, now)
            && let Some(stored) = self.objects.intern(found.item.version, &found.item.bytes)
        {
            let found = (found.representation, found.type_meta.clone(), stored);
            self.views.record_get(identity, target, Some(found), now);
        }
    }
}

impl Found {
    fn in_reply(fetched: &Fetched) -> Option<Self> {
        let (encoding, body) = fetched.success()?;
        let (type_meta, object, meta) = Object::read(encoding, body).ok()?;
        Some(Self {
            representation: Representation {
                encoding,
                form: type_meta.form()?,
            },
            type_meta,
            item: Item::within(body, object, &meta)?,
            name: meta.name,
        })
    }
}
