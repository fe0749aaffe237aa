//! Lets a reader join a shared feed, once the API server has allowed it that very read.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use holdfast_wire::Version;
use holdfast_wire::accept::{Encoding, Form, Representation};
use holdfast_wire::request::{ApiRequest, ListOptions, Scope};
use holdfast_wire::{convert, watch};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use tokio::sync::watch::Receiver;
use tokio::time::{Instant, timeout, timeout_at};
use tower::BoxError;

use super::mirror::{Entry, Mirror, Supply};
use super::pump::Pump;
use super::registry::{Feed, SharedFeeds};
use super::replies::{Cursor, End, ReaderFilter, Snapshot};
use super::scopes;
use crate::body::{self, Body, Reply};
use crate::cache::Narrowing;
use crate::request::Request;
use crate::source::deferral;
use crate::source::live::Live;
use crate::source::server::Server;
use crate::supervisor;
use crate::uplink::Uplink;

const CHECK_LASTS: Duration = Duration::from_secs(60);
/// For a feed that seeks its source. A list that the cache can answer does not wait so long.
const WAIT: Duration = Duration::from_secs(45);
const WAIT_WITH_CACHE: Duration = Duration::from_secs(4);
const LONGEST_WATCH: Duration = Duration::from_secs(3600);

pub(in crate::source) struct Readers {
    pub feeds: Arc<SharedFeeds>,
    pub live: Arc<Live>,
    pub server: Arc<Server>,
    pub uplink: Receiver<Uplink>,
    pub settled_uplink: Receiver<Uplink>,
}

enum Verdict {
    Allowed,
    Refused(Box<Reply>),
    Unknown,
}

/// One reader's watch.
struct Reader {
    live: Arc<Live>,
    request: Request,
    scope: Scope,
    filter: ReaderFilter,
    cursor: Cursor,
    checked: Instant,
    deadline: Instant,
    /// Set once it ends; with no cause, at its time-out.
    ending: Option<Option<End>>,
}

