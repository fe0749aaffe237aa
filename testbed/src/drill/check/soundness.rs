//! Whether a history can show anything at all.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::drill::history::{Entry, Event, replay};
use crate::drill::world::Host;

pub(in crate::drill) fn no_gaps(history: &[Entry]) -> Result<(), String> {
    history.iter().try_for_each(|entry| match &entry.event {
        Event::Gap(why) => Err(format!("at {:.1?}: {why}", entry.at)),
        _ => Ok(()),
    })
}

/// A node that is cut off or stopped must not get a heartbeat through, unless a peer can relay it.
///
/// A heartbeat counts by the time written in it, since an earlier one may be observed late.
pub(in crate::drill) fn faults_took_effect(history: &[Entry]) -> Result<(), String> {
    let mut silenced = BTreeMap::new();
    let mut breach = None;
    replay(history, |entry, _, after| {
        let silent = |node: &String| {
            let is_relayed = |host: &Host| {
                let pool = host.pool.as_ref().and_then(|pool| after.pools.get(pool));
                host.alive()
                    && pool.is_some_and(|it| it.relays)
                    && after.connected_peers(node).next().is_some()
            };
            (after.hosts.get(node)).is_some_and(|host| !host.connected() && !is_relayed(host))
        };
        silenced.retain(|node, _| silent(node));
        match &entry.event {
            Event::Done(_, nodes) => {
                for node in nodes.iter().filter(|node| silent(node)) {
                    silenced.entry(node.clone()).or_insert(entry.at);
                }
            }
            Event::Lease(node, Some(lease)) if lease.delegate.is_none() => {
                if let (Some(since), Some(host)) = (silenced.get(node), after.hosts.get(node))
                    && lease.renewed - host.clock_offset as f64 > since.as_secs_f64()
                {
                    breach.get_or_insert(format!(
                        "{node} renewed its own lease at {:.1?}, though silenced at {since:.1?}",
                        entry.at
                    ));
                }
            }
            _ => {}
        }
    });
    breach.map_or(Ok(()), Err)
}

/// The longest that a renewal took from a kubelet with a true clock to the observer.
pub(in crate::drill) fn longest_heartbeat_delay(history: &[Entry]) -> Duration {
    let mut longest = Duration::ZERO;
    replay(history, |entry, before, _| {
        if let Event::Lease(node, Some(lease)) = &entry.event
            && lease.delegate.is_none()
            && before
                .hosts
                .get(node)
                .is_some_and(|host| host.clock_offset == 0)
            && let Ok(delay) = Duration::try_from_secs_f64(entry.at.as_secs_f64() - lease.renewed)
        {
            longest = longest.max(delay);
        }
    });
    longest
}
