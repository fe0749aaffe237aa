//! Gives the judge of the uplink its clock and its probes, and carries out its verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::OptionFuture;
use futures::stream::{SelectAll, StreamExt};
use holdfast_core::uplink::{Finding, Output, State};
use tokio::time::sleep_until;

use super::link::Link;
use super::probe;
use super::socket::Route;
use crate::node_credential::NodeCredential;

/// What the judge's places stand for.
#[derive(Default)]
struct Places {
    /// The place in use.
    current: Option<usize>,
    /// The way that each place's last ready probe took.
    ready: BTreeMap<usize, Arc<Route>>,
    turn: usize,
}

impl Places {
    /// `None` if the place is a relay's, and there is no peer to try.
    fn route_to_probe(&mut self, link: &Link, place: usize) -> Option<Arc<Route>> {
        if let Some(server) = link.servers.get(place) {
            return Some(link.new_route(server, None));
        }
        let current = link.current_route();
        if let Some(route) = current.as_ref().filter(|_| self.current == Some(place)) {
            return Some(link.new_route(&route.server, route.relay.clone()));
        }
        self.turn = self.turn.wrapping_add(1);
        let in_use = current.as_ref().and_then(|route| route.relay.as_deref());
        let peer = link
            .dialer
            .relays
            .lock()
            .as_ref()?
            .choose(self.turn, in_use)?;
        Some(link.new_route(fastrand::choice(&link.servers)?, Some(peer)))
    }

    fn enter(&mut self, link: &Link, place: usize) -> Option<Arc<Route>> {
        self.current = Some(place);
        let probed = self.ready.get(&place)?;
        let (server, relay) = (&probed.server, probed.relay.clone());
        match &relay {
            Some(peer) => tracing::warn!(%peer, "the uplink goes through a peer"),
            None => tracing::info!(%server, "the uplink is up"),
        }
        Some(link.new_route(server, relay))
    }
}

pub(super) async fn run(link: Arc<Link>, node: Arc<NodeCredential>) {
    let (mut probes, mut places) = (SelectAll::new(), Places::default());
    loop {
        let progress = (link.current_route()).and_then(|route| route.downloaded.last());
        let has_relays = link.dialer.relays.lock().is_some();
        let (outputs, due) = link.with_judge(|judge, now| {
            if let Some(at) = progress {
                judge.handle_progress(link.moment(at));
            }
            judge.handle_relays(now, has_relays);
            judge.handle_timeout(now);
            let outputs: Vec<_> = std::iter::from_fn(|| judge.poll_output()).collect();
            (outputs, judge.poll_timeout())
        });
        for output in outputs {
            match output {
                Output::Probe(probe) => {
                    if let Some(route) = places.route_to_probe(&link, probe.server) {
                        let findings = probe::run(&link.dialer, route.clone(), &node);
                        probes.push(findings.map(move |it| (probe, route.clone(), it)).boxed());
                    }
                }
                Output::EndProbes => {
                    probes.clear();
                    link.settled.notify_waiters();
                }
                Output::Enter(State::Direct { server } | State::Relayed { server }) => {
                    link.switch_to(places.enter(&link, server));
                }
                Output::Return(server) => {
                    if let Some(route) = places.enter(&link, server) {
                        link.hand_over_to(route);
                    }
                }
                Output::Enter(State::Down) => {
                    tracing::warn!(cause = %link.problem(), "the uplink is down; answering from the cache");
                    places.current = None;
                    link.switch_to(None);
                }
            }
        }
        let timer = OptionFuture::from(due.map(|due| sleep_until(link.instant(due))));
        tokio::select! {
            biased;
            Some((probe, route, finding)) = probes.next() => {
                if matches!(finding, Finding::Ready(_)) {
                    places.ready.insert(probe.server, route);
                }
                link.with_judge(|judge, now| judge.handle_finding(now, probe, &finding));
            }
            () = link.doubted.notified() => {}
            Some(()) = timer => {}
        }
    }
}
