//! Lists, recorded as they stream by.

use futures::{StreamExt, TryStreamExt};
use holdfast_wire::Version;
use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::request::{ListOptions, Scope};
use http::StatusCode;
use http_body_util::BodyExt;

use super::page_recorder::PageRecorder;
use super::requests::Live;
use crate::answer::{Answer, Content};
use crate::body::Reply;
use crate::cache::{Source, ViewKey};
use crate::message::{self, Fetched};
use crate::request::Request;
use crate::source::documents;

impl Live {
    pub(in crate::source) async fn list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
        is_cached: impl Fn() -> bool + Send + Sync,
    ) -> Option<Answer> {
        let reply = self.read(request, is_cached).await?;
        self.record_list(request, scope, options, reply).await
    }

    pub(in crate::source) async fn record_list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
        reply: Reply,
    ) -> Option<Answer> {
        let Some((identity, representation)) =
            request.caller.identity().zip(request.expected(&reply))
        else {
            return Some(reply.into());
        };
        if representation.form == Form::Table {
            let (fetched, owner) = (Fetched::read(reply).await?, (identity, &scope.resource));
            documents::record_table(&self.documents, request, owner, &fetched);
            return Some(fetched.reply.into());
        }
        let key = ViewKey {
            identity,
            scope: scope.clone(),
            source: Source::List,
            representation,
        };
        let Some(mut recorder) = self.recorder(key.clone(), options, &reply) else {
            return Some(reply.into());
        };
        // The view is complete before the client has the last byte, and so before it starts to watch.
        let (head, body) = reply.into_parts();
        let overlong = self.overlong.clone();
        let chunks = (body.into_data_stream())
            .inspect_err(move |failure| overlong.note(&key, failure))
            .map_ok(move |bytes| recorder.read(bytes));
        let content = Content::Arriving(representation.encoding, chunks.boxed());
        Some(Answer::from_server(head, content))
    }

    /// The API server's refusal to list `scope` for this caller, if it answers and refuses.
    pub(in crate::source) async fn refusal_of_list(
        &self,
        request: &Request,
        scope: &Scope,
    ) -> Option<Answer> {
        let metadata = Representation {
            form: Form::Metadata,
            ..Representation::JSON
        };
        let first = scope.list_target() + "&limit=1";
        let first = request.then_get(&first, &metadata.accept(true))?;
        let reply = self.read(&first, || true).await?;
        let refusals = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN];
        refusals.contains(&reply.status()).then(|| reply.into())
    }

    /// Lists a view's scope as the caller, only to fill the cache: at `not_before` or later, or
    /// else as it is now. Returns the list's version.
    pub(in crate::source) async fn fill(
        &self,
        caller: &Request,
        key: &ViewKey,
        not_before: Option<Version>,
    ) -> Option<Version> {
        let mut target = key.scope.list_target();
        if let Some(version) = not_before {
            target += &format!("&resourceVersion={version}&resourceVersionMatch=NotOlderThan");
        }
        let request = caller.then_get(&target, &key.representation.accept(true))?;
        let reply = self.read(&request, || false).await?;
        request.expected(&reply)?;
        let mut recorder = self.recorder(key.clone(), &ListOptions::default(), &reply)?;
        let mut chunks = reply.into_body().into_data_stream();
        while recorder.is_recording() {
            if let Some(head) = recorder.read(chunks.next().await?.ok()?).head {
                return head.meta.resource_version.parse().ok();
            }
        }
        None
    }

    fn recorder(&self, key: ViewKey, options: &ListOptions, reply: &Reply) -> Option<PageRecorder> {
        let inflater = message::inflater(reply.headers())?;
        let (objects, views) = (self.objects.clone(), self.views.clone());
        Some(PageRecorder::new(objects, views, key, options, inflater))
    }
}
