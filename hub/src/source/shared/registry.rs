//! The node's shared feeds, and the watches that could share one.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use holdfast_wire::accept::Form;
use holdfast_wire::request::{Resource, Scope};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::mirror::{Mirror, Supply};
use super::scopes;
use crate::cache::Narrowing;
use crate::pool::Surveyor;
use crate::request::Request;
use crate::sharing::Sharing;

/// Besides those of the pool.
const MOST_FEEDS: usize = 12;
const MOST_NOTED: usize = 256;

pub(crate) struct SharedFeeds {
    pub(super) node_name: String,
    pub(super) sharing: Sharing,
    pub(super) surveyor: Surveyor,
    /// A feed has come, gone or changed its supply.
    pub(super) changed: watch::Sender<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    feeds: Vec<Arc<Feed>>,
    /// The open watches that have an upstream of their own.
    lone: Vec<Weak<Scope>>,
    /// Until when no feed is started for a resource whose last has failed.
    resting: HashMap<Resource, Instant>,
}

pub(super) struct Feed {
    pub scope: Scope,
    pub mirror: watch::Sender<Mirror>,
    /// The latest reader that may read all of it. Its credential goes upstream.
    pub sponsor: Mutex<Request>,
    /// An object has had a field that the other encoding would lose.
    pub is_lossy: AtomicBool,
}

/// One shared feed, for `status`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FeedStatus {
    resource: String,
    /// `cloud`, or a peer's name. Null while it has neither.
    from: Option<String>,
    /// Watches on this node, and peers.
    readers: usize,
}

pub(super) fn covers(wide: &Scope, scope: &Scope) -> bool {
    wide.resource == scope.resource && Narrowing::between(wide, Form::Whole, scope).is_some()
}

impl SharedFeeds {
    pub(super) fn new(node_name: &str, sharing: Sharing, surveyor: Surveyor) -> Self {
        Self {
            node_name: node_name.to_owned(),
            sharing,
            surveyor,
            changed: watch::Sender::default(),
            state: Mutex::default(),
        }
    }

    pub(crate) fn status(&self) -> Vec<FeedStatus> {
        let feeds = self.state.lock().feeds.clone();
        Vec::from_iter(feeds.iter().map(|feed| FeedStatus {
            resource: feed.scope.resource.plural.clone(),
            readers: feed.mirror.receiver_count(),
            from: match &feed.mirror.borrow().supply {
                Supply::Server => Some("cloud".into()),
                Supply::Peer(peer) => Some(peer.to_string()),
                Supply::Seeking | Supply::Parked | Supply::Closed => None,
            },
        }))
    }

    pub(super) fn covering(&self, scope: &Scope) -> Option<Arc<Feed>> {
        let state = self.state.lock();
        state
            .feeds
            .iter()
            .find(|feed| covers(&feed.scope, scope))
            .cloned()
    }

    pub(super) fn is_pooled(&self, scope: &Scope) -> bool {
        scopes::is_of_the_pool(scope) && self.sharing.shares_watches()
    }

    /// It counts for as long as it lives.
    pub(super) fn note_lone(&self, scope: &Arc<Scope>) {
        let mut state = self.state.lock();
        state.lone.retain(|it| it.strong_count() > 0);
        if state.lone.len() < MOST_NOTED || scopes::is_of_the_pool(scope) {
            state.lone.push(Arc::downgrade(scope));
        }
    }

    pub(super) fn count_lone(&self, wide: &Scope) -> usize {
        let state = self.state.lock();
        state
            .lone
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|it| covers(wide, it))
            .count()
    }

    /// `None` if there is one already, or none may start.
    pub(super) fn add(&self, scope: Scope, sponsor: Request) -> Option<Arc<Feed>> {
        let mut state = self.state.lock();
        state.resting.retain(|_, until| Instant::now() < *until);
        let has_room = state.feeds.len() < MOST_FEEDS || scopes::is_of_the_pool(&scope);
        let is_there = state.feeds.iter().any(|feed| covers(&feed.scope, &scope));
        if !has_room || is_there || state.resting.contains_key(&scope.resource) {
            return None;
        }
        let feed = Arc::new(Feed {
            scope,
            mirror: watch::Sender::default(),
            sponsor: Mutex::new(sponsor),
            is_lossy: AtomicBool::new(false),
        });
        state.feeds.insert(0, feed.clone());
        Some(feed)
    }

    pub(super) fn remove(&self, feed: &Arc<Feed>, rest: Duration) {
        let mut state = self.state.lock();
        state.feeds.retain(|other| !Arc::ptr_eq(other, feed));
        (state.resting).insert(feed.scope.resource.clone(), Instant::now() + rest);
        drop(state);
        self.set_supply(feed, Supply::Closed);
    }

    pub(super) fn set_supply(&self, feed: &Feed, supply: Supply) {
        let is_new = feed.mirror.send_if_modified(|mirror| {
            let is_new = mirror.supply != supply;
            mirror.outages += u64::from(is_new && supply == Supply::Parked);
            mirror.supply = supply;
            is_new
        });
        if is_new {
            self.changed.send_replace(());
        }
    }
}
