//! Picks the source for each kind of request.

use std::sync::Arc;

use futures::FutureExt;
use holdfast_wire::request::{ApiRequest, ListOptions, Scope, Target};
use http::StatusCode;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::cached::{self, Cached};
use super::events::{self, EventQueue};
use super::feed::{self, Feeds};
use super::lease::OwnLease;
use super::live::Live;
use super::pod_status::{self, PodReporter};
use super::server::Server;
use super::shared::{Readers, SharedFeeds};
use super::site_lease::{Rights, SiteLeaseSource};
use super::token::{self, TokenIssuer};
use super::upkeep::Upkeep;
use super::writes::{Repeats, StandIn, Writes};
use super::{deferral, documents, tunnel};
use crate::answer::{Answer, Refusal};
use crate::body::{Payload, Reply};
use crate::cache::Cache;
use crate::local_authority::LocalAuthority;
use crate::node_credential::NodeCredential;
use crate::pod_reports::PodPatch;
use crate::request::Request;
use crate::settle::Gate;
use crate::site_api::SiteApi;
use crate::site_log::SiteLeases;
use crate::supervisor;
use crate::uplink::Upstream;

/// What the sources are made from.
pub(crate) struct Parts {
    pub(crate) upstream: Upstream,
    pub(crate) cache: Arc<Cache>,
    pub(crate) lease: OwnLease,
    pub(crate) gate: Gate,
    pub(crate) site: Arc<SiteApi>,
    pub(crate) shared: Arc<SharedFeeds>,
    pub(crate) site_leases: SiteLeases,
    pub(crate) credential: Arc<NodeCredential>,
    pub(crate) authority: Arc<LocalAuthority>,
    /// Takes what the kubelet reports of its pods.
    pub(crate) patches: mpsc::Sender<PodPatch>,
    /// Ends the watches, so that their clients go on with the next hub.
    pub(crate) closing: CancellationToken,
}

pub(crate) struct Sources {
    cache: Arc<Cache>,
    server: Arc<Server>,
    live: Arc<Live>,
    cached: Cached,
    gate: Gate,
    feeds: Feeds,
    shared: Arc<Readers>,
    lease: OwnLease,
    tokens: TokenIssuer,
    events: Arc<EventQueue>,
    pods: PodReporter,
    writes: Writes,
    repeats: Repeats,
    site: Arc<SiteApi>,
    site_leases: SiteLeaseSource,
}

impl Sources {
    /// Also starts the work that they do of their own accord.
    pub(crate) fn start(parts: Parts) -> Self {
        let Parts {
            upstream,
            cache,
            gate,
            ..
        } = parts;
        let (views, documents) = (&cache.views, &cache.documents);
        let server = Arc::new(Server::new(
            upstream.clone(),
            cache.credentials.clone(),
            gate.clone(),
        ));
        let live = Arc::new(Live::new(
            server.clone(),
            cache.objects.clone(),
            views.clone(),
            documents.clone(),
            gate.clone(),
        ));
        let events = Arc::new(EventQueue::new(
            server.clone(),
            cache.outbox.clone(),
            cache.credentials.clone(),
        ));
        let upkeep = Arc::new(Upkeep {
            upstream: upstream.clone(),
            settled_uplink: gate.settled_uplink(),
            live: live.clone(),
            views: views.clone(),
            documents: documents.clone(),
            credentials: cache.credentials.clone(),
        });
        once_loaded("cache upkeep", &cache, move || upkeep.clone().run());
        let (queue, uplink) = (events.clone(), upstream.state());
        once_loaded("event queue", &cache, move || {
            queue.clone().send_on(uplink.clone())
        });
        let site_leases = SiteLeaseSource {
            log: parts.site_leases,
            rights: Arc::new(Rights::new(server.clone(), cache.clone(), upstream.state())),
            closing: parts.closing.clone(),
        };
        let (rights, log) = (site_leases.rights.clone(), site_leases.log.clone());
        let uplink = gate.settled_uplink();
        once_loaded("rights to site Leases", &cache, move || {
            rights
                .clone()
                .foresee(log.clone(), uplink.clone())
                .map(drop)
        });
        let shared = Arc::new(Readers {
            feeds: parts.shared,
            live: live.clone(),
            server: server.clone(),
            uplink: upstream.state(),
            settled_uplink: gate.settled_uplink(),
        });
        let stand_in = StandIn {
            cache: cache.clone(),
            credential: parts.credential,
            authority: parts.authority,
        };
        Self {
            writes: Writes::new(live.clone(), events.clone(), stand_in),
            repeats: Repeats(cache.clone()),
            cached: Cached::new(views.clone(), documents.clone()),
            feeds: Feeds::new(
                live.clone(),
                shared.clone(),
                upstream.state(),
                gate.settled_uplink(),
                parts.closing,
            ),
            lease: parts.lease,
            site: parts.site,
            site_leases,
            shared,
            tokens: TokenIssuer::new(server.clone(), cache.credentials.clone(), gate.clone()),
            pods: PodReporter::new(views.clone(), parts.patches),
            server,
            live,
            events,
            gate,
            cache,
        }
    }

