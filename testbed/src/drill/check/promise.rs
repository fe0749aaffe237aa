//! The promise, checked against what the drill really did to each node.
//!
//! A pod on a live node that can reach a connected peer, or whose whole pool is cut off, is never
//! harmed. A dead node's pods go whenever a peer stays connected long enough to show it dead.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_proto::names::CLOUD_DELEGATE;

use super::harms;
use crate::drill::file::{Agent, Pace};
use crate::drill::history::{Entry, Event, replay};
use crate::drill::world::World;

pub(super) fn holds(history: &[Entry], pace: Pace) -> Result<(), String> {
    let mut nodes = history.iter().filter_map(|entry| match &entry.event {
        Event::Joined { node, .. } => Some(node),
        _ => None,
    });
    nodes.try_for_each(|node| {
        no_wrong_eviction(node, history, pace)
            .and_then(|()| no_missed_eviction(node, history, pace))
            .map_err(|breach| format!("{node}: {breach}"))
    })
}

fn protected(node: &str, world: &World) -> bool {
    let Some(host) = world.hosts.get(node) else {
        return false;
    };
    let peers: Vec<_> = world.connected_peers(node).collect();
    let vouched_for = peers.is_empty() || peers.iter().any(|(_, peer)| peer.split == host.split);
    host.connected() || (host.alive() && host.pool.is_some() && vouched_for)
}

/// A node found lost stays so until the cloud hears of it, and evictions begun by then go on.
fn no_wrong_eviction(node: &str, history: &[Entry], pace: Pace) -> Result<(), String> {
    let mut excused_until = Duration::ZERO;
    let mut breach = None;
    replay(history, |entry, before, after| {
        let heard = matches!(&entry.event, Event::Lease(name, Some(lease))
            if name == node && lease.delegate.as_deref() != Some(CLOUD_DELEGATE));
        if !protected(node, after) {
            excused_until = Duration::MAX;
        } else if heard {
            excused_until = excused_until.min(entry.at + pace.grace);
        }
        if entry.at >= excused_until && breach.is_none() {
            breach = harms(node, entry, before, after).pop();
        }
    });
    breach.map_or(Ok(()), |(_, what)| {
        Err(format!("{what}, though the node was alive"))
    })
}

fn no_missed_eviction(node: &str, history: &[Entry], pace: Pace) -> Result<(), String> {
    let mut witnesses = BTreeMap::new();
    let mut breach = None;
    replay(history, |entry, before, after| {
        let overdue = witnesses
            .iter()
            .find(|(_, since)| entry.at > **since + 2 * pace.eviction);
        let remains =
            before.pods_on(node).next().is_some() || !before.endpoints_on(node).is_empty();
        if let (Some((peer, since)), true, None) = (overdue, remains, &breach) {
            breach = Some(format!(
                "it still had a pod at {:.1?}, though dead with {peer} connected since {since:.1?}",
                entry.at
            ));
        }
        let dead = after
            .hosts
            .get(node)
            .is_some_and(|host| !host.runs(Agent::Kubelet));
        let peers = after.connected_peers(node).filter(|_| dead);
        let since = |peer: &String| witnesses.get(peer).copied().unwrap_or(entry.at);
        witnesses = peers.map(|(peer, _)| (peer.clone(), since(peer))).collect();
    });
    breach.map_or(Ok(()), Err)
}
