//! Gets of one object, and the writes that change what a get would say.

use holdfast_wire::accept::Representation;
use holdfast_wire::object::{Meta, Object, TypeMeta};
use holdfast_wire::request::Target;
use http::{Method, StatusCode};
use jiff::Timestamp;

use super::exchange::{Exchange, Fetched};
use super::reply::{self, Refusal, Reply};
use super::{discovery, overlay};
use crate::body::{self, Payload};
use crate::cache::{Identity, Lookup};

pub(super) async fn get(exchange: &Exchange, target: &Target) -> Result<Reply, Refusal> {
    let Some(identity) = exchange.caller.identity() else {
        let reply = exchange.send(Payload::empty()).await;
        return reply.map_or_else(|| get_offline(exchange, target), Ok);
    };
    let Some(fetched) = exchange.fetch(Payload::empty()).await else {
        return get_offline(exchange, target);
    };
    let cache = &exchange.proxy.cache;
    match fetched.reply.status() {
        StatusCode::OK => match Content::of(&fetched) {
            Some(content) => {
                content.record(exchange, identity, target);
                let overlay = exchange.proxy.overlay_for(Some(identity), &target.resource);
                if let Some(bytes) = &overlay.and_then(|overlay| overlay.rewrite(content.object)) {
                    let body = Object {
                        bytes,
                        ..content.object
                    }
                    .enveloped(&content.type_meta);
                    return Ok(reply::with_body(
                        fetched.reply.into_parts().0,
                        body::whole(body),
                    ));
                }
            }
            None => discovery::record_table(exchange, identity, &target.resource, &fetched),
        },
        StatusCode::NOT_FOUND => cache
            .views
            .record_get(identity, target, None, Timestamp::now()),
        StatusCode::FORBIDDEN => drop(cache.views.forbid(identity, &target.scope())),
        _ => {}
    }
    Ok(fetched.reply)
}

fn get_offline(exchange: &Exchange, target: &Target) -> Result<Reply, Refusal> {
    let identity = exchange.offline_identity()?;
    let cache = &exchange.proxy.cache;
    let lookup = cache.views.get(identity, target, &exchange.accepted);
    let confirmed = match lookup {
        Lookup::Found { confirmed, .. } | Lookup::Absent { confirmed } => Some(confirmed),
        Lookup::Unknown => None,
    };
    if let Some(table) = discovery::cached_table(exchange, identity, &target.resource, confirmed) {
        return Ok(table);
    }
    match lookup {
        Lookup::Found {
            encoding,
            type_meta,
            object,
            confirmed,
        } => {
            let bytes = &object.open().ok_or(Refusal::NotCached)?;
            let overlay = exchange.proxy.overlay_for(Some(identity), &target.resource);
            let bytes = &overlay::served(overlay, Object { encoding, bytes });
            let body = Object { encoding, bytes }.enveloped(&type_meta);
            Ok(reply::cached(
                encoding.media_type(),
                body::whole(body),
                confirmed,
            ))
        }
        Lookup::Absent { confirmed } => Ok(reply::not_found(target, confirmed)),
        Lookup::Unknown => Err(Refusal::NotCached),
    }
}

/// The kubelet gets its CSINode, finds none, creates it, and never gets it again until it restarts.
/// So what a write returns replaces what the same caller's get found.
pub(super) async fn write(
    exchange: &Exchange,
    mut target: Target,
    payload: Payload,
) -> Result<Reply, Refusal> {
    let reply = exchange.pass_through(payload).await?;
    let changes_object =
        reply.status().is_success() && matches!(target.subresource.as_str(), "" | "status");
    let Some(identity) = exchange.caller.identity().filter(|_| changes_object) else {
        return Ok(reply);
    };
    let cache = &exchange.proxy.cache;
    if exchange.head.method == Method::DELETE {
        cache.views.forget_get(identity, &target);
        return Ok(reply);
    }
    let fetched = Fetched::read(reply).await.ok_or(Refusal::BadUpstream)?;
    if let Some(content) = Content::of(&fetched) {
        target.name.clone_from(&content.meta.name);
        if cache.views.has_got(identity, &target) {
            content.record(exchange, identity, &target);
        }
    }
    Ok(fetched.reply)
}

struct Content<'a> {
    representation: Representation,
    type_meta: TypeMeta,
    object: Object<'a>,
    meta: Meta,
}

impl<'a> Content<'a> {
    fn of(fetched: &'a Fetched) -> Option<Self> {
        let (Representation { encoding, .. }, body) = fetched.content.as_ref()?;
        let (type_meta, object) = Object::open(*encoding, body).ok()?;
        let representation = Representation {
            encoding: *encoding,
            form: type_meta.form()?,
        };
        Some(Self {
            representation,
            type_meta,
            object,
            meta: object.meta().ok()?,
        })
    }

    fn record(&self, exchange: &Exchange, identity: Identity, target: &Target) {
        let cache = &exchange.proxy.cache;
        let version = self.meta.version();
        let Some(version) = version.filter(|_| self.meta.name == target.name) else {
            return;
        };
        let (seen, now) = ((self.representation, version), Timestamp::now());
        if cache.views.confirm_get(identity, target, seen, now) {
            return;
        }
        if let Some(stored) = cache.objects.intern(version, self.object.bytes) {
            let found = (self.representation, self.type_meta.clone(), stored);
            cache.views.record_get(identity, target, Some(found), now);
        }
    }
}
