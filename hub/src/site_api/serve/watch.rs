//! A watch is a list that is made again each second, and compared with the last.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::request::ListOptions;
use holdfast_wire::watch::{gone, initial_events_end};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::render::{Query, Selected};
use crate::answer::Refusal;
use crate::body::{self, Body};
use crate::site_api::directory::Directory;
use crate::site_api::entry::aside;
use crate::site_api::policy::{Asker, Policy};
use crate::store::Digest;

const LOOK_AGAIN: Duration = Duration::from_secs(1);
const MAX_WATCHES: usize = 16;
/// The lists that a watch can go on from.
const LISTS_KEPT: usize = 8;

/// What a client holds, by `namespace/name`.
type Digests = BTreeMap<String, Digest>;

pub(super) struct Watches {
    directory: Arc<Directory>,
    policy: Policy,
    lists: Mutex<VecDeque<(Version, Digests)>>,
    slots: Arc<Semaphore>,
}

/// What a watching client has been sent.
struct Shown {
    digests: Digests,
    /// The objects themselves, from the first look on.
    objects: Selected,
}

impl Watches {
    pub(super) fn new(directory: Arc<Directory>, policy: Policy) -> Self {
        let (lists, slots) = (Mutex::default(), Arc::new(Semaphore::new(MAX_WATCHES)));
        Self {
            directory,
            policy,
            lists,
            slots,
        }
    }

    /// The version under which a watch can go on from this list.
    pub(super) fn remember(&self, list: &Selected) -> Version {
        // Far from any of the cloud's versions, which a client may try too.
        let version = fastrand::u64(1 << 60..1 << 62);
        let (digests, mut lists) = (digests(list), self.lists.lock());
        lists.truncate(LISTS_KEPT - 1);
        lists.push_front((version, digests));
        version
    }

    pub(super) fn open(&self, query: Query, options: &ListOptions) -> Result<Body, Refusal> {
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| {
            let words = format!("{MAX_WATCHES} watches are open on this node; end one first");
            Refusal::stated(StatusCode::SERVICE_UNAVAILABLE, words)
        })?;
        let is_streaming_list = options.initial_events == Some(true);
        let digests = match options.version.filter(|_| !is_streaming_list) {
            None => Digests::new(),
            Some(version) => match self.lists.lock().iter().find(|(kept, _)| *kept == version) {
                Some((_, digests)) => digests.clone(),
                None => return Ok(body::whole(gone(Encoding::Json, "holdfast: list again"))),
            },
        };
        let objects = Selected::new();
        // No list has this version, so a client that goes on from it lists again.
        let end_of_list = || initial_events_end(Encoding::Json, query.kind.type_meta(), 1);
        let bookmark = is_streaming_list.then(end_of_list);
        let start = (Shown { digests, objects }, bookmark, Duration::ZERO);
        let directory = self.directory.clone();
        let frames = stream::unfold(start, move |(mut shown, bookmark, pause)| {
            let (directory, query) = (directory.clone(), query.clone());
            async move {
                tokio::time::sleep(pause).await;
                let listing = directory.list(query.kind).await.ok()?;
                let compared = aside(move || (shown.advance(&query, query.select(listing)), shown));
                let (mut frames, shown) = compared.await.ok()?;
                frames.extend(bookmark.into_iter().flatten());
                Some((Bytes::from(frames), (shown, None, LOOK_AGAIN)))
            }
        });
        let narrowed = self.policy.clone().narrowed(Asker::ThisNode);
        let limit = options.timeout.unwrap_or(Duration::MAX);
        let frames = frames.filter(|frames| std::future::ready(!frames.is_empty()));
        let frames = frames.take_until(tokio::time::timeout(limit, narrowed));
        Ok(body::holding(body::streamed(frames.map(Ok)), slot))
    }
}

impl Shown {
    /// The events that lead to `next`.
    fn advance(&mut self, query: &Query, next: Selected) -> Vec<u8> {
        let (mut out, digests) = (Vec::new(), digests(&next));
        for key in self.digests.keys().filter(|key| !next.contains_key(*key)) {
            let last = self.objects.remove(key).unwrap_or_else(|| {
                let (namespace, name) = key.split_once('/').unwrap_or_default();
                let metadata = json!({"namespace": namespace, "name": name});
                let named = json!({"kind": query.kind.name(), "apiVersion": query.kind.api_version(), "metadata": metadata});
                named.to_string().into()
            });
            out.extend(frame("DELETED", &query.one(&last)));
        }
        for (key, object) in &next {
            match self.digests.get(key) {
                None => out.extend(frame("ADDED", &query.one(object))),
                held if held != digests.get(key) => {
                    out.extend(frame("MODIFIED", &query.one(object)))
                }
                _ => {}
            }
        }
        (self.digests, self.objects) = (digests, next);
        out
    }
}

fn digests(list: &Selected) -> Digests {
    (list
        .iter()
        .map(|(key, json)| (key.clone(), Digest::of(json))))
    .collect()
}

fn frame(change: &str, object: &[u8]) -> Vec<u8> {
    [
        br#"{"type":""#,
        change.as_bytes(),
        br#"","object":"#,
        object,
        b"}\n",
    ]
    .concat()
}
