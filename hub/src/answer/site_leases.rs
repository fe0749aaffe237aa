//! The Leases of the site's log, as objects and events.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use holdfast_core::site_log::{Grants, Ledger, Operation, Record, Reply};
use holdfast_proto::site_leases::from_log;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::object::{self, Object, TypeMeta};
use holdfast_wire::request::{Resource, Scope};
use holdfast_wire::selector::{NAME_FIELD, NAMESPACE_FIELD};
use holdfast_wire::watch::{Change, gone};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::content::Frames;
use super::item::{Frame, Item, Member, Notice};
use super::refusal::Refusal;
use crate::site_log::SiteLeases;

const API_VERSION: &str = "coordination.k8s.io/v1";

pub(crate) type Selection = BTreeMap<String, Arc<Record>>;

pub(crate) fn resource() -> Resource {
    Resource {
        api_version: API_VERSION.into(),
        plural: "leases".into(),
    }
}

pub(crate) fn are_leases(resource: &Resource) -> bool {
    resource.is(API_VERSION, "leases")
}

pub(crate) fn type_of(kind: &str) -> TypeMeta {
    TypeMeta {
        kind: kind.into(),
        api_version: API_VERSION.into(),
    }
}

pub(crate) fn no_quorum() -> Refusal {
    let words = "this Lease is decided at the site, whose hubs have no quorum; try again later";
    Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words)
}

/// As a quorum confirms it.
pub(crate) async fn ledger(log: &SiteLeases) -> Result<Arc<Ledger>, Refusal> {
    match log.ask(Operation::List).await {
        Reply::Ledger(ledger) => Ok(ledger),
        _ => Err(no_quorum()),
    }
}

/// Without its type.
pub(crate) fn object(record: &Record, version: Version) -> Value {
    let mut lease = from_log(&record.lease).unwrap_or_default();
    lease.metadata.resource_version = Some(version.to_string());
    json!({"metadata": lease.metadata, "spec": lease.spec})
}

/// In JSON if it cannot be had in `encoding`.
pub(crate) fn item(key: &str, record: &Record, version: Version, encoding: Encoding) -> Item {
    let json = object(record, version).to_string().into_bytes();
    let source = Object {
        encoding: Encoding::Json,
        bytes: &json,
    };
    let converted = convert(&type_of("Lease"), source, encoding);
    let (encoding, bytes) = converted.map_or((Encoding::Json, json), |it| (encoding, it.bytes));
    Item {
        key: key.to_owned(),
        version,
        encoding,
        bytes: bytes.into(),
    }
}

pub(crate) fn select(ledger: &Ledger, scope: &Scope) -> Selection {
    let is_selected = |(key, record): &(&String, &Arc<Record>)| {
        let labels = || from_log(&record.lease).and_then(|it| it.metadata.labels);
        is_within(key, scope)
            && (scope.labels.iter()).all(|rule| rule.matches(&labels().unwrap_or_default()))
    };
    let selected = ledger.covered().filter(is_selected);
    selected
        .map(|(key, it)| (key.clone(), it.clone()))
        .collect()
}

pub(crate) fn members(selection: &Selection, encoding: Encoding) -> impl Iterator<Item = Member> {
    let items = (selection.iter()).map(move |(key, it)| item(key, it, it.version, encoding));
    items.map(|item| Member::Rewritten(Box::new(item)))
}

/// Whatever its labels.
pub(crate) fn is_within(key: &str, scope: &Scope) -> bool {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    (scope.namespace.is_empty() || scope.namespace == namespace)
        && scope.fields.iter().all(|rule| match rule.field.as_str() {
            NAME_FIELD => rule.matches(name),
            NAMESPACE_FIELD => rule.matches(namespace),
            _ => false,
        })
}

pub(crate) fn is_all_decided(grants: &Grants, scope: &Scope) -> bool {
    grants.cover(&object::key(
        &scope.namespace,
        scope.name().unwrap_or_default(),
    ))
}

/// The Namespaces and the Leases of `scope` that the site decides.
pub(crate) fn decided(grants: &Grants, scope: &Scope) -> Vec<String> {
    let namespaces = grants.namespaces.iter().filter(|(name, claim)| {
        !claim.returning && (scope.namespace.is_empty() || scope.namespace == **name)
    });
    let is_alone = |key: &&String| grants.around(key).is_none() && grants.cover(key);
    let leases = grants
        .leases
        .keys()
        .filter(|key| is_alone(key) && is_within(key, scope));
    namespaces.map(|it| it.0).chain(leases).cloned().collect()
}

pub(crate) fn event(
    change: Change,
    key: &str,
    record: &Record,
    at: Version,
    to: Encoding,
) -> Frame {
    Frame::Event(Notice::new(
        change,
        type_of("Lease"),
        item(key, record, at, to),
    ))
}

/// What happens after `from`. Changes that reach this hub together are one event.
pub(crate) fn changes(
    ledgers: watch::Receiver<Arc<Ledger>>,
    from: &Ledger,
    scope: Scope,
    encoding: Encoding,
) -> impl Stream<Item = Frame> + use<> {
    let start = (ledgers, from.version, select(from, &scope), scope);
    let batches = stream::unfold(
        start,
        move |(mut ledgers, version, shown, scope)| async move {
            let ledger = ledgers
                .wait_for(|it| it.version > version)
                .await
                .ok()?
                .clone();
            let selected = select(&ledger, &scope);
            let stays = |key: &String, old: &Record| {
                (selected.get(key)).is_some_and(|new| new.first_version == old.first_version)
            };
            let left = shown.iter().filter(|(key, old)| !stays(key, old));
            let left =
                left.map(|(key, old)| event(Change::Deleted, key, old, ledger.version, encoding));
            let mut changed = Vec::from_iter(selected.iter().filter(|it| it.1.version > version));
            changed.sort_by_key(|(_, record)| record.version);
            let changed = changed.into_iter().map(|(key, new)| {
                let is_known = shown.get(key).is_some_and(|old| stays(key, old));
                let change = if is_known {
                    Change::Modified
                } else {
                    Change::Added
                };
                event(change, key, new, new.version, encoding)
            });
            let batch = Vec::from_iter(left.chain(changed));
            Some((
                stream::iter(batch),
                (ledgers, ledger.version, selected, scope),
            ))
        },
    );
    batches.flatten()
}

/// `frames`, until a Lease of `scope` is no longer decided where it was under `opened`.
pub(crate) fn until_handed_over(
    frames: Frames,
    mut grants: watch::Receiver<Arc<Grants>>,
    opened: &Grants,
    scope: Scope,
    encoding: Encoding,
) -> Frames {
    let before = decided(opened, &scope);
    let handed_over = async move {
        let is_over = grants
            .wait_for(|now| decided(now, &scope) != before)
            .await
            .is_ok();
        is_over.then(|| relist(encoding))
    };
    let start = Some((frames, Box::pin(handed_over)));
    Box::pin(stream::unfold(start, |state| async move {
        let (mut frames, mut handed_over) = state?;
        tokio::select! {
            last = &mut handed_over => Some((Ok(last?), None)),
            frame = frames.next() => Some((frame?, Some((frames, handed_over)))),
        }
    }))
}

pub(crate) fn relist(encoding: Encoding) -> Frame {
    Frame::Opaque(gone(
        encoding,
        "holdfast: the site's Leases have changed; list again",
    ))
}