impl Readers {
    /// What the API server would answer, if a feed can say. `was_allowed` stands in for the access
    /// check while a peer supplies the feed and the API server cannot be asked.
    pub async fn read(&self, request: &Request, was_allowed: impl Fn() -> bool) -> Option<Reply> {
        let (scope, options) = scopes::shareable(request)?;
        let is_list = matches!(request.asks, ApiRequest::List(..));
        let is_listing = is_list || options.initial_events == Some(true);
        let known = self.feeds.covering(scope);
        let is_of_use = match &known {
            Some(feed) => is_listing || feed.mirror.borrow().content.is_some(),
            None => is_listing && self.feeds.is_pooled(scope),
        };
        if !is_of_use {
            return None;
        }
        // A feed that is resuming keeps its events for a while only, so the check comes first.
        let version = known
            .as_ref()
            .and_then(|it| version_of(it))
            .filter(|_| !is_list)
            .or(options.version);
        let verdict = check(&self.live, request, scope, (!is_list).then_some(version)).await;
        let feed = match (verdict, known) {
            (Verdict::Refused(reply), _) => return Some(*reply),
            (Verdict::Allowed, Some(feed)) => Some(sponsored(feed, request, scope)),
            (Verdict::Allowed, None) => self
                .start(request, scope)
                .or_else(|| self.feeds.covering(scope)),
            (Verdict::Unknown, feed) => feed.filter(|it| is_from_peer(it) && was_allowed()),
        }?;
        let mut mirror = feed.mirror.subscribe();
        let limit = if is_list && was_allowed() {
            WAIT_WITH_CACHE
        } else {
            WAIT
        };
        // The feed may not have heard yet that the link is back.
        let (outages, is_up) = (
            mirror.borrow().outages,
            *self.uplink_for(scope).borrow() == Uplink::Up,
        );
        if is_up && mirror.borrow().supply == Supply::Parked {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let has_settled = |it: &Mirror| it.supply != Supply::Seeking || it.outages != outages;
        timeout(limit, mirror.wait_for(has_settled))
            .await
            .ok()?
            .ok()
            .filter(|it| it.supply.is_live())
            .map(drop)?;

        let filter = filter(feed, request, scope, options)?;
        let snapshot = || {
            let mirror = filter.feed.mirror.borrow();
            mirror
                .content
                .as_ref()
                .filter(|it| Some(it.version) >= options.version)
                .map(Snapshot::of)
        };
        if is_list {
            let pieces = stream::iter(filter.list(snapshot()?)?).map(Ok);
            return Some(reply(filter.encoding.media_type(), body::streamed(pieces)));
        }
        let (version, opening) = match is_listing {
            true => snapshot().and_then(|it| Some((it.version, filter.initial_events(it)?)))?,
            false => (options.version?, Vec::new()),
        };
        let media_type = filter.encoding.stream_type();
        let Some(cursor) = Cursor::after(&filter.feed, version) else {
            // With no link of its own, the client gets the peer's changes only by listing again.
            return (!is_up).then(|| reply(media_type, body::whole(gone(filter.encoding))));
        };
        let reader = Reader {
            live: self.live.clone(),
            request: request.then_get("/", filter.encoding.media_type())?,
            scope: scope.clone(),
            filter,
            cursor,
            checked: Instant::now(),
            deadline: Instant::now()
                + options
                    .timeout
                    .unwrap_or(LONGEST_WATCH)
                    .min(LONGEST_WATCH * 720),
            ending: None,
        };
        let events = stream::unfold(reader, async |mut reader| {
            Some((reader.next().await?, reader))
        });
        Some(reply(
            media_type,
            body::streamed(stream::iter(opening).map(Ok).chain(events)),
        ))
    }

    /// The API server has opened a watch for this reader alone. If a second could share it, a feed
    /// starts. The result stands for that watch, and is `None` if it could never join one.
    pub fn note_lone(&self, request: &Request, scope: &Scope) -> Option<Arc<Scope>> {
        let lone = scopes::may_share(request, scope).then(|| Arc::new(scope.clone()))?;
        self.feeds.note_lone(&lone);
        if self.feeds.is_pooled(scope) || self.feeds.count_lone(&scopes::widened(scope)) > 1 {
            self.start(request, scope);
        }
        Some(lone)
    }

    /// Whether a watch that has come to `version` could go on from a feed.
    pub fn can_take_over(&self, scope: &Scope, version: Version) -> bool {
        self.feeds.covering(scope).is_some_and(|feed| {
            let mirror = feed.mirror.borrow();
            mirror.supply.is_live()
                && mirror
                    .content
                    .as_ref()
                    .is_some_and(|it| it.first_after(version).is_some())
        })
    }

    /// Whether a peer supplies the answer to `request`, over a link that has settled.
    pub fn is_supplied_by_peer(&self, request: &Request) -> bool {
        let feed = scopes::shareable(request).and_then(|(scope, _)| self.feeds.covering(scope));
        feed.is_some_and(|it| is_from_peer(&it))
    }

    pub async fn until_supplied_by_peer(&self, request: &Request) {
        let mut changes = self.feeds.changed.subscribe();
        while !self.is_supplied_by_peer(request) && changes.changed().await.is_ok() {}
    }

    fn start(&self, request: &Request, scope: &Scope) -> Option<Arc<Feed>> {
        let sponsor = request.then_get("/", Encoding::Json.media_type())?;
        let feed = self.feeds.add(scopes::widened(scope), sponsor)?;
        let uplink = self.uplink_for(scope).clone();
        let pump = Pump::new(
            self.feeds.clone(),
            feed.clone(),
            self.server.clone(),
            uplink,
        );
        supervisor::short_lived(pump.run());
        Some(feed)
    }

    fn uplink_for(&self, scope: &Scope) -> &Receiver<Uplink> {
        match deferral::covers_for_all(&scope.resource) {
            true => &self.settled_uplink,
            false => &self.uplink,
        }
    }
}

impl Reader {
    async fn next(&mut self) -> Option<Result<Bytes, BoxError>> {
        loop {
            match self.ending.replace(None) {
                None => self.ending = None,
                Some(None) => return None,
                Some(Some(End::Gap)) => return Some(Ok(gone(self.filter.encoding))),
                Some(Some(End::Break)) => {
                    return Some(Err("the shared feed has broken off".into()));
                }
            }
            let bytes = match timeout_at(self.deadline, self.cursor.next()).await {
                Ok(Ok(entries)) => match self.admit(&entries).await {
                    Some(bytes) => bytes,
                    None => return Some(Err("the reader must leave the shared feed".into())),
                },
                Ok(Err(end)) => {
                    self.ending = Some(Some(end));
                    continue;
                }
                Err(_) => {
                    self.ending = Some(None);
                    self.filter.bookmark(self.cursor.version)
                }
            };
            if !bytes.is_empty() {
                return Some(Ok(bytes));
            }
        }
    }