    /// All but a get are boxed, or each request would carry room for the largest of them.
    pub(crate) async fn answer(
        &self,
        request: &Request,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        if request.caller.is_technician() {
            return Box::pin(self.site.answer(request)).await;
        }
        if request.upgrade.is_some() {
            return Box::pin(tunnel::open(&self.server, request, payload)).await;
        }
        // Before the cache is loaded: the node's proof of life waits for no disk.
        if let Some(action) = self.lease.recognize(request, &payload) {
            return Ok(Box::pin(self.lease.answer(request, action)).await);
        }
        self.cache.loaded().await;
        if SiteLeaseSource::may_answer(request) {
            let body = payload.bytes().cloned();
            if let Some(answer) = Box::pin(self.site_leases.answer(request, body)).await? {
                return Ok(answer);
            }
        }
        if self.is_deferred(request)
            && !self.shared.is_supplied_by_peer(request)
            && let Some(answer) = Box::pin(self.deferred(request)).await
        {
            return answer;
        }
        match &request.asks {
            ApiRequest::Get(target) => {
                let is_cached = || self.cached.get(request, target).is_ok();
                match self.live.get(request, target, is_cached).await {
                    Some(answer) if answer.head.status == StatusCode::FORBIDDEN => {
                        self.repeats.remember_forbidden(request, target);
                        Ok(answer)
                    }
                    Some(answer) => Ok(answer),
                    None => (self.cached.get(request, target))
                        .or_else(|refusal| self.repeats.forbidden(request, target).ok_or(refusal)),
                }
            }
            ApiRequest::List(scope, options) => Box::pin(self.list(request, scope, options)).await,
            ApiRequest::Watch(scope, options) => {
                Box::pin(self.watch(request, scope, options)).await
            }
            ApiRequest::Discovery => Box::pin(self.discovery(request)).await,
            ApiRequest::Write(target) => Box::pin(self.write(request, target, payload)).await,
            ApiRequest::Other => Box::pin(self.pass_on(request, payload)).await,
        }
    }

    /// The answer as it would be offline, unless the API server refuses the caller. `None` if the
    /// cache has nothing that a change could spoil.
    async fn deferred(&self, request: &Request) -> Option<Result<Answer, Refusal>> {
        let (scope, options) = match &request.asks {
            ApiRequest::Get(target) => return self.cached.get(request, target).ok().map(Ok),
            ApiRequest::List(scope, options) | ApiRequest::Watch(scope, options) => {
                (scope, options)
            }
            _ => return None,
        };
        if !(self.cached).has_list(request, scope, &ListOptions::default()) {
            return None;
        }
        // The node loses its right to a Secret with the pod, and that is one of the changes.
        if !request.caller.is_node()
            && let Some(refusal) = self.live.refusal_of_list(request, scope).await
        {
            return Some(Ok(refusal));
        }
        Some(match request.asks {
            ApiRequest::Watch(..) => self.watch_from_cache(request, scope, options).await,
            _ => self.cached.list(request, scope, options).await,
        })
    }

