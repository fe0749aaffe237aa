//! Keeps one feed's mirror current, from a peer if the pool shares it and else from the API server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use holdfast_core::sharing::{Position, comeback_pause, suppliers};
use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form};
use holdfast_wire::inflate::Inflater;
use holdfast_wire::list::ListReader;
use holdfast_wire::object::TypeMeta;
use holdfast_wire::watch::{Change, Event};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use super::mirror::{Content, Supply};
use super::registry::{Feed, SharedFeeds};
use super::{peers, scopes};
use crate::answer::{Item, Notice};
use crate::body::Body;
use crate::message;
use crate::source::server::Server;
use crate::source::watching::{LastDeletions, Piece, UpstreamWatch};
use crate::uplink::Uplink;

const ACCEPT: &str = "application/vnd.kubernetes.protobuf, application/json";
/// How many bytes of objects a feed may hold: one of the pool's, and any other.
const ROOM: [usize; 2] = [32 << 20, 2 << 20];
const ROOM_FOR_EVENTS: usize = 4 << 20;
/// A connected hub waits this long for its leader's feed, whose link may settle a renewal later.
const WAIT_FOR_LEADER: Duration = Duration::from_secs(20);
const ASK_AGAIN: Duration = Duration::from_millis(250);
const ASK_AGAIN_IN_THE_DARK: Duration = Duration::from_secs(3);
const LOOK_FOR_HOLDER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
const UNUSED_FOR: Duration = Duration::from_secs(60);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(3600);
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(300);

pub(super) struct Pump {
    feeds: Arc<SharedFeeds>,
    feed: Arc<Feed>,
    server: Arc<Server>,
    /// The one that this resource waits for.
    uplink: watch::Receiver<Uplink>,
    last_deletions: LastDeletions,
    must_list: bool,
    round: usize,
    /// Since when it has been connected, and without a source.
    seeking_since: Instant,
    /// Tries in a row that have brought nothing.
    failures: u32,
}

struct Source {
    supply: Supply,
    encoding: Encoding,
    body: Body,
    inflater: Inflater,
}

/// The feed ends, and no other of its resource starts for this long.
struct Close(Duration);

impl Pump {
    pub fn new(
        feeds: Arc<SharedFeeds>,
        feed: Arc<Feed>,
        server: Arc<Server>,
        uplink: watch::Receiver<Uplink>,
    ) -> Self {
        Self {
            feeds,
            feed,
            server,
            uplink,
            last_deletions: LastDeletions::default(),
            must_list: true,
            round: 0,
            seeking_since: Instant::now(),
            failures: 0,
        }
    }

    pub async fn run(mut self) {
        let (feeds, feed) = (self.feeds.clone(), self.feed.clone());
        let is_unused = || {
            let is_live = feed.mirror.borrow().supply.is_live();
            is_live && feed.mirror.receiver_count() + feeds.count_lone(&feed.scope) == 0
        };
        let unused = async {
            let mut looks = 0;
            while looks < 3 {
                sleep(UNUSED_FOR / 3).await;
                looks = if is_unused() { looks + 1 } else { 0 };
            }
        };
        let pumping = async {
            loop {
                if let Err(Close(rest)) = self.step().await {
                    return rest;
                }
            }
        };
        let rest = tokio::select! {
            rest = pumping => rest,
            () = unused => Duration::ZERO,
        };
        tracing::debug!(
            resource = feed.scope.resource.plural,
            ?rest,
            "a shared feed has ended"
        );
        feeds.remove(&feed, rest);
    }

    /// Reads one list or watch, or waits for a chance to.
    async fn step(&mut self) -> Result<(), Close> {
        if self.failures > 0 {
            sleep(Duration::from_millis(
                fastrand::u64(60..125) << self.failures.min(7),
            ))
            .await;
        }
        let source = match self.ask_peers().await {
            Ok(source) => source,
            Err(_) if !self.is_connected() => {
                self.wait_for_link().await;
                return Ok(());
            }
            Err(true) if self.seeking_since.elapsed() < WAIT_FOR_LEADER => {
                self.feeds.set_supply(&self.feed, Supply::Seeking);
                sleep(ASK_AGAIN).await;
                return Ok(());
            }
            Err(_) => {
                self.failures += 1;
                let Some(source) = self.ask_server().await? else {
                    return Ok(());
                };
                source
            }
        };
        let (supply, began, is_list) = (source.supply.clone(), Instant::now(), self.must_list);
        match is_list {
            true => self.list(source).await?,
            false => self.follow(source).await?,
        }
        if supply != Supply::Server {
            self.seeking_since = Instant::now();
        }
        let has_served = began.elapsed() > ASK_AGAIN_IN_THE_DARK
            || (is_list && !self.must_list && self.failures < 2);
        self.failures = if has_served { 0 } else { self.failures.max(1) };
        Ok(())
    }

    fn is_connected(&self) -> bool {
        *self.uplink.borrow() == Uplink::Up
    }