    /// A right is checked again only when there is something to show, so a quiet feed costs nothing.
    async fn admit(&mut self, entries: &[Arc<Entry>]) -> Option<Bytes> {
        let bytes = self.filter.events(entries)?;
        let shows = entries
            .iter()
            .any(|it| it.notice.change != watch::Change::Bookmark);
        if shows && !bytes.is_empty() && self.checked.elapsed() >= CHECK_LASTS {
            let version = Some(version_of(&self.filter.feed));
            match Box::pin(check(&self.live, &self.request, &self.scope, version)).await {
                Verdict::Refused(_) => {
                    let resource = &self.scope.resource.plural;
                    tracing::info!(resource, "a reader has lost its right to a shared feed");
                    return None;
                }
                Verdict::Allowed | Verdict::Unknown => self.checked = Instant::now(),
            }
        }
        self.cursor.version = entries
            .last()
            .map_or(self.cursor.version, |it| it.notice.item.version);
        Some(bytes)
    }
}

/// Asks for the first object of the list, or opens the watch where it has nothing to send.
async fn check(
    live: &Live,
    request: &Request,
    scope: &Scope,
    watch_from: Option<Option<Version>>,
) -> Verdict {
    let query = match watch_from {
        None => "limit=1".to_owned(),
        Some(Some(version)) => format!("watch=true&timeoutSeconds=1&resourceVersion={version}"),
        Some(None) => "watch=true&timeoutSeconds=1&resourceVersion=1".to_owned(),
    };
    let metadata = Representation {
        form: Form::Metadata,
        ..Representation::JSON
    };
    let (target, accept) = (
        format!("{}&{query}", scope.list_target()),
        metadata.accept(watch_from.is_none()),
    );
    let Some(probe) = request.then_get(&target, &accept) else {
        return Verdict::Unknown;
    };
    match live.read(&probe, || true).await {
        Some(reply) if reply.status().is_success() || reply.status() == StatusCode::GONE => {
            Verdict::Allowed
        }
        Some(reply)
            if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status()) =>
        {
            Verdict::Refused(Box::new(reply))
        }
        _ => Verdict::Unknown,
    }
}

/// The latest reader has the youngest token.
fn sponsored(feed: Arc<Feed>, request: &Request, scope: &Scope) -> Arc<Feed> {
    if scopes::widened(scope) == feed.scope
        && let Some(sponsor) = request.then_get("/", Encoding::Json.media_type())
    {
        *feed.sponsor.lock() = sponsor;
    }
    feed
}

fn filter(
    feed: Arc<Feed>,
    request: &Request,
    scope: &Scope,
    options: &ListOptions,
) -> Option<ReaderFilter> {
    let (type_meta, held) = feed
        .mirror
        .borrow()
        .content
        .as_ref()
        .map(|it| (it.type_meta.clone(), it.encoding))?;
    let converts = convert::supports(&type_meta) && !feed.is_lossy.load(Ordering::Relaxed);
    let whole = request
        .accepted
        .iter()
        .take_while(|it| it.form == Form::Whole);
    Some(ReaderFilter {
        narrowing: Narrowing::between(&feed.scope, Form::Whole, scope)?,
        encoding: whole
            .map(|it| it.encoding)
            .find(|it| *it == held || converts)?,
        bookmarks: options.bookmarks,
        type_meta,
        feed,
    })
}

fn version_of(feed: &Feed) -> Option<Version> {
    feed.mirror.borrow().content.as_ref().map(|it| it.version)
}

fn is_from_peer(feed: &Feed) -> bool {
    matches!(feed.mirror.borrow().supply, Supply::Peer(_))
}

fn gone(encoding: Encoding) -> Bytes {
    watch::gone(encoding, "holdfast: that version is too old; list again")
}

fn reply(media_type: &'static str, body: Body) -> Reply {
    let mut reply = Reply::new(body);
    (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}
