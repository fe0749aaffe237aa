//! Lists: recorded as they stream by, or answered from a view.

mod offline;
mod recorder;
mod render;

use bytes::Bytes;
use futures::StreamExt;
use holdfast_wire::Version;
use holdfast_wire::accept::Form;
use holdfast_wire::request::{ListOptions, Scope};
use http::StatusCode;
use http_body_util::BodyExt;

pub(super) use self::offline::page;
use self::recorder::Recorder;
use super::discovery;
use super::exchange::{Exchange, Fetched};
use super::overlay::Overlay;
use super::reply::{self, Refusal, Reply};
use crate::body::Payload;
use crate::cache::{Source, ViewKey};

pub(super) async fn answer(
    exchange: &Exchange,
    scope: Scope,
    options: &ListOptions,
) -> Result<Reply, Refusal> {
    let is_own_page = options
        .continue_token
        .as_deref()
        .is_some_and(offline::is_own_token);
    let reply = if is_own_page {
        refusal_of(exchange, &scope).await
    } else {
        exchange.send(Payload::empty()).await
    };
    let Some(reply) = reply else {
        return offline::answer(exchange, &scope, options);
    };
    let Some(identity) = exchange.caller.identity() else {
        return Ok(reply);
    };
    if reply.status() == StatusCode::FORBIDDEN {
        exchange.proxy.cache.views.forbid(identity, &scope);
    }
    let Some(representation) = exchange.expected(&reply) else {
        return Ok(reply);
    };
    if representation.form == Form::Table {
        let fetched = Fetched::read(reply).await.ok_or(Refusal::BadUpstream)?;
        discovery::record_table(exchange, identity, &scope.resource, &fetched);
        return Ok(fetched.reply);
    }
    let overlay = exchange.proxy.overlay_for(Some(identity), &scope.resource);
    let key = ViewKey {
        identity,
        scope,
        source: Source::List,
        representation,
    };
    let Some(mut recorder) = Recorder::new(exchange.proxy.cache.clone(), key, options, &reply)
    else {
        return Ok(reply);
    };
    if let Some(overlay) = overlay {
        return overlaid(reply, recorder, overlay).await;
    }
    // The view is complete before the client has the last byte, and so before it starts to watch.
    let record = move |frame: http_body::Frame<Bytes>| {
        frame.map_data(|chunk| {
            recorder.feed(chunk.clone());
            chunk
        })
    };
    Ok(reply.map(|body| body.map_frame(record).boxed_unsync()))
}

/// Only the cache can go on from one of its own pages, but a server that answers says who may.
async fn refusal_of(exchange: &Exchange, scope: &Scope) -> Option<Reply> {
    let first = exchange.derive(&(scope.list_target() + "&limit=1"), "application/json")?;
    let reply = first.send(Payload::empty()).await?;
    matches!(reply.status().as_u16(), 401 | 403).then_some(reply)
}

/// A protobuf list starts with its length, so one that is changed cannot be sent as it comes.
async fn overlaid(
    reply: Reply,
    mut recorder: Recorder,
    overlay: Overlay,
) -> Result<Reply, Refusal> {
    let (head, body) = reply.into_parts();
    let encoding = recorder.keep_page(overlay);
    let mut chunks = body.into_data_stream();
    while let Some(Ok(chunk)) = chunks.next().await {
        recorder.feed(chunk);
    }
    let (list_head, items) = recorder.into_page().ok_or(Refusal::BadUpstream)?;
    let body = render::body(encoding, &list_head, items);
    Ok(reply::with_body(head, body))
}

/// Lists a view's scope as the caller, only to fill the cache: at `not_before` or later, or else as
/// it is now. Returns the list's version.
pub(super) async fn fill(
    caller: &Exchange,
    key: &ViewKey,
    not_before: Option<Version>,
) -> Option<Version> {
    let mut target = key.scope.list_target();
    if let Some(version) = not_before {
        target += &format!("&resourceVersion={version}&resourceVersionMatch=NotOlderThan");
    }
    let exchange = caller.derive(&target, &key.representation.accept(true))?;
    let reply = exchange.send(Payload::empty()).await?;
    if reply.status() == StatusCode::FORBIDDEN {
        exchange.proxy.cache.views.forbid(key.identity, &key.scope);
    }
    exchange.expected(&reply)?;
    let mut recorder = Recorder::new(
        exchange.proxy.cache.clone(),
        key.clone(),
        &ListOptions::default(),
        &reply,
    )?;
    let mut chunks = reply.into_body().into_data_stream();
    while recorder.is_reading() {
        recorder.feed(chunks.next().await?.ok()?);
    }
    recorder.into_page()?.0.meta.resource_version.parse().ok()
}
