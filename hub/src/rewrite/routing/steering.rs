//! All that the hub routes by at one moment: what the site knows, and what the Services ask for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::routing::{Knowledge, ServiceRules, Topology};
use holdfast_wire::Version;
use holdfast_wire::object::Object;
use tokio::sync::watch;

use super::slice;
use crate::cache::Views;
use crate::request::mark::Mark;
use crate::supervisor;

const SERVICES_CHECK: Duration = Duration::from_millis(500);

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Steering {
    /// `None` while routing is switched off.
    pub knowledge: Option<Arc<Knowledge>>,
    /// The Services that ask for something.
    pub services: BTreeMap<String, ServiceRules>,
    pub mark: Mark,
}

impl Steering {
    pub fn new(
        knowledge: Option<Arc<Knowledge>>,
        services: BTreeMap<String, ServiceRules>,
    ) -> Self {
        let mark = Mark::of((&knowledge, &services));
        Self {
            knowledge,
            services,
            mark,
        }
    }

    pub fn is_cut_off(&self) -> bool {
        self.knowledge.as_ref().is_some_and(|known| known.cut_off)
    }

    /// Whether no slice can be overridden.
    pub fn is_inert(&self) -> bool {
        let confined = |rules: &ServiceRules| rules.topology != Topology::Cluster;
        self.knowledge.as_ref().is_none_or(|known| {
            !known.cut_off && known.pods.is_empty() && !self.services.values().any(confined)
        })
    }
}

/// Keeps the steering current. It reads Services from the views of the node's own clients, since
/// a watch of its own would cost the uplink as much again.
pub(super) fn follow(
    views: Arc<Views>,
    mut knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
) -> watch::Receiver<Arc<Steering>> {
    let (sink, steering) = watch::channel(Arc::<Steering>::default());
    supervisor::essential("routing", async move {
        let mut services = Services::default();
        while let Ok(known_anew) = knowledge.has_changed() {
            let known = knowledge.borrow_and_update().clone();
            if services.refresh(&views) || known_anew {
                let next = Steering::new(known, services.asking());
                sink.send_if_modified(|shown| {
                    let changed = **shown != next;
                    *shown = Arc::new(next);
                    changed
                });
            }
            if tokio::time::timeout(SERVICES_CHECK, knowledge.changed())
                .await
                .is_ok()
            {
                knowledge.mark_changed();
            }
        }
    });
    steering
}

#[derive(Default)]
struct Services {
    stamp: u64,
    rules: BTreeMap<String, (Version, ServiceRules)>,
}

impl Services {
    /// Reads those that have changed, and says whether any may have.
    fn refresh(&mut self, views: &Views) -> bool {
        let stamp = views.census_stamp("v1", "services");
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        let census = views.census("v1", "services");
        let read = census.into_iter().filter_map(|(key, (encoding, stored))| {
            let known = self
                .rules
                .get(&key)
                .filter(|(version, _)| *version == stored.version());
            let rules = match known {
                Some((_, rules)) => *rules,
                None => slice::service_rules(Object {
                    encoding,
                    bytes: &stored.open()?,
                })?,
            };
            Some((key, (stored.version(), rules)))
        });
        self.rules = read.collect();
        true
    }

    fn asking(&self) -> BTreeMap<String, ServiceRules> {
        let asking = self
            .rules
            .iter()
            .filter(|(_, (_, rules))| *rules != ServiceRules::default());
        asking
            .map(|(key, (_, rules))| (key.clone(), *rules))
            .collect()
    }
}
