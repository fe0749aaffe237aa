//! Keeps the cache within its limits, and collects what nobody uses.
//!
//! Only answers from the API server lead here, so nothing is collected during an outage.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;

use super::Identity;
use super::state::State;
use super::view::{Saved, Source, ViewKey};

/// After this many hours online, a pod's unused view goes.
const COLLECT_AFTER_HOURS: u32 = 7 * 24;
/// The kubelet reads some objects only when it starts, so age says nothing about its views. After
/// this many hours they are fetched again, and go if the API server then refuses them.
const RECHECK_AFTER_HOURS: u32 = 24;

impl State {
    /// Call after each hour online. Returns the node's views that are due to be fetched again.
    pub(crate) fn collect(&mut self, now: Timestamp) -> Vec<ViewKey> {
        let mut known: HashSet<Identity> =
            self.tokens.values().map(|token| token.identity).collect();
        known.insert(Identity::Node);
        let (mut unused, mut due) = (Vec::new(), Vec::new());
        for (key, view) in self.views.iter_mut().filter(|(_, view)| !view.is_fed()) {
            view.header.idle_hours = view.header.idle_hours.saturating_add(1);
            view.saved = view.saved.max(Saved::Behind);
            let (idle, is_absence) = (
                view.header.idle_hours,
                key.source == Source::Get && view.members.is_empty(),
            );
            if !known.contains(&key.identity)
                || idle >= COLLECT_AFTER_HOURS
                || (is_absence && idle >= RECHECK_AFTER_HOURS)
            {
                unused.push(key.clone());
            } else if key.identity == Identity::Node && idle >= RECHECK_AFTER_HOURS {
                due.push(key.clone());
            }
        }
        for key in &unused {
            self.remove_view(key);
        }
        self.documents.retain(&mut self.journal, |_, document| {
            let is_recent =
                now.duration_since(document.confirmed).as_hours() < COLLECT_AFTER_HOURS.into();
            document
                .owner
                .as_ref()
                .is_none_or(|(owner, _)| is_recent && known.contains(owner))
        });
        due
    }

    /// The single objects that the node has stopped watching, each once. Most belonged to a pod
    /// that has gone, and are refused when they are fetched again.
    pub(crate) fn take_released(&mut self) -> Vec<ViewKey> {
        let released = self.views.iter_mut().filter_map(|(key, view)| {
            let is_single = key.identity == Identity::Node && key.scope.name().is_some();
            (is_single && !view.is_fed() && std::mem::take(&mut view.was_fed)).then_some(key)
        });
        released.cloned().collect()
    }

    /// Notes that a view does not fit.
    pub(crate) fn refuse(&mut self, key: ViewKey) {
        if self.refused.len() >= self.limits.views {
            self.refused.clear();
        }
        if self.refused.is_empty() {
            tracing::warn!(
                resource = key.scope.resource.plural,
                "the cache is full, and leaves views out; raise cache.maxSizeMiB"
            );
        }
        self.remove_view(&key);
        self.refused.insert(key);
    }

    pub(crate) fn is_refused(&self, key: &ViewKey) -> bool {
        self.refused.contains(key)
    }

    /// No pod can push out what the kubelet needs to start it.
    pub(super) fn enforce_limits(&mut self) {
        while self.objects.bytes() > self.limits.bytes || self.views.len() > self.limits.views {
            let least_needed = self.views.iter().min_by_key(|(key, view)| {
                (
                    key.identity == Identity::Node,
                    view.is_fed(),
                    Reverse(view.header.idle_hours),
                    view.header.confirmed,
                )
            });
            let Some((key, _)) = least_needed else { break };
            self.refuse(key.clone());
        }
    }
}
