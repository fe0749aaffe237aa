//! Overrides on an open watch: in the events that pass, and as events of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::object::{Object, TypeMeta};
use holdfast_wire::protobuf;
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{self, Change, Event};
use http_body_util::BodyExt;
use tokio::sync::watch as latest;
use tower::BoxError;

use super::mark::Mark;
use super::plan::{Cached, Plan};
use super::slice;
use super::steering::Steering;
use crate::body::{self, Body};
use crate::proxy::exchange::Exchange;
use crate::proxy::reply::Reply;

struct Steered {
    /// Gives whole frames. `None` once the client has been told to list again.
    frames: Option<Body>,
    exchange: Exchange,
    scope: Scope,
    encoding: Encoding,
    steering: latest::Receiver<Arc<Steering>>,
    plan: Plan,
    /// The slices that the client holds with overrides.
    shown: BTreeMap<String, Mark>,
    /// The client has had every event up to this version.
    position: Option<Version>,
    /// A streaming list has not reached its closing bookmark.
    listing: bool,
    bookmarks: bool,
}

/// `held` is the mark on the version that the client resumes from.
pub(super) fn steer(
    exchange: Exchange,
    scope: Scope,
    options: &ListOptions,
    held: Option<Mark>,
    reply: Reply,
) -> Reply {
    let Some(representation) = exchange
        .expected(&reply)
        .filter(|expected| expected.form == Form::Whole)
    else {
        return reply;
    };
    let mut steering = exchange.proxy.router.steering.clone();
    let current = steering.borrow_and_update().clone();
    let listing = options.initial_events == Some(true);
    reply.map(|frames| {
        let mut watch = Steered {
            frames: Some(frames),
            encoding: representation.encoding,
            plan: Plan::new(current.clone(), []),
            shown: BTreeMap::new(),
            position: options.version.filter(|_| !listing),
            bookmarks: options.bookmarks,
            listing,
            steering,
            exchange,
            scope,
        };
        let first = watch.begin(current, held);
        let rest = futures::stream::unfold(Box::new(watch), async |mut watch| {
            Some((watch.next().await?, watch))
        });
        body::streamed(futures::StreamExt::chain(
            futures::stream::iter(first.map(Ok)),
            rest,
        ))
    })
}

impl Steered {
    /// What a client that resumes must be told first.
    fn begin(&mut self, steering: Arc<Steering>, held: Option<Mark>) -> Option<Bytes> {
        let held = held.filter(|_| self.position.is_some());
        if held.is_some_and(|held| held != steering.mark) {
            return Some(self.give_up());
        }
        if steering.is_inert() {
            return None;
        }
        let view = Cached::of(&self.exchange, &self.scope, self.encoding)?;
        self.plan = Plan::for_view(steering, Some(&view));
        self.position?;
        let news = self.catch_up(&view);
        news.filter(|_| held.is_none())
    }