    fn version(&self) -> Option<Version> {
        self.feed
            .mirror
            .borrow()
            .content
            .as_ref()
            .map(|it| it.version)
    }

    /// `None` asks for a list.
    fn resume_from(&self) -> Option<Version> {
        let version = self.version().filter(|_| !self.must_list)?;
        Some(self.last_deletions.resume_from(version))
    }

    /// Also ends when a peer has the feed.
    async fn wait_for_link(&mut self) {
        self.feeds.set_supply(&self.feed, Supply::Parked);
        let since = Instant::now();
        self.failures = 0;
        while timeout(
            ASK_AGAIN_IN_THE_DARK,
            self.uplink.wait_for(|it| *it == Uplink::Up),
        )
        .await
        .is_err()
        {
            if self.ask_peers().await.is_ok() {
                return;
            }
        }
        self.feeds.set_supply(&self.feed, Supply::Seeking);
        sleep(comeback_pause(since.elapsed(), fastrand::f64())).await;
        self.seeking_since = Instant::now();
    }

    /// The error says whether the leader is about to have the feed.
    async fn ask_peers(&mut self) -> Result<Source, bool> {
        self.round = self.round.wrapping_add(1);
        let (feeds, is_connected) = (&self.feeds, self.is_connected());
        let found = find_holder(
            feeds,
            &self.feed,
            (is_connected, self.round),
            self.resume_from(),
        )
        .await;
        self.must_list |= !is_connected && matches!(found, Err(Code::OutOfRange));
        found.map_err(|code| code == Code::Aborted)
    }

    async fn ask_server(&mut self) -> Result<Option<Source>, Close> {
        let query = match (self.resume_from(), self.version()) {
            (Some(version), _) => {
                format!("watch=true&allowWatchBookmarks=true&resourceVersion={version}")
            }
            (None, Some(version)) => {
                format!("resourceVersion={version}&resourceVersionMatch=NotOlderThan")
            }
            (None, None) => "resourceVersion=0".to_owned(),
        };
        let target = format!("{}&{query}", self.feed.scope.list_target());
        let request = self
            .feed
            .sponsor
            .lock()
            .then_get(&target, ACCEPT)
            .ok_or(Close(REST_AFTER_FAILURE))?;
        let reply = self.server.read(&request, || false).await;
        let Some(reply) = reply.filter(|it| !message::is_passing_failure(it.status())) else {
            // Readers are better off asking for themselves, or the cache.
            self.feeds.set_supply(&self.feed, Supply::Parked);
            return Ok(None);
        };
        match (
            reply.status(),
            request.expected(&reply),
            message::inflater(reply.headers()),
        ) {
            (StatusCode::GONE, ..) if !self.must_list => self.lose_history(),
            (StatusCode::UNAUTHORIZED, ..) => return Err(Close(Duration::ZERO)),
            (_, Some(representation), Some(inflater)) => {
                return Ok(Some(Source {
                    supply: Supply::Server,
                    encoding: representation.encoding,
                    body: reply.into_body(),
                    inflater,
                }));
            }
            _ => return Err(Close(REST_AFTER_REFUSAL)),
        }
        Ok(None)
    }

    fn lose_history(&mut self) {
        self.must_list = true;
        self.feeds.set_supply(&self.feed, Supply::Seeking);
    }

    fn room(&self) -> usize {
        ROOM[usize::from(!scopes::is_of_the_pool(&self.feed.scope))]
    }

    async fn list(&mut self, mut source: Source) -> Result<(), Close> {
        self.feeds.set_supply(&self.feed, Supply::Seeking);
        let (encoding, unfit) = (source.encoding, || Close(REST_AFTER_FAILURE));
        let (mut reader, mut items, mut size) = (ListReader::new(encoding), Vec::new(), 0);
        let mut chunks = source.body.into_data_stream();
        let head = loop {
            let Some(Ok(chunk)) = chunks.next().await else {
                // The API server breaks off a list that is too long for the link.
                let is_overlong = source.supply == Supply::Server && self.is_connected();
                return if is_overlong {
                    Err(Close(REST_AFTER_REFUSAL))
                } else {
                    Ok(())
                };
            };
            let chunk = source.inflater.feed(chunk).map_err(|_| unfit())?;
            let head = reader.feed(&chunk, |object| {
                let (meta, bytes) = (object.meta()?, Bytes::copy_from_slice(object.bytes));
                let version = meta.version().ok_or(holdfast_wire::Error::Malformed)?;
                size += bytes.len();
                items.push(Item {
                    key: meta.key(),
                    version,
                    encoding,
                    bytes,
                });
                Ok(())
            });
            match head
                .ok()
                .filter(|_| size <= self.room())
                .ok_or_else(unfit)?
            {
                Some(head) => break head,
                None => tokio::task::yield_now().await,
            }
        };
        let is_whole =
            head.meta.continue_token.is_empty() && head.type_meta.form() == Some(Form::Whole);
        let version = head
            .meta
            .resource_version
            .parse()
            .ok()
            .filter(|_| is_whole)
            .ok_or_else(unfit)?;
        let type_meta = TypeMeta {
            kind: head
                .type_meta
                .kind
                .strip_suffix("List")
                .ok_or_else(unfit)?
                .to_owned(),
            api_version: head.type_meta.api_version.clone(),
        };
        self.feed.mirror.send_modify(|mirror| {
            mirror.content = Some(Content::new(type_meta, encoding, version, items));
            mirror.lists += 1;
        });
        (self.must_list, self.last_deletions) = (false, LastDeletions::default());
        Ok(())
    }