    async fn list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Result<Answer, Refusal> {
        if let Some(answer) = Box::pin(self.overlong_list(request, scope, options)).await {
            return Ok(answer);
        }
        let is_cached = || self.cached.has_list(request, scope, options);
        let live = match cached::is_own_page(options) {
            // Only the cache can go on from its own page, but a server that answers says who may.
            true => self.live.refusal_of_list(request, scope).await,
            false => match self.read_shared(request, scope).await {
                Some(reply) => self.live.record_list(request, scope, options, reply).await,
                None if self.is_deferred(request) && is_cached() => None,
                None => self.live.list(request, scope, options, is_cached).await,
            },
        };
        match live {
            Some(answer) => Ok(answer),
            None => self.cached.list(request, scope, options).await,
        }
    }

    /// A list that would only be broken off again comes by way of a watch and the cache.
    async fn overlong_list(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Option<Answer> {
        if options.exact || options.continue_token.is_some() {
            return None;
        }
        let key = self.live.overlong.take(request, scope)?;
        // The right to watch is not the right to list.
        if let Some(refusal) = self.live.refusal_of_list(request, scope).await {
            return Some(refusal);
        }
        feed::fill_by_watch(&self.live, request, &key).await?;
        self.cached.list(request, scope, options).await.ok()
    }

    async fn watch(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Result<Answer, Refusal> {
        let is_cached = || self.cached.has_list(request, scope, options);
        if let Some(reply) = self.read_shared(request, scope).await {
            return Ok(self.feeds.follow(request, scope, options, (reply, true)));
        }
        if !(self.is_deferred(request) && is_cached())
            && let Some(reply) = self.live.read(request, is_cached).await
        {
            return Ok(self.feeds.follow(request, scope, options, (reply, false)));
        }
        self.watch_from_cache(request, scope, options).await
    }

    /// A caller that has a view was allowed to read it.
    async fn read_shared(&self, request: &Request, scope: &Scope) -> Option<Reply> {
        let has_view = || {
            self.cached
                .has_list(request, scope, &ListOptions::default())
        };
        self.shared.read(request, has_view).await
    }

    fn is_deferred(&self, request: &Request) -> bool {
        self.gate.is_closed() && deferral::covers(request)
    }

    async fn watch_from_cache(
        &self,
        request: &Request,
        scope: &Scope,
        options: &ListOptions,
    ) -> Result<Answer, Refusal> {
        let opening = self.cached.opening(request, scope, options).await?;
        self.feeds.resume_later(request, scope, options, opening)
    }

    async fn discovery(&self, request: &Request) -> Result<Answer, Refusal> {
        let kept = || documents::discovery(&self.cache.documents, request);
        let fetched = self.live.discovery(request, || kept().is_ok()).await;
        fetched.map_or_else(kept, |fetched| Ok(fetched.reply.into()))
    }

    async fn pass_on(&self, request: &Request, payload: Payload) -> Result<Answer, Refusal> {
        let answer = self.live.pass_on(request, payload).await?;
        if answer.head.status.is_success() {
            self.repeats.note_unanswerable(request, None);
        }
        Ok(answer)
    }

    async fn write(
        &self,
        request: &Request,
        target: &Target,
        payload: Payload,
    ) -> Result<Answer, Refusal> {
        let is_node = request.caller.is_node();
        if is_node && token::is_request(target) {
            return self.tokens.issue(request, target, payload).await;
        }
        if let Some(body) = payload.bytes().filter(|_| is_node) {
            self.site.overheard().note(request, target, body);
        }
        if is_node && events::is_event(request, target) {
            return self.events.submit(request, target, payload).await;
        }
        let is_pod_status = is_node && pod_status::is_patch(request, target);
        let patch = is_pod_status.then(|| self.pods.read(target, &payload));
        let body = payload.bytes().cloned();
        let sending = self.writes.send(request, target, payload);
        let sent = match patch.flatten() {
            Some(patch) => self.pods.report(patch, sending).await,
            None => sending.await,
        };
        if is_node && sent.as_ref().is_ok_and(|it| it.head.status.is_success()) {
            self.site.overheard().note_stored(target);
        }
        self.writes.fall_back(request, target, body, sent)
    }
}

fn once_loaded<F: Future<Output = ()> + Send + 'static>(
    name: &'static str,
    cache: &Arc<Cache>,
    task: impl Fn() -> F + Send + 'static,
) {
    let cache = cache.clone();
    supervisor::restarting(name, move || {
        let (cache, task) = (cache.clone(), task());
        async move {
            cache.loaded().await;
            task.await;
        }
    });
}
