//! Carries one stream of events over any number of upstream watches.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::sharing::comeback_pause;
use holdfast_wire::accept::{Form, Representation};
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{self, Change, Event};
use http::StatusCode;
use http::header::ACCEPT;
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower::BoxError;

use super::follower::Follower;
use crate::answer::{Frame, Notice};
use crate::cache::{Source, ViewKey};
use crate::message;
use crate::request::Request;
use crate::source::live::Live;
use crate::source::shared::Readers;
use crate::source::watching::LastDeletions;
use crate::source::watching::{Piece, UpstreamWatch};
use crate::uplink::Uplink;

/// For a client that sets no timeout. The API server, too, ends such a watch within the hour.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(1);
const MAX_TIMEOUT: Duration = Duration::from_hours(30 * 24);
const FILL_TIMEOUT: Duration = Duration::from_secs(60);
/// A reader that cannot keep up with a shared feed, or cannot join it, tries again after this long.
const JOIN_AGAIN: Duration = Duration::from_secs(300);

pub(super) struct Feed {
    live: Arc<Live>,
    shared: Arc<Readers>,
    /// There while it has a watch upstream to itself, and could share one.
    lone: Option<Arc<Scope>>,
    last_join: Option<Instant>,
    uplink: Receiver<Uplink>,
    room_made: Receiver<()>,
    /// Whose credential and `Accept` go upstream.
    reader: Request,
    scope: Scope,
    representation: Representation,
    bookmarks: bool,
    deadline: Instant,
    follower: Follower,
    last_deletions: LastDeletions,
    state: State,
    /// Whether to see, before the next event, that the view is there.
    must_check_view: bool,
    /// Upstream watches in a row that have failed before their first event.
    failures: u32,
}

enum State {
    Reading(UpstreamWatch),
    /// Until the uplink is back.
    Parked,
    Ended,
}

