//! Carries one client's watch over any number of upstream watches.
//!
//! The client is given whole frames only, and pulls them: nothing is read ahead for a slow one.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::inflate::Inflater;
use holdfast_wire::object::Object;
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{self, Change, Event, FrameReader};
use http::header::ACCEPT;
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower::BoxError;

use super::follower::Follower;
use crate::body::{self, Body, Payload};
use crate::cache::{self, ViewKey};
use crate::proxy::exchange::{self, Exchange};
use crate::proxy::list;
use crate::proxy::overlay::Overlay;
use crate::uplink::Uplink;

/// For a client that sets no timeout. The API server, too, ends such a watch within the hour.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 3600);
const FILL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Relay {
    pub(super) source: Source,
    exchange: Exchange,
    scope: Scope,
    representation: Representation,
    bookmarks: bool,
    deadline: Instant,
    follower: Follower,
    overlay: Option<Overlay>,
    /// Upstream watches in a row that have failed before their first event.
    failures: u32,
}

/// Where the next frame comes from.
pub(super) enum Source {
    /// The cache. A frame is `None` if its object is damaged.
    Replay(Box<dyn Iterator<Item = Option<Bytes>> + Send>),
    Live(Live),
    /// The API server, past a frame that the hub could not read.
    Opaque(Live),
    /// Nowhere, until the uplink is back.
    Parked,
    Ended,
}

pub(super) struct Live {
    body: Body,
    inflater: Inflater,
    frames: FrameReader,
    is_new: bool,
}

impl Source {
    pub(super) fn live(body: Body, inflater: Inflater, encoding: Encoding) -> Self {
        Self::Live(Live {
            body,
            inflater,
            frames: FrameReader::new(encoding),
            is_new: true,
        })
    }
}

impl Live {
    async fn chunk(&mut self) -> Option<Result<Bytes, BoxError>> {
        let frame = self.body.frame().await?;
        Some(
            frame
                .and_then(|frame| Ok(self.inflater.feed(frame.into_data().unwrap_or_default())?)),
        )
    }
}

