//! Puts the answers of this node and its peers together.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::pool::NodeName;
use holdfast_wire::table::Kind;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use super::entry::{Entry, Listing, aside, key_of};
use super::marks::{Doubt, mark};
use super::own::{NOT_CACHED, OwnNode};
use super::peers::{Peers, Reply, outlines, unpack};
use super::redact::redact;
use super::services;
use crate::answer::Refusal;
use crate::pod_reports::Registers;
use crate::rewrite::Router;

/// For this long, an answer stands for one that is late.
const STILL_TRUE: Duration = Duration::from_secs(15);
/// Lists in the making, each of which holds a pool's objects.
pub(super) const MAX_AT_ONCE: usize = 4;

pub(super) struct Directory {
    pub(super) own: Arc<OwnNode>,
    pub(super) peers: Peers,
    pub(super) router: Arc<Router>,
    pub(super) registers: watch::Receiver<Registers>,
    pub(super) turns: Semaphore,
}

impl Directory {
    pub(super) async fn list(self: &Arc<Self>, kind: Kind) -> Result<Listing, Refusal> {
        let (directory, _turn) = (self.clone(), self.turns.acquire().await);
        if matches!(kind, Kind::Service | Kind::EndpointSlice) {
            self.own.cache.loaded().await;
            return aside(move || directory.cached(kind)).await;
        }
        let (own, replies) = tokio::join!(self.own.objects(kind), self.peers.ask_all(kind));
        let own = own?;
        aside(move || directory.join(kind, &own, replies)).await
    }

    /// Like [`Self::list`], but no peer is asked if this node has the object at `key`.
    pub(super) async fn list_for(
        self: &Arc<Self>,
        kind: Kind,
        key: &str,
    ) -> Result<Listing, Refusal> {
        let mut listing = Listing::default();
        let own = self.own.objects(kind).await?;
        if let Some(object) = own.iter().find(|object| key_of(object) == key) {
            listing.add(object, None);
            return Ok(listing);
        }
        listing = self.list(kind).await?;
        // A peer that was only slow has answered by the end of a second round.
        if !listing.entries.contains_key(key) && !listing.warnings.is_empty() {
            listing = self.list(kind).await?;
        }
        Ok(listing)
    }

    fn cached(&self, kind: Kind) -> Listing {
        services::list(&self.own.cache.views, &self.router, kind)
    }

    fn join(&self, kind: Kind, own: &[Value], mut replies: Vec<Reply>) -> Listing {
        let mut listing = Listing::default();
        let slices = LazyCell::new(|| self.cached(Kind::EndpointSlice));
        // A name that two nodes claim is the pod of the one that answers.
        replies.sort_by_key(|reply| reply.problem.is_none());
        for mut reply in replies {
            let peer = reply.peer.clone();
            let unpacked = (reply.packed.take())
                .map(|(age, packed)| unpack(kind, &peer, &packed).map(|it| (age, it)));
            let unpacked = unpacked.transpose().unwrap_or_else(|cause| {
                reply.problem = Some(format!("whose answer cannot be read ({cause})"));
                None
            });
            (listing.warnings).extend(
                reply
                    .problem
                    .as_ref()
                    .map(|problem| gap(kind, &peer, problem)),
            );
            let is_stale = reply.problem.is_some()
                && unpacked.as_ref().is_none_or(|(age, _)| *age > STILL_TRUE);
            let doubt =
                (reply.is_dead.then_some(Doubt::Dead)).or(is_stale.then_some(Doubt::Unheard));
            let objects = match unpacked {
                Some((_, objects)) if doubt.is_none() => {
                    let entry = |json| Entry {
                        json,
                        peer: Some(peer.clone()),
                    };
                    (listing.entries)
                        .extend(objects.into_iter().map(|(key, json)| (key, entry(json))));
                    continue;
                }
                Some((_, objects)) => Vec::from_iter(
                    objects
                        .iter()
                        .filter_map(|(_, json)| serde_json::from_slice(json).ok()),
                ),
                None if reply.refuses => continue,
                None => {
                    let register = self.registers.borrow().get(&peer).cloned();
                    let slices = std::iter::once(&slices)
                        .flat_map(|it| it.entries.values().map(Entry::parse));
                    outlines(kind, &reply, register.as_deref(), slices)
                }
            };
            for mut object in objects {
                // A peer that cannot be asked may have narrowed the access since.
                if reply.problem.is_some() {
                    redact(kind, &mut object);
                }
                mark(kind, &mut object, doubt.unwrap_or(Doubt::Unheard));
                listing.add(&object, Some(&peer));
            }
        }
        own.iter().for_each(|object| listing.add(object, None));
        if self.own.lacks(kind) {
            (listing.warnings).push(gap(kind, &self.own.name, NOT_CACHED));
        }
        listing
    }
}

fn gap(kind: Kind, node: &NodeName, problem: &str) -> String {
    format!(
        "{} may be missing or out of date for {node}, {problem}",
        kind.plural()
    )
}
