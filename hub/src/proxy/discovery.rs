//! Discovery and `/version`, which are the same for all callers, and tables, which are not.

use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::Resource;
use http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;

use super::exchange::{Exchange, Fetched};
use super::reply::{self, Refusal, Reply};
use crate::body::{self, Payload};
use crate::cache::{self, DocumentKey, Identity};

const MAX_DOCUMENT_SIZE: usize = 4 << 20;
const REFRESH_AFTER: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
const AGGREGATED: Representation = Representation {
    encoding: Encoding::Json,
    form: Form::Discovery,
};
const TABLE: Representation = Representation {
    encoding: Encoding::Json,
    form: Form::Table,
};

pub(super) async fn answer(exchange: &Exchange) -> Result<Reply, Refusal> {
    if let Some(fetched) = fetch(exchange).await {
        return Ok(fetched.reply);
    }
    let path = path(exchange);
    if path != "/version" {
        exchange.offline_identity()?;
    }
    let found = exchange.accepted.iter().find_map(|&representation| {
        let (body, confirmed) = exchange
            .proxy
            .cache
            .documents
            .document(&shared(path, representation))?;
        let content_type = match representation.form {
            // client-go compares the parameters, and the server writes them in this order.
            Form::Discovery => format!(
                "{};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
                representation.encoding.media_type()
            ),
            _ => representation.encoding.media_type().to_owned(),
        };
        Some(reply::cached(&content_type, body::whole(body), confirmed))
    });
    found.ok_or(Refusal::NotCached)
}

/// Fetches all of discovery that is missing or a day old, so that it is there for a client that
/// first asks during an outage.
pub(super) async fn prefetch(hub: &Exchange) -> Option<()> {
    for path in ["/version", "/api", "/api/v1"] {
        refresh(hub, path, Representation::JSON).await?;
    }
    for path in ["/api", "/apis"] {
        refresh(hub, path, AGGREGATED).await?;
    }
    let groups: Value =
        serde_json::from_slice(&refresh(hub, "/apis", Representation::JSON).await?).ok()?;
    let versions = groups["groups"]
        .as_array()?
        .iter()
        .filter_map(|group| group["versions"].as_array())
        .flatten();
    let names: Vec<&str> = versions
        .filter_map(|version| version["groupVersion"].as_str())
        .collect();
    for group_version in names {
        refresh(hub, &format!("/apis/{group_version}"), Representation::JSON).await?;
    }
    Some(())
}

/// The document, which is empty if the server has none; `None` if the server cannot be reached.
async fn refresh(hub: &Exchange, path: &str, representation: Representation) -> Option<Vec<u8>> {
    let kept = hub
        .proxy
        .cache
        .documents
        .document(&shared(path, representation));
    if let Some((body, _)) = kept.filter(|(_, confirmed)| cache::age(*confirmed) < REFRESH_AFTER) {
        return Some(body);
    }
    let fetched = fetch(&hub.derive(path, &representation.accept(false))?).await?;
    Some(
        fetched
            .content
            .map(|(_, body)| body.into())
            .unwrap_or_default(),
    )
}

async fn fetch(exchange: &Exchange) -> Option<Fetched> {
    let fetched = exchange.fetch(Payload::empty()).await?;
    let cache = &exchange.proxy.cache.documents;
    match (fetched.reply.status(), &fetched.content) {
        (StatusCode::OK, Some((representation, body))) if body.len() <= MAX_DOCUMENT_SIZE => {
            cache.record_document(
                shared(path(exchange), *representation),
                body,
                Timestamp::now(),
            );
        }
        (StatusCode::NOT_FOUND, _) => {
            cache.forget_document(&shared(path(exchange), Representation::JSON))
        }
        _ => {}
    }
    Some(fetched)
}

/// Keeps a table, whose cells only the API server can make, for the very same request.
pub(super) fn record_table(
    exchange: &Exchange,
    identity: Identity,
    resource: &Resource,
    fetched: &Fetched,
) {
    let Some((_, body)) = fetched
        .content
        .as_ref()
        .filter(|(_, body)| body.len() <= MAX_DOCUMENT_SIZE)
    else {
        return;
    };
    if serde_json::from_slice(body)
        .is_ok_and(|of: TypeMeta| of.kind == "Table" && of.api_version == "meta.k8s.io/v1")
    {
        exchange.proxy.cache.documents.record_document(
            table_key(exchange, identity, resource),
            body,
            Timestamp::now(),
        );
    }
}

/// The kept table, if the client wants one, and no view has been confirmed since.
pub(super) fn cached_table(
    exchange: &Exchange,
    identity: Identity,
    resource: &Resource,
    view_confirmed: Option<Timestamp>,
) -> Option<Reply> {
    exchange.accepted.first().filter(|first| **first == TABLE)?;
    let (body, confirmed) = exchange
        .proxy
        .cache
        .documents
        .document(&table_key(exchange, identity, resource))?;
    let is_freshest = view_confirmed.is_none_or(|view| view <= confirmed);
    is_freshest.then(|| reply::cached(Encoding::Json.media_type(), body::whole(body), confirmed))
}

fn table_key<'a>(
    exchange: &'a Exchange,
    identity: Identity,
    resource: &Resource,
) -> DocumentKey<'a> {
    DocumentKey {
        owner: Some((identity, resource.clone())),
        target: exchange.target(),
        representation: TABLE,
    }
}

fn shared(target: &str, representation: Representation) -> DocumentKey<'_> {
    DocumentKey {
        owner: None,
        target,
        representation,
    }
}

fn path(exchange: &Exchange) -> &str {
    exchange.head.uri.path().trim_end_matches('/')
}