impl Relay {
    pub(super) fn new(
        exchange: Exchange,
        scope: Scope,
        options: &ListOptions,
        representation: Representation,
    ) -> Self {
        let identity = exchange.caller.identity();
        let key = identity
            .filter(|_| representation.form != Form::Table)
            .map(|identity| ViewKey {
                identity,
                scope: scope.clone(),
                source: cache::Source::List,
                representation,
            });
        Self {
            source: Source::Parked,
            follower: Follower::new(exchange.proxy.cache.clone(), key, options),
            overlay: exchange.proxy.overlay_for(identity, &scope.resource),
            deadline: Instant::now() + options.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT),
            bookmarks: options.bookmarks,
            exchange: exchange.detached(),
            scope,
            representation,
            failures: 0,
        }
    }

    pub(super) fn into_body(self) -> Body {
        let closing = self.exchange.proxy.closing.clone().cancelled_owned();
        let frames = futures::stream::unfold(Box::new(self), async |mut relay| {
            Some((relay.next().await?, relay))
        });
        body::streamed(frames.take_until(closing))
    }

    async fn next(&mut self) -> Option<Result<Bytes, BoxError>> {
        loop {
            let frame = match std::mem::replace(&mut self.source, Source::Ended) {
                Source::Replay(mut frames) => match frames.next() {
                    Some(Some(frame)) => self.go_on(Source::Replay(frames), Some(frame)),
                    Some(None) => Some(self.gone()),
                    None => self.go_on(Source::Parked, None),
                },
                Source::Live(live) => self.next_live(live).await,
                Source::Opaque(mut live) => match live.chunk().await? {
                    Ok(chunk) => self.go_on(Source::Opaque(live), Some(chunk)),
                    broken => return Some(broken),
                },
                Source::Parked => timeout_at(self.deadline, Box::pin(self.resume()))
                    .await
                    .ok()?,
                Source::Ended => return None,
            };
            if let Some(frame) = frame {
                return Some(Ok(frame));
            }
        }
    }

    /// Each step leaves the watch ended unless it says where it goes on.
    fn go_on(&mut self, source: Source, frame: Option<Bytes>) -> Option<Bytes> {
        self.source = source;
        frame
    }

    async fn next_live(&mut self, mut live: Live) -> Option<Bytes> {
        if std::mem::take(&mut live.is_new) {
            Box::pin(self.fill_view()).await;
        }
        match live.frames.next_frame() {
            Ok(Some(frame)) => return self.deliver(live, frame),
            Ok(None) => {}
            Err(_) => {
                self.follower.lose_track();
                let rest = live.frames.take_rest();
                return self.go_on(Source::Opaque(live), Some(rest));
            }
        }
        match live.chunk().await? {
            Ok(chunk) => {
                live.frames.feed(&chunk);
                self.go_on(Source::Live(live), None)
            }
            // Half a listing is of no use, and the client can get a whole one from the cache.
            Err(_) if self.follower.is_listing() => Some(self.gone()),
            Err(_) => self.go_on(Source::Parked, None),
        }
    }

    fn deliver(&mut self, live: Live, frame: Bytes) -> Option<Bytes> {
        self.failures = 0;
        let mut rewritten = None;
        match Event::parse(self.representation.encoding, &frame) {
            Ok(event) if event.change == Change::Error => return Some(frame),
            Ok(event) => {
                self.follower.follow(&event);
                let bytes = self
                    .overlay
                    .and_then(|overlay| overlay.rewrite(event.object));
                rewritten = bytes.map(|bytes| {
                    Event {
                        object: Object {
                            bytes: &bytes,
                            ..event.object
                        },
                        ..event
                    }
                    .frame()
                });
            }
            Err(_) => self.follower.lose_track(),
        }
        self.go_on(Source::Live(live), Some(rewritten.unwrap_or(frame)))
    }

    async fn fill_view(&mut self) {
        let Some(key) = self.follower.missing_view() else {
            return;
        };
        let fill = list::fill(&self.exchange, key, self.follower.resume_from());
        if let Ok(Some(version)) = timeout(FILL_TIMEOUT, fill).await {
            self.follower.attach(version);
        }
    }

    async fn resume(&mut self) -> Option<Bytes> {
        if self.failures > 0 {
            sleep(Duration::from_millis(
                fastrand::u64(125..250) << self.failures.min(6),
            ))
            .await;
        }
        let mut uplink = self.exchange.proxy.upstream.state();
        if *uplink.borrow() == Uplink::Down {
            self.failures = 0;
        }
        uplink.wait_for(|state| *state == Uplink::Up).await.ok()?;
        self.failures += 1;
        let Some(version) = self.follower.resume_from() else {
            return Some(self.gone());
        };
        let seconds = self
            .deadline
            .saturating_duration_since(Instant::now())
            .as_secs()
            .max(1);
        let target = format!(
            "{}&watch=true&resourceVersion={version}&allowWatchBookmarks={}&timeoutSeconds={seconds}",
            self.scope.list_target(),
            self.bookmarks
        );
        let again = self.exchange.derive(
            &target,
            exchange::header(&self.exchange.head.headers, &ACCEPT),
        )?;
        let reply = again.send(Payload::empty()).await;
        let Some(reply) = reply.filter(|reply| !matches!(reply.status().as_u16(), 429 | 500..))
        else {
            return self.go_on(Source::Parked, None);
        };
        match (again.expected(&reply), exchange::inflater(&reply)) {
            (Some(same), Some(inflater)) if same == self.representation => self.go_on(
                Source::live(reply.into_body(), inflater, same.encoding),
                None,
            ),
            // A token that has expired meanwhile: the client goes on from here with its new one.
            _ if reply.status() == http::StatusCode::UNAUTHORIZED => None,
            _ => Some(self.gone()),
        }
    }

    fn gone(&self) -> Bytes {
        watch::gone(
            self.representation.encoding,
            "holdfast: the watch cannot be resumed; list again",
        )
    }
}
