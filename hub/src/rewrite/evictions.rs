//! Shows the kubelet its evicted pods as being deleted, as the cloud would if it could be reached.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use holdfast_wire::accept::Encoding;
use holdfast_wire::protobuf::{find, put_integer, replaced};
use holdfast_wire::request::{ApiRequest, ListOptions};
use holdfast_wire::watch::gone;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::gathering;
use crate::answer::{Content, Events, Frame, Item, Member, Refusal};
use crate::pod_reports::Evicted;
use crate::request::Request;
use crate::request::mark::Mark;

const METADATA: u64 = 1;
const DELETION_TIMESTAMP: u64 = 9;
const SECONDS: u64 = 1;

pub(crate) struct Evictions {
    evicted: watch::Receiver<Arc<Evicted>>,
}

impl Evictions {
    pub(crate) fn new(evicted: watch::Receiver<Arc<Evicted>>) -> Self {
        Self { evicted }
    }

    pub(super) fn wants(request: &Request) -> bool {
        let resource = request.asks.resource_read();
        request.caller.is_node() && resource.is_some_and(|resource| resource.is("v1", "pods"))
    }

    pub(super) async fn apply(
        &self,
        request: &Request,
        content: Content,
    ) -> Result<Content, Refusal> {
        let evicted = self.evicted.borrow().clone();
        match (&request.asks, content) {
            (ApiRequest::Watch(_, options), Content::Events(events)) => Ok(Content::Events(
                self.apply_to_watch(events, options, request.mark),
            )),
            (ApiRequest::List(..), list) if !evicted.is_empty() => {
                apply_to_list(&evicted, list).await
            }
            (_, content) => Ok(content),
        }
    }

    /// A client that may hold a pod without its deletion is told to list again.
    fn apply_to_watch(&self, events: Events, options: &ListOptions, held: Option<Mark>) -> Events {
        let mut changes = self.evicted.clone();
        let evicted = changes.borrow_and_update().clone();
        let resumes = options.version.is_some() && options.initial_events != Some(true);
        let is_behind = resumes && !evicted.is_empty() && held != Some(Mark::of(&evicted));
        let outdated = async move {
            if !is_behind && changes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        let frames = events.frames.map_ok(move |mut frame| {
            if let Frame::Event(notice) = &mut frame
                && let Some(bytes) = rewrite(&evicted, &notice.item)
            {
                notice.rewrite(bytes);
            }
            frame
        });
        let encoding = events.representation.encoding;
        let frames = stream::unfold(
            Some((frames, Box::pin(outdated))),
            move |state| async move {
                let (mut frames, mut outdated) = state?;
                tokio::select! {
                    biased;
                    () = &mut outdated => {
                        let message = "holdfast: pods of this node were evicted; list again";
                        Some((Ok(Frame::Opaque(gone(encoding, message))), None))
                    }
                    frame = frames.next() => Some((frame?, Some((frames, outdated)))),
                }
            },
        );
        Events {
            frames: frames.boxed(),
            ..events
        }
    }
}

async fn apply_to_list(evicted: &Arc<Evicted>, list: Content) -> Result<Content, Refusal> {
    let mut gathered = match gathering::gather(list, |_| true).await? {
        Ok(gathered) => gathered,
        Err(content) => return Ok(content),
    };
    let page = &mut gathered.page;
    for member in &mut page.members {
        let item = member.open(page.encoding).ok_or(Refusal::NotCached)?;
        if let Some(bytes) = rewrite(evicted, &item).map(Into::into) {
            *member = Member::Rewritten(Box::new(Item { bytes, ..item }));
        }
    }
    let version = &mut page.head.meta.resource_version;
    *version = Mark::of(evicted).on(&version);
    Ok(gathered.into_content(true))
}

/// The bytes to serve for `pod`, if they are not its own. A deletion of the cloud's stands.
fn rewrite(evicted: &Evicted, pod: &Item) -> Option<Vec<u8>> {
    if evicted.is_empty() {
        return None;
    }
    let at = *evicted.get(&pod.object().meta().ok()?.uid)?;
    match pod.encoding {
        Encoding::Json => rewrite_json(&pod.bytes, at),
        Encoding::Protobuf => rewrite_protobuf(&pod.bytes, at),
    }
}

fn rewrite_json(pod: &[u8], at: Timestamp) -> Option<Vec<u8>> {
    let mut pod: Value = serde_json::from_slice(pod).ok()?;
    let metadata = pod.get_mut("metadata")?.as_object_mut()?;
    metadata.entry("deletionTimestamp").or_insert(json!(at));
    serde_json::to_vec(&pod).ok()
}

fn rewrite_protobuf(pod: &[u8], at: Timestamp) -> Option<Vec<u8>> {
    let metadata = find(pod, &[METADATA]).ok()?;
    if !find(metadata, &[DELETION_TIMESTAMP]).ok()?.is_empty() {
        return None;
    }
    let mut time = Vec::new();
    put_integer(&mut time, SECONDS, at.as_second().try_into().ok()?);
    replaced(
        pod,
        METADATA,
        &replaced(metadata, DELETION_TIMESTAMP, &time).ok()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use holdfast_wire::convert::convert;
    use holdfast_wire::object::{Object, TypeMeta};

    use super::*;

    #[test]
    fn only_the_evicted_pod_is_deleted_in_either_encoding() {
        let (noticed, by_cloud) = ("2026-01-02T03:04:05Z", "2026-01-01T00:00:00Z");
        let evicted = Evicted::from([("old".to_owned(), noticed.parse().unwrap())]);
        let pod_type = TypeMeta {
            kind: "Pod".into(),
            api_version: "v1".into(),
        };
        let recode = |bytes: &[u8], encoding, to| {
            convert(&pod_type, Object { encoding, bytes }, to)
                .unwrap()
                .bytes
        };
        let cases = [
            (json!({"uid": "old"}), Some(noticed)),
            (json!({"uid": "new"}), None),
            (
                json!({"uid": "old", "deletionTimestamp": by_cloud}),
                Some(by_cloud),
            ),
        ];
        for (metadata, expected) in cases {
            for encoding in [Encoding::Json, Encoding::Protobuf] {
                let pod = json!({"metadata": metadata}).to_string();
                let bytes = recode(pod.as_bytes(), Encoding::Json, encoding);
                let item = Item {
                    key: "shop/db-0".into(),
                    version: 1,
                    encoding,
                    bytes: bytes.clone().into(),
                };
                let served = rewrite(&evicted, &item).unwrap_or(bytes);
                let served: Value =
                    serde_json::from_slice(&recode(&served, encoding, Encoding::Json)).unwrap();
                assert_eq!(served["metadata"]["deletionTimestamp"].as_str(), expected);
            }
        }
    }
}
