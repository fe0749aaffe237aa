//! Answers a list from a view, page by page if asked.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use holdfast_wire::Version;
use holdfast_wire::list::{ListHead, ListMeta};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::{ListOptions, Scope};

use super::render;
use crate::cache::{Listing, Stored};
use crate::proxy::exchange::Exchange;
use crate::proxy::reply::{self, Refusal, Reply};
use crate::proxy::{discovery, overlay};

/// The API server's tokens are base64, and so have no dot.
const TOKEN_PREFIX: &str = "holdfast1.";

pub(super) fn is_own_token(token: &str) -> bool {
    token.starts_with(TOKEN_PREFIX)
}

pub(super) fn answer(
    exchange: &Exchange,
    scope: &Scope,
    options: &ListOptions,
) -> Result<Reply, Refusal> {
    let identity = exchange.offline_identity()?;
    let cache = &exchange.proxy.cache;
    let place = options.continue_token.as_deref().map(parse_token);
    let after = place
        .as_ref()
        .and_then(|place| Some(place.as_ref()?.1.as_str()));
    let listing = cache.views.list(identity, scope, &exchange.accepted, after);
    let confirmed = listing.as_ref().map(|listing| listing.confirmed);
    if let Some(table) = discovery::cached_table(exchange, identity, &scope.resource, confirmed) {
        return Ok(table);
    }
    let listing = listing.ok_or(Refusal::NotCached)?;
    if place.is_some_and(|place| place.is_none_or(|(version, _)| version != listing.version)) {
        return Err(Refusal::PageExpired);
    }
    if options
        .version
        .is_some_and(|asked| asked > listing.version || (options.exact && asked != listing.version))
    {
        return Err(Refusal::NotCached);
    }
    let (mut items, last) = page(&listing, options.limit).ok_or(Refusal::NotCached)?;
    let head = ListHead {
        type_meta: TypeMeta {
            kind: format!("{}List", listing.type_meta.kind),
            ..listing.type_meta.clone()
        },
        meta: ListMeta {
            resource_version: listing.version.to_string(),
            continue_token: last
                .map(|last| token(listing.version, last))
                .unwrap_or_default(),
            remaining_item_count: None,
        },
    };
    let encoding = listing.representation.encoding;
    if let Some(overlay) = exchange.proxy.overlay_for(Some(identity), &scope.resource)
        && let Some(service) = listing.member(overlay::SERVICE)
        && let Some(item) = items.iter_mut().find(|item| item.is_same(service))
        && let Some(served) = overlay.reseal(&cache.objects, encoding, service)
    {
        *item = served;
    }
    let body = render::body(encoding, &head, items);
    Ok(reply::cached(
        encoding.media_type(),
        body,
        listing.confirmed,
    ))
}

/// The first `limit` objects that the request selects, and the last one's name if more follow.
pub(in crate::proxy) fn page(
    listing: &Listing,
    limit: Option<usize>,
) -> Option<(Vec<Stored>, Option<&str>)> {
    let (mut page, mut last) = (Vec::new(), "");
    for (name, object) in listing.members() {
        if listing.selects(object)? {
            if limit == Some(page.len()) {
                return Some((page, Some(last)));
            }
            page.push(object.clone());
            last = name;
        }
    }
    Some((page, None))
}

fn token(version: Version, last_name: &str) -> String {
    format!(
        "{TOKEN_PREFIX}{version}.{}",
        URL_SAFE_NO_PAD.encode(last_name)
    )
}

fn parse_token(token: &str) -> Option<(Version, String)> {
    let (version, last_name) = token.strip_prefix(TOKEN_PREFIX)?.split_once('.')?;
    Some((
        version.parse().ok()?,
        String::from_utf8(URL_SAFE_NO_PAD.decode(last_name).ok()?).ok()?,
    ))
}