impl Feed {
    pub(super) fn new(
        live: Arc<Live>,
        shared: Arc<Readers>,
        uplink: Receiver<Uplink>,
        reader: Request,
        scope: &Scope,
        options: &ListOptions,
        representation: Representation,
    ) -> Self {
        let identity = reader.caller.identity();
        let key = identity.filter(|_| representation.form != Form::Table);
        let key = key.map(|identity| ViewKey {
            identity,
            scope: scope.clone(),
            source: Source::List,
            representation,
        });
        Self {
            room_made: live.views.room_made(),
            follower: Follower::new(live.objects.clone(), live.views.clone(), key, options),
            deadline: Instant::now() + options.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT),
            bookmarks: options.bookmarks,
            scope: scope.clone(),
            last_deletions: LastDeletions::default(),
            state: State::Parked,
            must_check_view: false,
            failures: 0,
            live,
            shared,
            lone: None,
            last_join: None,
            uplink,
            reader,
            representation,
        }
    }

    pub(super) fn read_from(&mut self, mut upstream: UpstreamWatch, is_shared: bool) {
        self.lone = None;
        if !is_shared {
            upstream.batch_if_busy(&self.scope.resource);
            self.lone = self.shared.note_lone(&self.reader, &self.scope);
        }
        (self.state, self.must_check_view) = (State::Reading(upstream), true);
    }

    pub(super) async fn next(&mut self) -> Option<Result<Frame, BoxError>> {
        loop {
            if self.may_join() {
                (self.state, self.lone, self.last_join) =
                    (State::Parked, None, Some(Instant::now()));
            }
            let upstream = match &mut self.state {
                State::Reading(_) if std::mem::take(&mut self.must_check_view) => {
                    Box::pin(self.fill_view()).await;
                    continue;
                }
                State::Reading(upstream) => upstream,
                State::Parked => match timeout_at(self.deadline, Box::pin(self.resume())).await {
                    Ok(Some(last)) => return Some(Ok(last)),
                    Ok(None) => continue,
                    Err(_) => return None,
                },
                State::Ended => return None,
            };
            let piece = tokio::select! {
                biased;
                piece = upstream.next() => piece?,
                Ok(()) = self.room_made.changed() => {
                    self.must_check_view = true;
                    continue;
                }
            };
            match piece {
                Ok(Piece::Whole(frame)) => {
                    if let Some(frame) = self.deliver(frame) {
                        return Some(Ok(frame));
                    }
                }
                Ok(Piece::Unframed(bytes)) => {
                    self.follower.lose_track();
                    return Some(Ok(Frame::Opaque(bytes)));
                }
                Err(broken) if !upstream.is_framed() => return Some(Err(broken)),
                // Half a listing is of no use, and the client can get a whole one from the cache.
                Err(_) if self.follower.is_listing() => return Some(Ok(self.give_up())),
                Err(_) => self.state = State::Parked,
            }
        }
    }

    fn may_join(&self) -> bool {
        let is_due = matches!(self.state, State::Reading(_))
            && self.last_join.is_none_or(|at| at.elapsed() > JOIN_AGAIN);
        let place = self
            .lone
            .as_ref()
            .zip(self.follower.position())
            .filter(|_| is_due);
        place.is_some_and(|(scope, version)| {
            self.shared
                .can_take_over(scope, self.last_deletions.resume_from(version))
        })
    }

    /// `None` if the reader has had it.
    fn deliver(&mut self, frame: bytes::Bytes) -> Option<Frame> {
        let encoding = self.representation.encoding;
        self.failures = 0;
        if let Some(notice) = Notice::read(encoding, &frame) {
            let item = &notice.item;
            if !(self.last_deletions).is_news(notice.change, &item.key, item.version) {
                return None;
            }
            self.follower.follow(&notice);
            self.must_check_view |= notice.ends_initial_events();
            return Some(Frame::Event(notice));
        }
        match Event::parse(encoding, &frame) {
            Ok(event) if event.change == Change::Error => self.state = State::Ended,
            _ => self.follower.lose_track(),
        }
        Some(Frame::Opaque(frame))
    }

    /// A client does not list again just because its hub is new, was killed before it had saved,
    /// or had no room for a while.
    async fn fill_view(&mut self) {
        let position = self.follower.position();
        let Some(key) = self.follower.missing_view() else {
            return;
        };
        let fill = self.live.fill(&self.reader, &key, position);
        if let Ok(Some(version)) = timeout(FILL_TIMEOUT, fill).await {
            self.follower.attach(version);
        }
        // What the fill itself has set off is no reason for another.
        self.room_made.mark_unchanged();
    }

    /// One attempt to watch upstream again. Gives the last frame, if the watch ends with one.
    async fn resume(&mut self) -> Option<Frame> {
        if self.failures > 0 {
            let pause = fastrand::u64(125..250) << self.failures.min(6);
            sleep(Duration::from_millis(pause)).await;
        }
        if *self.uplink.borrow() == Uplink::Down {
            self.failures = 0;
        }
        let Some(again) = self.request_from_position() else {
            let _ = self.uplink.wait_for(|state| *state == Uplink::Up).await;
            return Some(self.give_up());
        };
        let parked = Instant::now();
        tokio::select! {
            biased;
            _ = self.uplink.wait_for(|state| *state == Uplink::Up) => {}
            () = self.shared.until_supplied_by_peer(&again) => {}
        }
        self.failures += 1;
        let again = self.request_from_position()?;
        let mut reply = self.shared.read(&again, || true).await;
        let is_shared = reply.is_some();
        if !is_shared {
            sleep(comeback_pause(parked.elapsed(), fastrand::f64())).await;
            let _ = self.uplink.wait_for(|state| *state == Uplink::Up).await;
            reply = self.live.read(&again, || false).await;
        }
        let reply = reply.filter(|reply| !message::is_passing_failure(reply.status()))?;
        match (again.expected(&reply), message::inflater(reply.headers())) {
            (Some(same), Some(inflater)) if same == self.representation => {
                let upstream = UpstreamWatch::new(reply.into_body(), inflater, same.encoding);
                self.read_from(upstream, is_shared);
            }
            // A token that has expired meanwhile: the client goes on from here with its new one.
            _ if reply.status() == StatusCode::UNAUTHORIZED => self.state = State::Ended,
            _ => return Some(self.give_up()),
        }
        None
    }

    fn request_from_position(&self) -> Option<Request> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let target = format!(
            "{}&watch=true&resourceVersion={}&allowWatchBookmarks={}&timeoutSeconds={}",
            self.scope.list_target(),
            self.last_deletions.resume_from(self.follower.position()?),
            self.bookmarks,
            left.as_secs().max(1),
        );
        let accept = message::header(&self.reader.head.headers, &ACCEPT);
        self.reader.then_get(&target, accept)
    }

    fn give_up(&mut self) -> Frame {
        self.state = State::Ended;
        let message = "holdfast: the watch cannot be resumed; list again";
        Frame::Opaque(watch::gone(self.representation.encoding, message))
    }
}
