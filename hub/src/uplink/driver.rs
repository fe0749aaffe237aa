//! Gives the judge of the uplink its clock and its probes, and carries out its verdicts.

use std::sync::Arc;

use futures::future::OptionFuture;
use futures::stream::{SelectAll, StreamExt};
use holdfast_core::uplink::{Output, State};
use tokio::time::sleep_until;

use super::link::Link;
use super::probe;
use crate::node_credential::NodeCredential;

pub(super) async fn run(link: Arc<Link>, node: Arc<NodeCredential>) {
    let mut probes = SelectAll::new();
    loop {
        let progress = (link.current_route()).and_then(|route| route.downloaded.last());
        let (outputs, due) = link.with_judge(|judge, now| {
            if let Some(at) = progress {
                judge.handle_progress(link.moment(at));
            }
            judge.handle_timeout(now);
            let outputs: Vec<_> = std::iter::from_fn(|| judge.poll_output()).collect();
            (outputs, judge.poll_timeout())
        });
        for output in outputs {
            match output {
                Output::Probe(probe) => {
                    let findings = probe::run(&link.dialer, link.new_route(probe.server), &node);
                    probes.push(findings.map(move |finding| (probe, finding)).boxed());
                }
                Output::EndProbes => {
                    probes.clear();
                    link.settled.notify_waiters();
                }
                Output::Enter(State::Direct { server }) => {
                    tracing::info!(server = %link.servers[server], "the uplink is up");
                    link.switch_to(Some(link.new_route(server)));
                }
                Output::Enter(State::Down) => {
                    tracing::warn!(cause = %link.problem(), "the uplink is down; answering from the cache");
                    link.switch_to(None);
                }
            }
        }
        let timer = OptionFuture::from(due.map(|due| sleep_until(link.instant(due))));
        tokio::select! {
            biased;
            Some((probe, finding)) = probes.next() => {
                link.with_judge(|judge, now| judge.handle_finding(now, probe, &finding));
            }
            () = link.doubted.notified() => {}
            Some(()) = timer => {}
        }
    }
}
