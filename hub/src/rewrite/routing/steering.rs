//! All that the hub routes by at one moment: what the site knows, and what the Services ask for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use holdfast_core::Moment;
use holdfast_core::routing::{Aftermath, Knowledge, Residents, ServiceRules, Silent, Topology};
use tokio::sync::watch;

use super::register::OwnPods;
use super::services::Services;
use super::site_dns::{Servers, SiteDns};
use crate::cache::Views;
use crate::pod_reports::{Briefed, REGISTER_CHECK};
use crate::pool::SiteStatus;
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
    pub dns: Servers,
    pub silent: Silent,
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
            dns: Servers::default(),
            silent: Silent::default(),
            mark,
        }
    }

    pub fn with_dns(self, dns: Servers) -> Self {
        let mark = Mark::of((self.mark, &dns));
        Self { dns, mark, ..self }
    }

    pub fn with_silent(self, silent: Silent) -> Self {
        let mark = Mark::of((self.mark, &silent));
        Self {
            silent,
            mark,
            ..self
        }
    }

    pub fn is_cut_off(&self) -> bool {
        self.knowledge.as_ref().is_some_and(|known| known.cut_off)
    }

    /// Whether no slice can be overridden.
    pub fn is_inert(&self) -> bool {
        self.concerns_only_dns() && self.dns.iter().all(Option::is_none)
    }

    /// Whether none can but those of the cluster's DNS Service.
    pub fn concerns_only_dns(&self) -> bool {
        let confined = |rules: &ServiceRules| rules.topology != Topology::Cluster;
        self.knowledge.as_ref().is_none_or(|known| {
            !known.cut_off
                && known.pods.is_empty()
                && self.silent.peers.is_empty()
                && !self.services.values().any(confined)
        })
    }
}

/// Keeps the steering current, and the node's own register while anybody has a use for it.
pub(super) fn follow(
    views: Arc<Views>,
    mut knowledge: watch::Receiver<Option<Arc<Knowledge>>>,
    mut site: watch::Receiver<SiteStatus>,
    mut briefed: Briefed,
) -> watch::Receiver<Arc<Steering>> {
    let (sink, steering) = watch::channel(Arc::<Steering>::default());
    supervisor::essential("routing", async move {
        let (mut services, mut own, mut told) = (Services::default(), OwnPods::default(), None);
        let (mut dns, mut aftermath, origin) =
            (SiteDns::default(), Aftermath::default(), Instant::now());
        loop {
            let known = knowledge.borrow_and_update().clone();
            let mut registers = briefed.registers.borrow_and_update().clone();
            let dead = site.borrow_and_update().dead.clone();
            let (now, dead) = (
                Moment::after_origin(origin.elapsed()),
                dead.iter().map(|it| it.as_str().into()),
            );
            let silent = known
                .as_ref()
                .map(|known| aftermath.silent(now, known, dead))
                .unwrap_or_default();
            // News may come with the timer, so what ended the wait does not show whether there is any.
            let news = Some((known.clone(), registers.clone(), silent.clone()));
            let is_told = std::mem::replace(&mut told, news) != told;
            let is_asked = briefed.own_register.receiver_count() > 0;
            let listing = known.as_ref().filter(|known| known.cut_off || is_asked);
            let has_new_pods = listing.is_some_and(|known| own.refresh(&views, &known.node));
            if has_new_pods {
                briefed.own_register.send_replace(own.register.clone());
            }
            if services.refresh(&views) | dns.refresh(&views) || has_new_pods || is_told {
                let mut residents = Residents::default();
                if let Some(known) = known.as_ref().filter(|known| known.cut_off) {
                    registers.extend(own.register.clone().map(|it| (known.node.clone(), it)));
                    residents = services.select(registers).await;
                }
                let servers = known.as_ref().map(|it| dns.servers(it)).unwrap_or_default();
                let next = Steering::new(known, services.asking(), residents).with_dns(servers);
                let next = next.with_silent(silent);
                sink.send_if_modified(|shown| {
                    let changed = **shown != next;
                    *shown = Arc::new(next);
                    changed
                });
            }
            tokio::select! {
                Ok(()) = knowledge.changed() => {}
                Ok(()) = site.changed() => {}
                Ok(()) = briefed.registers.changed() => {}
                () = tokio::time::sleep(REGISTER_CHECK) => {}
            }
        }
    });
    steering
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Cache, Limits};
    use crate::store::{KeyLocation, Store};

    /// Which of the two ends the wait is a matter of chance, so there are many followers.
    #[tokio::test]
    async fn news_that_comes_with_the_timer_is_not_lost() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(KeyLocation::new(None, folder.path())).unwrap();
        let cache = Cache::new(
            store.into(),
            Limits {
                bytes: 1 << 20,
                views: 8,
            },
        );
        let (teller, knowledge) = watch::channel(None);
        let briefed = Briefed {
            own_register: watch::Sender::default(),
            registers: watch::channel(Default::default()).1,
            evicted: watch::channel(Arc::default()).1,
        };
        let site = watch::channel(SiteStatus::default()).1;
        let follower = |_| {
            follow(
                cache.views.clone(),
                knowledge.clone(),
                site.clone(),
                briefed.clone(),
            )
        };
        let followers = Vec::from_iter((0..32).map(follower));
        tokio::task::yield_now().await;

        let cut_off = Knowledge {
            node: "edge-1".into(),
            members: [].into(),
            cut_off: true,
            dead: [].into(),
            pods: [].into(),
        };
        // The timers fire in one go, and this task's is the earliest, so it runs before the others.
        let mut earliest = std::pin::pin!(tokio::time::sleep(REGISTER_CHECK / 10));
        assert!(futures::poll!(&mut earliest).is_pending());
        std::thread::sleep(REGISTER_CHECK * 2);
        earliest.await;
        teller.send_replace(Some(Arc::new(cut_off)));
        tokio::time::sleep(REGISTER_CHECK * 2).await;
        assert!(followers.iter().all(|it| it.borrow().is_cut_off()));
    }
}
