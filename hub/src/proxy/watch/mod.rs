//! Watches: recorded as they stream by, and kept open through an outage.

mod follower;
mod relay;

use bytes::Bytes;
use holdfast_wire::object::Object;
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{self, Change, Event};
use http::StatusCode;

use self::relay::{Relay, Source};
use super::exchange::{self, Exchange};
use super::overlay;
use super::reply::{self, Refusal, Reply};
use crate::body::Payload;
use crate::cache::Listing;

pub(super) async fn open(
    exchange: Exchange,
    scope: Scope,
    options: ListOptions,
) -> Result<Reply, Refusal> {
    let Some(reply) = exchange.send(Payload::empty()).await else {
        return open_offline(exchange, scope, options);
    };
    let readable = exchange.expected(&reply).zip(exchange::inflater(&reply));
    let Some((representation, inflater)) = readable.filter(|_| reply.status() == StatusCode::OK)
    else {
        return Ok(reply);
    };
    let (head, body) = reply.into_parts();
    let mut relay = Relay::new(exchange, scope, &options, representation);
    relay.source = Source::live(body, inflater, representation.encoding);
    Ok(reply::with_body(head, relay.into_body()))
}

fn open_offline(
    exchange: Exchange,
    scope: Scope,
    mut options: ListOptions,
) -> Result<Reply, Refusal> {
    let identity = exchange.offline_identity()?;
    let listing = exchange
        .proxy
        .cache
        .views
        .list(identity, &scope, &exchange.accepted, None);
    let listing = listing.ok_or(Refusal::NotCached)?;
    let (representation, confirmed) = (listing.representation, listing.confirmed);
    let source = if options.initial_events.unwrap_or(options.version.is_none()) {
        if options.version.is_some_and(|asked| asked > listing.version) {
            return Err(Refusal::NotCached);
        }
        options.version = Some(listing.version);
        let is_streaming_list = options.initial_events.take().is_some();
        replay(&exchange, &scope, listing, is_streaming_list).ok_or(Refusal::NotCached)?
    } else {
        options.version.get_or_insert(listing.version);
        Source::Parked
    };
    // The stream goes on as it has begun, whatever the API server would have chosen.
    let exchange = exchange
        .derive(exchange.target(), &representation.accept(false))
        .ok_or(Refusal::NotCached)?;
    let mut relay = Relay::new(exchange, scope, &options, representation);
    relay.source = source;
    Ok(reply::cached(
        representation.encoding.stream_type(),
        relay.into_body(),
        confirmed,
    ))
}

/// The view's objects as ADDED events, each opened as the client takes it.
fn replay(
    exchange: &Exchange,
    scope: &Scope,
    listing: Listing,
    is_streaming_list: bool,
) -> Option<Source> {
    let overlay = exchange
        .proxy
        .overlay_for(exchange.caller.identity(), &scope.resource);
    let (objects, _) = super::list::page(&listing, None)?;
    let Listing {
        representation,
        type_meta,
        version,
        ..
    } = listing;
    let encoding = representation.encoding;
    let end = is_streaming_list.then(|| {
        Some(watch::initial_events_end(
            encoding,
            type_meta.clone(),
            version,
        ))
    });
    let added = objects.into_iter().map(move |stored| -> Option<Bytes> {
        let bytes = &stored.open()?;
        let bytes = &overlay::served(overlay, Object { encoding, bytes });
        Some(
            Event {
                change: Change::Added,
                type_meta: type_meta.clone(),
                object: Object { encoding, bytes },
            }
            .frame(),
        )
    });
    Some(Source::Replay(Box::new(added.chain(end))))
}