    async fn follow(&mut self, source: Source) -> Result<(), Close> {
        let (encoding, is_own) = (source.encoding, source.supply == Supply::Server);
        let mut watch = UpstreamWatch::new(source.body, source.inflater, encoding);
        if is_own {
            watch.batch_if_busy(&self.feed.scope.resource);
        }
        self.feeds.set_supply(&self.feed, source.supply);
        let (feeds, feed) = (self.feeds.clone(), self.feed.clone());
        let mut superseded = std::pin::pin!(until_held_elsewhere(&feeds, &feed, is_own));
        loop {
            let frame = tokio::select! {
                piece = watch.next() => match piece {
                    Some(Ok(Piece::Whole(frame))) => Bytes::copy_from_slice(&frame),
                    Some(Ok(Piece::Unframed(_))) => return Err(Close(REST_AFTER_FAILURE)),
                    None | Some(Err(_)) => return Ok(()),
                },
                () = &mut superseded => return Ok(()),
            };
            match Notice::read(encoding, &frame) {
                Some(notice) => self.apply(notice)?,
                None if Event::parse(encoding, &frame)
                    .is_ok_and(|it| it.change == Change::Error) =>
                {
                    self.lose_history();
                    return Ok(());
                }
                None => return Err(Close(REST_AFTER_FAILURE)),
            }
            // Lets the readers keep up with a burst.
            tokio::task::consume_budget().await;
        }
    }

    fn apply(&mut self, notice: Notice) -> Result<(), Close> {
        let (item, room, mut fits) = (&notice.item, self.room(), true);
        self.failures = 0;
        if Some(item.version) >= self.version()
            && self
                .last_deletions
                .is_news(notice.change, &item.key, item.version)
        {
            self.feed.mirror.send_modify(|mirror| {
                if let Some(content) = &mut mirror.content {
                    fits = content.encoding == notice.item.encoding && content.size() <= room;
                    content.apply(notice, ROOM_FOR_EVENTS.min(room / 2));
                }
            });
        }
        fits.then_some(()).ok_or(Close(REST_AFTER_FAILURE))
    }
}

/// The error is the most telling refusal: the leader's, or that the version is gone.
async fn find_holder(
    feeds: &SharedFeeds,
    feed: &Feed,
    (is_connected, round): (bool, usize),
    after: Option<Version>,
) -> Result<Source, Code> {
    let mut refusal = Code::NotFound;
    if !feeds.is_pooled(&feed.scope) {
        return Err(refusal);
    }
    let site = feeds.sharing.site.borrow().clone();
    let living = site
        .members
        .iter()
        .filter(|it| **it == feeds.node_name || !site.dead.contains(it));
    let at = Position {
        own: &feeds.node_name,
        leader: site.leader.as_deref(),
        members: &Vec::from_iter(living.map(String::as_str)),
        is_connected,
    };
    for peer in suppliers(at, round) {
        match peers::read(feeds, peer, &feed.scope, after)
            .await
            .map_err(|it| it.code())
        {
            Ok(body) => {
                return Ok(Source {
                    supply: Supply::Peer(peer.into()),
                    encoding: Encoding::Protobuf,
                    body,
                    inflater: message::inflater(&HeaderMap::new()).ok_or(Code::Internal)?,
                });
            }
            Err(Code::OutOfRange) => return Err(Code::OutOfRange),
            Err(code) if at.leader == Some(peer) => refusal = code,
            Err(_) => {}
        }
    }
    Err(refusal)
}

/// Completes once a feed of the hub's own could be had from a peer, or a peer's may no longer be.
async fn until_held_elsewhere(feeds: &SharedFeeds, feed: &Feed, is_own: bool) {
    let [mut pause, longest] = LOOK_FOR_HOLDER;
    let mut sharing = feeds.sharing.clone();
    for round in 0.. {
        if !is_own || !feeds.is_pooled(&feed.scope) {
            sharing.changed().await;
        } else if timeout(pause, sharing.changed()).await.is_err() {
            pause = longest.min(pause * 2);
        }
        let version = feed.mirror.borrow().content.as_ref().map(|it| it.version);
        let is_over = match is_own {
            true => find_holder(feeds, feed, (true, round), version)
                .await
                .is_ok(),
            false => !feeds.is_pooled(&feed.scope),
        };
        if is_over {
            return;
        }
    }
}
