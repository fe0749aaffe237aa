//! All that the hub routes by at one moment: what the site knows, and what the Services ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_core::routing::{Knowledge, Residents, ServiceRules, Topology};
use tokio::sync::watch;

use super::register::OwnPods;
use super::services::Services;
use crate::cache::Views;
use crate::pod_reports::{Briefed, REGISTER_CHECK};
use crate::request::mark::Mark;
use crate::supervisor;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Steering {
    /// `None` while routing is switched off.
    pub knowledge: Option<Arc<Knowledge>>,
    /// The Services that ask for something.
    pub services: BTreeMap<String, ServiceRules>,
    /// Empty unless the hub is cut off.
    pub residents: Residents,
    pub mark: Mark,
}

impl Steering {
    pub fn new(
        knowledge: Option<Arc<Knowledge>>,
        services: BTreeMap<String, ServiceRules>,
        residents: Residents,
    ) -> Self {
        let mark = Mark::of((&knowledge, &services, &residents));
        Self {
            knowledge,
            services,
            residents,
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

/// Keeps the steering current, and the node's own register while anybody has a use for it.
pub(super) fn follow(
    views: Arc<Views>,
    mut knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    mut briefed: Briefed,
) -> watch::Receiver<Arc<Steering>> {
    let (sink, steering) = watch::channel(Arc::<Steering>::default());
    supervisor::essential("routing", async move {
        let (mut services, mut own, mut is_told) = (Services::default(), OwnPods::default(), true);
        loop {
            let known = knowledge.borrow_and_update().clone();
            let mut registers = briefed.registers.borrow_and_update().clone();
            let is_asked = briefed.own_register.receiver_count() > 0;
            let listing = known.as_ref().filter(|known| known.cut_off || is_asked);
            let has_new_pods = listing.is_some_and(|known| own.refresh(&views, &known.node));
            if has_new_pods {
                briefed.own_register.send_replace(own.register.clone());
            }
            if services.refresh(&views) || has_new_pods || is_told {
                let mut residents = Residents::default();
                if let Some(known) = known.as_ref().filter(|known| known.cut_off) {
                    registers.extend(own.register.clone().map(|it| (known.node.clone(), it)));
                    residents = services.select(registers).await;
                }
                let next = Steering::new(known, services.asking(), residents);
                sink.send_if_modified(|shown| {
                    let changed = **shown != next;
                    *shown = Arc::new(next);
                    changed
                });
            }
            is_told = tokio::select! {
                Ok(()) = knowledge.changed() => true,
                Ok(()) = briefed.registers.changed() => true,
                () = tokio::time::sleep(REGISTER_CHECK) => false,
            };
        }
    });
    steering
}
