//! The times that drills measure.

use std::time::Duration;

use crate::drill::file::Agent;
use crate::drill::history::{Entry, Event, replay};
use crate::drill::world::{Host, World};

/// The longest that a node's lease went without anybody's renewal while the node was alive.
pub(super) fn longest_lease_gap(node: &str, history: &[Entry]) -> Result<Duration, String> {
    let renewed = |world: &World| world.leases.get(node).map(|lease| lease.renewed);
    let mut world = World::default();
    let mut since = None;
    let mut longest = None;
    for entry in history {
        if let (Some(since), Some(_)) = (since, world.replicas) {
            longest = longest.max(Some(entry.at.saturating_sub(since)));
        }
        let before = renewed(&world);
        world.apply(&entry.event);
        if !world.hosts.get(node).is_some_and(Host::alive) || renewed(&world).is_none() {
            since = None;
        } else if since.is_none() || renewed(&world) != before {
            since = Some(entry.at);
        }
    }
    longest.ok_or_else(|| "it was never alive with a lease".to_owned())
}

/// The longest time from a node's death, or else the cut of its uplink, to its last endpoint's end.
pub(super) fn endpoint_removal(node: &str, history: &[Entry]) -> Result<Duration, String> {
    let mut failed = None;
    let mut longest = None;
    replay(history, |entry, before, after| {
        let lost = |quality: fn(&Host) -> bool| {
            before.hosts.get(node).is_some_and(quality)
                && !after.hosts.get(node).is_some_and(quality)
        };
        if (lost(Host::alive) || lost(Host::connected)) && !after.endpoints_on(node).is_empty() {
            failed = Some(entry.at);
        } else if after.hosts.get(node).is_some_and(Host::connected) {
            failed = None;
        } else if after.endpoints_on(node).is_empty() {
            longest = longest.max(failed.take().map(|at| entry.at.saturating_sub(at)));
        }
    });
    match failed {
        Some(at) => Err(format!("it failed at {at:.1?} and still has endpoints")),
        None => longest.ok_or_else(|| "it never lost its endpoints to a fault".to_owned()),
    }
}

/// The longest time from the end of a leader's hub until another hub says that it leads.
pub(super) fn leader_change(history: &[Entry]) -> Result<Duration, String> {
    let mut vacancy: Option<(Duration, String)> = None;
    let mut longest = None;
    replay(history, |entry, before, after| match &entry.event {
        Event::Began(_, nodes) => {
            let stopped = |node: &&String| {
                !after
                    .hosts
                    .get(*node)
                    .is_some_and(|host| host.runs(Agent::Hub))
            };
            if let Some(leader) = nodes.iter().filter(stopped).find(|node| before.leads(node)) {
                vacancy = Some((entry.at, leader.clone()));
            }
        }
        Event::Hub(node, _) if after.leads(node) => {
            let filled = vacancy.take_if(|(_, old)| old != node);
            longest = longest.max(filled.map(|(at, _)| entry.at.saturating_sub(at)));
        }
        _ => {}
    });
    match vacancy {
        Some((at, old)) => Err(format!("nobody took over from {old}, stopped at {at:.1?}")),
        None => longest.ok_or_else(|| "no step stopped a leader".to_owned()),
    }
}
