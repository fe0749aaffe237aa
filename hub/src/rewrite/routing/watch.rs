//! Overrides on an open watch: in the events that pass, and as events of their own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures::StreamExt;
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::request::ListOptions;
use holdfast_wire::watch::{self, Change};
use tokio::sync::watch::Receiver;
use tower::BoxError;

use super::plan::{Plan, Steered};
use super::slice;
use super::steering::Steering;
use super::view::{SliceReader, SliceView};
use crate::answer::{Events, Frame, Frames, Item, Notice};
use crate::request::mark::Mark;

struct SteeredWatch {
    /// `None` once the client has been told to list again.
    frames: Option<Frames>,
    /// What the client gets before the source's next frame.
    pending: VecDeque<Frame>,
    reader: SliceReader,
    encoding: Encoding,
    steering: Receiver<Arc<Steering>>,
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
pub(super) async fn steer(
    events: Events,
    reader: SliceReader,
    mut steering: Receiver<Arc<Steering>>,
    options: &ListOptions,
    held: Option<Mark>,
) -> Events {
    let current = steering.borrow_and_update().clone();
    let listing = options.initial_events == Some(true);
    let mut watch = Box::new(SteeredWatch {
        frames: Some(events.frames),
        pending: VecDeque::new(),
        encoding: events.representation.encoding,
        plan: Plan::new(current, []),
        shown: BTreeMap::new(),
        position: options.version.filter(|_| !listing),
        bookmarks: options.bookmarks,
        listing,
        steering,
        reader,
    });
    watch.begin(held).await;
    let frames =
        futures::stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)));
    Events {
        frames: frames.boxed(),
        ..events
    }
}

impl SteeredWatch {
    /// Finds what a client that resumes must be told first.
    async fn begin(&mut self, held: Option<Mark>) {
        let (steering, held) = (self.plan.steering.clone(), self.position.and(held));
        if held.is_some_and(|held| held != steering.mark) {
            return self.give_up();
        }
        if steering.is_inert() {
            return;
        }
        let Some(view) = self.reader.read(self.encoding).await else {
            return;
        };
        self.plan = Plan::new(steering, view.parsed());
        if self.position.is_some() {
            self.catch_up(&view);
        }
        // With the present mark, the client has all of that already.
        if held.is_some() {
            self.pending.clear();
        }
    }

    async fn next(&mut self) -> Option<Result<Frame, BoxError>> {
        loop {
            if let Some(frame) = self.pending.pop_front() {
                return Some(Ok(frame));
            }
            let frames = self.frames.as_mut()?;
            let frame = tokio::select! {
                biased;
                Ok(()) = self.steering.changed(), if !self.listing => None,
                frame = frames.next() => Some(frame?),
            };
            match frame {
                None => Box::pin(self.follow_steering()).await,
                Some(Ok(Frame::Event(notice))) => return Some(Ok(self.pass(notice))),
                Some(other) => return Some(other),
            }
        }
    }

    async fn follow_steering(&mut self) {
        let steering = self.steering.borrow_and_update().clone();
        if steering.is_inert() && self.plan.steering.is_inert() {
            return self.plan = Plan::new(steering, []);
        }
        let view = self.reader.read(self.encoding).await;
        let Some(view) = view.filter(|view| Some(view.version) >= self.position) else {
            return self.give_up();
        };
        self.plan = Plan::new(steering, view.parsed());
        self.catch_up(&view);
    }

    /// An event for each slice whose overrides are not those that the client holds.
    fn catch_up(&mut self, view: &SliceView) {
        let (was_marked, is_cut_off) = (!self.shown.is_empty(), self.plan.steering.is_cut_off());
        for (slice, stored) in &view.slices {
            // The view may be fed by a faster watch. This one will come to those events itself.
            let is_yet_to_come =
                !is_cut_off && self.position.is_some_and(|at| slice.published.version > at);
            let wanted = self.plan.changes(slice).map(Mark::of);
            if Some(view.version) >= self.position
                && !is_yet_to_come
                && wanted != self.shown.get(&slice.key).copied()
                && let Some(item) = Item::open(slice.key.clone(), view.encoding, stored)
            {
                let steered = self.plan.steer(slice, item.object());
                let notice = Notice::new(Change::Modified, view.type_meta.clone(), item);
                let frame = self.deliver(notice, steered);
                self.pending.push_back(frame);
            }
        }
        if was_marked || !self.pending.is_empty() {
            self.push_bookmark(&view.type_meta);
        }
    }

    /// Notes what the client holds after the event.
    fn deliver(&mut self, mut notice: Notice, steered: Option<Steered>) -> Frame {
        self.shown.remove(&notice.item.key);
        if let Some(steered) = steered {
            if notice.change != Change::Deleted {
                self.shown.insert(notice.item.key.clone(), steered.mark);
            }
            notice.rewrite(steered.bytes);
        }
        Frame::Event(notice)
    }

    fn pass(&mut self, mut notice: Notice) -> Frame {
        let version = notice.item.version;
        self.listing &= !notice.ends_initial_events();
        // The present objects that open a watch come in no order.
        if !self.listing && (self.position.is_some() || notice.change != Change::Added) {
            self.position = self.position.max(Some(version));
        }
        if notice.change == Change::Bookmark {
            let marked = self.marked(version);
            if let Some(bytes) =
                marked.and_then(|at| slice::rewrite(notice.item.object(), &at, &[]))
            {
                notice.rewrite(bytes);
            }
            return Frame::Event(notice);
        }
        let steered = self.plan.steer_item(&notice.item);
        let frame = self.deliver(notice, steered);
        if let (Frame::Event(notice), false) = (&frame, self.shown.is_empty()) {
            self.push_bookmark(&notice.type_meta);
        }
        frame
    }

    fn marked(&self, version: Version) -> Option<String> {
        (!self.shown.is_empty()).then(|| self.plan.steering.mark.on(version))
    }

    /// Says where to resume from, since the last event's own version may be old or lack the mark.
    fn push_bookmark(&mut self, type_meta: &TypeMeta) {
        if let Some(position) = self.position.filter(|_| self.bookmarks) {
            let version = (self.marked(position)).unwrap_or_else(|| position.to_string());
            let frame = watch::bookmark(self.encoding, type_meta.clone(), &version);
            self.pending.push_back(Frame::Opaque(frame));
        }
    }

    fn give_up(&mut self) {
        let message = "holdfast: the site's endpoints have changed; list again";
        self.frames = None;
        (self.pending).push_back(Frame::Opaque(watch::gone(self.encoding, message)));
    }
}
