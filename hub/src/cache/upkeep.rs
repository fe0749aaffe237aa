//! Collects what nobody uses, and says what is due to be fetched again.
//!
//! These are called only while there is an uplink, so nothing is collected during an outage.

use holdfast_wire::accept::Form;
use jiff::Timestamp;

use super::identity::Identity;
use super::starts::{Start, Starts};
use super::view::{Saved, Source, ViewKey};
use super::views::Views;
use crate::store::Change;

/// After this many hours online, a pod's unused view goes, unless a running pod read it as it started.
const COLLECT_AFTER_HOURS: u32 = 7 * 24;
/// The kubelet reads some objects only when it starts, so age says nothing about its views. After
/// this many hours they are fetched again, and go if the API server then refuses them.
const RECHECK_AFTER_HOURS: u32 = 24;

impl Views {
    /// Call after each hour online. Returns the node's views that are due to be fetched again.
    pub(crate) fn collect(&self, now: Timestamp) -> Vec<ViewKey> {
        let (known, starts) = (self.credentials.identities(), self.starts());
        let (mut unused, mut due) = (Vec::new(), Vec::new());
        self.edit(|shelf| {
            for (key, view) in shelf.views.iter_mut().filter(|(_, view)| !view.is_fed()) {
                view.header.idle_hours = view.header.idle_hours.saturating_add(1);
                view.saved = view.saved.max(Saved::Behind);
                let idle = view.header.idle_hours;
                let is_absence = key.source == Source::Get && view.members.is_empty();
                let is_idle =
                    idle >= COLLECT_AFTER_HOURS || (is_absence && idle >= RECHECK_AFTER_HOURS);
                let (first, last) = (view.header.first_read, view.header.confirmed);
                if !known.contains(&key.identity)
                    || (is_idle && !starts.may_need(key.identity, first, last))
                {
                    unused.push(key.clone());
                } else if key.identity == Identity::Node && idle >= RECHECK_AFTER_HOURS {
                    due.push(key.clone());
                }
            }
            unused.iter().for_each(|key| self.discard(shelf, key));
        });
        (self.documents).forget_tables_where(Change::Urgent, |reader, _, confirmed| {
            !known.contains(&reader)
                || now.duration_since(confirmed).as_hours() >= COLLECT_AFTER_HOURS.into()
        });
        self.documents.collect_exchanges(&known, &starts, now);
        due
    }

    /// Call after each minute online. Returns more of the node's views to fetch again.
    ///
    /// They are the single objects that it has stopped watching, each once: most belonged to a pod
    /// that has gone, and will be refused. And they are those that were dropped for room, and may
    /// fit now.
    pub(crate) fn take_released(&self) -> Vec<ViewKey> {
        let shelf = &mut *self.shelf.lock();
        let (total, by_identity) = (shelf.load(), &shelf.books.by_identity);
        let fits = |need| (self.limits()).would_keep(Identity::Node, need, total, by_identity);
        if shelf.missing.needed().next().is_some() {
            self.wake_watches();
        }
        let mut due = shelf.missing.tick(fits);
        for (key, view) in shelf.views.iter_mut() {
            let is_single = key.identity == Identity::Node && key.scope.name().is_some();
            if is_single && !view.is_fed() && std::mem::take(&mut view.was_fed) {
                due.push(key.clone());
            }
        }
        due
    }

    fn starts(&self) -> Starts {
        let lists = self.holdings(|key| {
            (key.identity, key.source, key.representation.form)
                == (Identity::Node, Source::List, Form::Whole)
                && key.scope.resource.is("v1", "pods")
        });
        let pods = lists.iter().flat_map(|list| {
            let members = list.members.iter();
            members.filter_map(|(_, pod)| {
                pod.to_json(&list.type_meta, list.key.representation.encoding)
            })
        });
        Starts {
            pods: Vec::from_iter(pods.filter_map(|pod| Start::of(&pod, &self.credentials))),
            minted: self.credentials.minted_identities(),
        }
    }
}
