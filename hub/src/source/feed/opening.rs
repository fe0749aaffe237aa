//! Starts a feed from the API server's response, or else from the cache.

use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_wire::Version;
use holdfast_wire::accept::Representation;
use holdfast_wire::request::{ListOptions, Scope};
use holdfast_wire::watch::{self, Change};
use http::header::ACCEPT;
use tokio::sync::watch::Receiver;
use tokio_util::sync::CancellationToken;

use super::stream::Feed;
use crate::answer::{Answer, Content, Events, Frame, Frames, Notice, Page, Refusal};
use crate::body::Reply;
use crate::message;
use crate::request::Request;
use crate::source::cached::Opening;
use crate::source::deferral;
use crate::source::live::Live;
use crate::source::shared::Readers;
use crate::source::watching::UpstreamWatch;
use crate::uplink::Uplink;

pub(in crate::source) struct Feeds {
    live: Arc<Live>,
    shared: Arc<Readers>,
    uplink: Receiver<Uplink>,
    /// What the feeds wait for whose changes are deferred.
    settled_uplink: Receiver<Uplink>,
    closing: CancellationToken,
}

impl Feeds {
    pub(in crate::source) fn new(
        live: Arc<Live>,
        shared: Arc<Readers>,
        uplink: Receiver<Uplink>,
        settled_uplink: Receiver<Uplink>,
        closing: CancellationToken,
    ) -> Self {
        Self {
            live,
            shared,
            uplink,
            settled_uplink,
            closing,
        }
    }

    /// `reply` is the API server's to the reader's own request, and so is its access check, or a shared
    /// feed's.
    pub(in crate::source) fn follow(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
        (reply, is_shared): (Reply, bool),
    ) -> Answer {
        let accept = message::header(&request.head.headers, &ACCEPT);
        let (Some(representation), Some(inflater), Some(reader)) = (
            request.expected(&reply),
            message::inflater(reply.headers()),
            request.then_get("/", accept),
        ) else {
            return reply.into();
        };
        let (head, body) = reply.into_parts();
        let upstream = UpstreamWatch::new(body, inflater, representation.encoding);
        let events = Events {
            frames: self.frames(
                request,
                reader,
                scope,
                options,
                representation,
                Some((upstream, is_shared)),
            ),
            representation,
            to_convert: None,
        };
        Answer::from_server(head, Content::Events(events))
    }

    /// The stream goes on as it begins, whatever the API server would have chosen.
    pub(in crate::source) fn resume_later(
        &self,
        request: &Request,
        scope: &Scope,
        asked: &ListOptions,
        opening: Opening,
    ) -> Result<Answer, Refusal> {
        let representation = opening.representation;
        let reader = request.then_get("/", &representation.accept(false));
        let options = ListOptions {
            version: Some(opening.version),
            initial_events: None,
            ..asked.clone()
        };
        let reader = reader.ok_or(Refusal::NotCached)?;
        let mut events = Events {
            frames: self.frames(request, reader, scope, &options, representation, None),
            representation,
            to_convert: None,
        };
        if let Some(page) = opening.objects {
            let is_converted = page.encoding != representation.encoding;
            events.to_convert = is_converted.then(|| Box::new(page.clone()));
            let end = asked.initial_events.map(|_| opening.version);
            let present = stream::iter(replay(page, end));
            events.frames = present.chain(events.frames).boxed();
        }
        Ok(Answer::from_cache(
            opening.confirmed,
            Content::Events(events),
        ))
    }

    fn frames(
        &self,
        request: &Request,
        reader: Request,
        scope: &Scope,
        options: &ListOptions,
        representation: Representation,
        upstream: Option<(UpstreamWatch, bool)>,
    ) -> Frames {
        let uplink = match deferral::covers(request) {
            true => self.settled_uplink.clone(),
            false => self.uplink.clone(),
        };
        let mut feed = Box::new(Feed::new(
            self.live.clone(),
            self.shared.clone(),
            uplink,
            reader,
            scope,
            options,
            representation,
        ));
        if let Some((upstream, is_shared)) = upstream {
            feed.read_from(upstream, is_shared);
        }
        let frames = stream::unfold(feed, async |mut feed| Some((feed.next().await?, feed)));
        (frames.take_until(self.closing.clone().cancelled_owned())).boxed()
    }
}

/// A page as ADDED events, each opened as the client takes it, and the bookmark at `end` that
/// closes a streaming list.
fn replay(
    page: Page,
    end: Option<Version>,
) -> impl Iterator<Item = Result<Frame, tower::BoxError>> {
    let (type_meta, encoding) = (page.member_type(), page.encoding);
    let end = end.map(|version| watch::initial_events_end(encoding, type_meta.clone(), version));
    let end = end.map(|frame| {
        let notice = Notice::read(encoding, &frame)?;
        Some(Notice::new(notice.change, notice.type_meta, notice.item))
    });
    let added = page.members.into_iter().map(move |member| {
        let item = member.open(encoding)?;
        Some(Notice::new(Change::Added, type_meta.clone(), item))
    });
    (added.chain(end)).map(|notice| Ok(Frame::Event(notice.ok_or("a cached object is damaged")?)))
}
