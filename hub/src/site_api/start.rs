//! Puts the site API together, and is what the rest of the hub sees of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use holdfast_core::pool::NodeName;
use holdfast_core::routing::Knowledge;
use holdfast_proto::peer::{Action, Opening};
use holdfast_wire::table::Kind;
use tokio::sync::{Mutex, Semaphore, watch};

use super::directory::{Directory, MAX_AT_ONCE};
use super::entry::aside;
use super::overheard::Overheard;
use super::own::OwnNode;
use super::peers::{Answers, Peers};
use super::policy::{Asker, Policy, Reach};
use super::serve::Routes;
use super::session::{Audit, Sessions};
use super::unwell::{Unwell, UnwellPod};
use crate::answer::{Answer, Refusal};
use crate::cache::Cache;
use crate::heartbeat::Renewal;
use crate::mesh::Services;
use crate::pod_reports::Briefed;
use crate::pool::{SiteStatus, Surveyor};
use crate::request::Request;
use crate::rewrite::Router;

/// Any local process may ask for the unwell pods, and must not keep the pool busy with that.
const UNWELL_KEPT: Duration = Duration::from_secs(2);

/// What the site API is made from.
pub(crate) struct Parts {
    pub(crate) node_name: NodeName,
    pub(crate) runtime_socket: Option<PathBuf>,
    pub(crate) policy: Policy,
    pub(crate) cache: Arc<Cache>,
    pub(crate) router: Arc<Router>,
    pub(crate) renewals: watch::Receiver<Option<Renewal>>,
    pub(crate) site: watch::Receiver<SiteStatus>,
    pub(crate) knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    pub(crate) briefed: Briefed,
    pub(crate) surveyor: Surveyor,
}

pub(crate) struct SiteApi {
    routes: Routes,
    directory: Arc<Directory>,
    policy: Policy,
    unwell: Mutex<Option<(Instant, Unwell)>>,
}

impl SiteApi {
    /// Adds what it answers peers to `services`. It starts no task.
    pub(crate) fn new(parts: Parts, services: &mut Services) -> Self {
        let audit = Audit::new(parts.node_name.clone(), parts.cache.outbox.clone());
        let own = Arc::new(OwnNode {
            name: parts.node_name,
            overheard: Overheard::new(parts.cache.views.clone()),
            cache: parts.cache,
            runtime_socket: parts.runtime_socket,
            renewals: parts.renewals,
            evicted: parts.briefed.evicted,
            started: Instant::now(),
        });
        let policy = parts.policy;
        let sessions = Arc::new(Sessions::new(own.clone(), policy.clone(), audit));
        Answers::offer(own.clone(), policy.clone(), sessions.clone(), services);
        let directory = Arc::new(Directory {
            own,
            peers: Peers::new(parts.surveyor, parts.site, parts.knowledge),
            router: parts.router,
            registers: parts.briefed.registers,
            turns: Semaphore::new(MAX_AT_ONCE),
        });
        Self {
            routes: Routes::new(directory.clone(), sessions, policy.clone()),
            directory,
            policy,
            unwell: Mutex::default(),
        }
    }

    pub(crate) async fn answer(&self, request: &Request) -> Result<Answer, Refusal> {
        self.routes.answer(request).await
    }

    /// Is to be told of the node's writes.
    pub(crate) fn overheard(&self) -> &Overheard {
        &self.directory.own.overheard
    }

    /// Returns once the pod's containers have been started again.
    pub(crate) async fn restart(&self, namespace: String, pod: String) -> Result<(), Refusal> {
        let opening = Opening {
            action: Action::Restart.into(),
            namespace,
            pod,
            ..Opening::default()
        };
        self.routes
            .open(opening, stream::empty().boxed())
            .await
            .map(drop)
    }

    /// Of the whole pool.
    pub(crate) async fn unwell(&self) -> Unwell {
        let mut kept = self.unwell.lock().await;
        if let Some((_, unwell)) = kept.as_ref().filter(|(at, _)| at.elapsed() < UNWELL_KEPT) {
            return unwell.clone();
        }
        let unwell = self.find_unwell().await.unwrap_or_else(|refusal| Unwell {
            pods: Vec::new(),
            gaps: vec![refusal.words().1],
        });
        kept.insert((Instant::now(), unwell)).1.clone()
    }

    /// Of this node alone, whatever the pool's `siteAccess`.
    pub(crate) async fn own_unwell(&self) -> Result<Vec<UnwellPod>, Refusal> {
        let pods = self.directory.own.objects(Kind::Pod).await?;
        Ok(pods.iter().filter_map(UnwellPod::of).collect())
    }

    async fn find_unwell(&self) -> Result<Unwell, Refusal> {
        self.policy.require(&Asker::ThisNode, Reach::Status)?;
        let listing = self.directory.list(Kind::Pod).await?;
        aside(move || Unwell {
            pods: (listing
                .entries
                .values()
                .filter_map(|it| UnwellPod::of(&it.parse())))
            .collect(),
            gaps: listing.warnings,
        })
        .await
    }
}