    async fn next(&mut self) -> Option<Result<Bytes, BoxError>> {
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.steering.changed(), if !self.listing && self.frames.is_some() => {
                    if let Some(frames) = self.follow_steering() {
                        return Some(Ok(frames));
                    }
                }
                frame = async { self.frames.as_mut()?.frame().await } => {
                    return Some(frame?.map(|frame| self.pass(frame.into_data().unwrap_or_default())));
                }
            }
        }
    }

    fn follow_steering(&mut self) -> Option<Bytes> {
        let steering = self.steering.borrow_and_update().clone();
        if steering.is_inert() && self.plan.steering.is_inert() {
            self.plan = Plan::new(steering, []);
            return None;
        }
        let view = Cached::of(&self.exchange, &self.scope, self.encoding);
        let Some(view) = view.filter(|view| Some(view.version) >= self.position) else {
            return Some(self.give_up());
        };
        self.plan = Plan::for_view(steering, Some(&view));
        self.catch_up(&view)
    }

    /// An event for each slice whose overrides are not those that the client holds.
    fn catch_up(&mut self, view: &Cached) -> Option<Bytes> {
        let was_marked = !self.shown.is_empty();
        let cut_off = self
            .plan
            .steering
            .knowledge
            .as_ref()
            .is_some_and(|known| known.cut_off);
        let mut frames = Vec::new();
        for (slice, bytes) in view.slices() {
            // The view may be fed by a faster watch. This one will come to those events itself.
            let is_yet_to_come = !cut_off
                && self
                    .position
                    .is_some_and(|position| slice.version > position);
            let wanted = self.plan.fates(&slice).map(Mark::of);
            if Some(view.version) >= self.position
                && !is_yet_to_come
                && wanted != self.shown.get(&slice.key).copied()
            {
                let object = Object {
                    encoding: self.encoding,
                    bytes: &bytes,
                };
                let event = Event {
                    change: Change::Modified,
                    type_meta: view.type_meta.clone(),
                    object,
                };
                frames.extend_from_slice(
                    &self
                        .deliver(&event, slice.key)
                        .unwrap_or_else(|| event.frame()),
                );
            }
        }
        if was_marked || !frames.is_empty() {
            frames.extend_from_slice(&self.bookmark(&view.type_meta).unwrap_or_default());
        }
        (!frames.is_empty()).then(|| frames.into())
    }

    /// Notes what the client holds after `event`, and gives the frame if it has overrides.
    fn deliver(&mut self, event: &Event<'_>, key: String) -> Option<Bytes> {
        self.shown.remove(&key);
        let steered = self.plan.steer(event.object)?;
        if event.change != Change::Deleted {
            self.shown.insert(key, steered.mark);
        }
        Some(with_bytes(event, &steered.bytes))
    }

    fn pass(&mut self, frame: Bytes) -> Bytes {
        let Ok(event) = Event::parse(self.encoding, &frame) else {
            return frame;
        };
        let Some((version, key)) = event
            .object
            .meta()
            .ok()
            .and_then(|meta| Some((meta.version()?, meta.key())))
        else {
            return frame;
        };
        self.listing &= !event.ends_initial_events();
        // The present objects that open a watch come in no order.
        if !self.listing && (self.position.is_some() || event.change != Change::Added) {
            self.position = self.position.max(Some(version));
        }
        if event.change == Change::Bookmark {
            let marked = self
                .marked(version)
                .and_then(|marked| slice::rewrite(event.object, &marked, &[]));
            return marked.map_or_else(|| frame.clone(), |bytes| with_bytes(&event, &bytes));
        }
        let served = self.deliver(&event, key).unwrap_or_else(|| frame.clone());
        match self
            .bookmark(&event.type_meta)
            .filter(|_| !self.shown.is_empty())
        {
            Some(bookmark) => [served, bookmark].concat().into(),
            None => served,
        }
    }

    fn marked(&self, version: Version) -> Option<String> {
        (!self.shown.is_empty()).then(|| self.plan.steering.mark.on(version))
    }

    /// Says where to resume from, since the last event's own version may be old or lack the mark.
    fn bookmark(&self, type_meta: &TypeMeta) -> Option<Bytes> {
        let position = self.position.filter(|_| self.bookmarks)?;
        let version = self
            .marked(position)
            .unwrap_or_else(|| position.to_string());
        let mut bytes = Vec::new();
        match self.encoding {
            Encoding::Json => {
                bytes = serde_json::json!({"metadata": {"resourceVersion": version}})
                    .to_string()
                    .into()
            }
            Encoding::Protobuf => {
                let mut metadata = Vec::new();
                protobuf::put(&mut metadata, slice::RESOURCE_VERSION, version.as_bytes());
                protobuf::put(&mut bytes, slice::METADATA, &metadata);
            }
        }
        let object = Object {
            encoding: self.encoding,
            bytes: &bytes,
        };
        Some(
            Event {
                change: Change::Bookmark,
                type_meta: type_meta.clone(),
                object,
            }
            .frame(),
        )
    }

    fn give_up(&mut self) -> Bytes {
        self.frames = None;
        watch::gone(
            self.encoding,
            "holdfast: the site's endpoints have changed; list again",
        )
    }
}

fn with_bytes(event: &Event<'_>, bytes: &[u8]) -> Bytes {
    let object = Object {
        bytes,
        ..event.object
    };
    Event {
        object,
        ..event.clone()
    }
    .frame()
}
