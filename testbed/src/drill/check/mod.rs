//! Judges histories. Nothing here touches a cluster or a clock.

mod figures;
mod promise;
mod service;
mod site_lease;
mod soundness;
pub(super) mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use soundness::{faults_took_effect, longest_heartbeat_delay, no_gaps};

use super::cast::Cast;
use super::file::{Expectation, Nodes, Pace, Record};
use super::history::{Entry, Event, Purpose, replay};
use super::world::World;

/// What a history shows about one expectation.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Finding {
    /// Why it does not hold.
    pub breach: Option<String>,
    /// The worst time measured, if the expectation sets a limit on one.
    pub figure: Option<Duration>,
}

impl From<Result<(), String>> for Finding {
    fn from(outcome: Result<(), String>) -> Self {
        Self {
            breach: outcome.err(),
            figure: None,
        }
    }
}

pub(super) fn judge(
    expectation: &Expectation,
    history: &[Entry],
    cast: &Cast,
    pace: Pace,
) -> Finding {
    match expectation {
        Expectation::Each(nodes, record) => {
            let worst = match record {
                Record::EndpointsOutlast(_) => Ord::min,
                _ => Ord::max,
            };
            judge_each(nodes, history, cast, worst, |node| {
                judge_node(*record, node, history, pace)
            })
        }
        Expectation::Answers {
            service,
            from,
            longest_gap,
        } => judge_each(from, history, cast, Ord::max, |node| {
            answers(service, node, history, longest_gap.at(pace))
        }),
        Expectation::SiteLease(tenure) => site_lease::judge(*tenure, history, pace),
        Expectation::Promise => promise::holds(history, pace).into(),
        Expectation::UnreadyStayUnready => unready_stay_unready(history).into(),
        Expectation::NewLeaderWithin(limit) => {
            at_most(figures::leader_change(history), limit.at(pace))
        }
    }
}

/// `worst` picks the one of two nodes' figures that is reported.
fn judge_each(
    nodes: &Nodes,
    history: &[Entry],
    cast: &Cast,
    worst: fn(Duration, Duration) -> Duration,
    judge_one: impl Fn(&str) -> Finding,
) -> Finding {
    let mut world = World::default();
    for entry in history {
        world.apply(&entry.event);
    }
    let nodes = match cast.resolve(nodes, &world) {
        Ok(nodes) => nodes,
        Err(why) => return Err(why).into(),
    };
    let findings: Vec<Finding> = nodes.iter().map(|node| judge_one(node)).collect();
    let figures = findings.iter().filter_map(|finding| finding.figure);
    let figure = figures.reduce(worst);
    let mut breaches = nodes
        .iter()
        .zip(findings)
        .filter_map(|(node, found)| Some(format!("{node}: {}", found.breach?)));
    Finding {
        breach: breaches.next(),
        figure,
    }
}

fn judge_node(record: Record, node: &str, history: &[Entry], pace: Pace) -> Finding {
    match record {
        Record::PodsKept => never(&[Harm::Evicted, Harm::Unready], node, history).into(),
        Record::NeverEvicted => never(&[Harm::Evicted], node, history).into(),
        Record::UnreadyOnce => unready_once(node, history).into(),
        Record::EndpointsKept => never(&[Harm::LeftEndpoints], node, history).into(),
        Record::Rescheduled => rescheduled(node, history).into(),
        Record::StaysReady => stays_ready(node, history).into(),
        Record::RenewedEvery(limit) => {
            at_most(figures::longest_lease_gap(node, history), limit.at(pace))
        }
        Record::EndpointsGoWithin(limit) => {
            at_most(figures::endpoint_removal(node, history), limit.at(pace))
        }
        Record::EndpointsOutlast(limit) => {
            measured(figures::endpoint_removal(node, history), |took| {
                took > limit.at(pace)
            })
        }
    }
}

fn answers(service: &str, node: &str, history: &[Entry], limit: Duration) -> Finding {
    match service::longest_gap(service, node, history) {
        Ok((gap, from)) => Finding {
            breach: (gap > limit).then(|| format!("no answer for {gap:.1?}, from {from:.1?}")),
            figure: Some(gap),
        },
        Err(why) => Err(why).into(),
    }
}

fn at_most(measurement: Result<Duration, String>, limit: Duration) -> Finding {
    measured(measurement, |took| took <= limit)
}

fn measured(
    measurement: Result<Duration, String>,
    acceptable: impl Fn(Duration) -> bool,
) -> Finding {
    match measurement {
        Ok(took) => Finding {
            breach: (!acceptable(took)).then(|| format!("it took {took:.1?}")),
            figure: Some(took),
        },
        Err(why) => Err(why).into(),
    }
}

/// What can befall a pod.
#[derive(Clone, Copy, PartialEq)]
enum Harm {
    Evicted,
    Unready,
    LeftEndpoints,
}

/// What one event did to the pods on a node, other than at the drill's own wish.
fn harms(node: &str, entry: &Entry, before: &World, after: &World) -> Vec<(Harm, String)> {
    let mut found = Vec::new();
    match &entry.event {
        Event::Pod(name, now) => {
            if let Some((_, was)) = before.pods_on(node).find(|(pod, _)| *pod == name) {
                match now {
                    Some(now) if !now.deleting && (now.ready || !was.ready) => {}
                    Some(now) if !now.deleting => {
                        found.push((Harm::Unready, name, "turned unready"))
                    }
                    _ => found.push((Harm::Evicted, name, "was evicted")),
                }
            }
        }
        Event::Slice(..) => {
            let left = &before.endpoints_on(node) - &after.endpoints_on(node);
            found.extend(
                left.into_iter()
                    .map(|pod| (Harm::LeftEndpoints, pod, "left the endpoints")),
            );
        }
        _ => {}
    }
    found.retain(|(_, pod, _)| !after.retired.contains(*pod));
    let describe = |(harm, pod, what)| (harm, format!("pod {pod} {what} at {:.1?}", entry.at));
    found.into_iter().map(describe).collect()
}

fn never(forbidden: &[Harm], node: &str, history: &[Entry]) -> Result<(), String> {
    let mut served = false;
    let mut first = None;
    replay(history, |entry, before, after| {
        served |=
            after.pods_on(node).any(|(_, pod)| pod.ready) && !after.endpoints_on(node).is_empty();
        let mut harms = harms(node, entry, before, after).into_iter();
        first = first
            .take()
            .or(harms.find(|(harm, _)| forbidden.contains(harm)));
    });
    match first {
        Some((_, what)) => Err(what),
        None if served => Ok(()),
        None => Err("it never had a ready pod to keep".to_owned()),
    }
}

fn unready_once(node: &str, history: &[Entry]) -> Result<(), String> {
    let mut lapses = BTreeMap::<String, u32>::new();
    replay(history, |entry, before, after| {
        let harms = harms(node, entry, before, after);
        if let (Event::Pod(name, _), [(Harm::Unready, _)]) = (&entry.event, &harms[..]) {
            *lapses.entry(name.clone()).or_default() += 1;
        }
    });
    match lapses.into_iter().max_by_key(|(_, count)| *count) {
        None => Err("no pod turned unready".to_owned()),
        Some((_, 1)) => Ok(()),
        Some((pod, count)) => Err(format!("pod {pod} turned unready {count} times")),
    }
}

fn rescheduled(node: &str, history: &[Entry]) -> Result<(), String> {
    let mut evicted = false;
    let mut replaced = false;
    replay(history, |entry, before, after| {
        evicted |= harms(node, entry, before, after)
            .iter()
            .any(|(harm, _)| *harm == Harm::Evicted);
        replaced |= evicted
            && after.pods_on(node).next().is_none()
            && after.endpoints_on(node).is_empty()
            && state::workload_whole(after).is_ok();
    });
    match (evicted, replaced) {
        (false, _) => Err("no pod was evicted".to_owned()),
        (true, false) => Err("the workload was never whole without it".to_owned()),
        (true, true) => Ok(()),
    }
}

fn stays_ready(node: &str, history: &[Entry]) -> Result<(), String> {
    let ready = |world: &World| world.nodes.get(node).is_some_and(|state| state.ready);
    let mut was_ready = false;
    let mut lapse = None;
    replay(history, |entry, _, after| {
        was_ready |= ready(after);
        lapse = lapse.or((was_ready && !ready(after)).then_some(entry.at));
    });
    match lapse {
        Some(at) => Err(format!("it turned NotReady at {at:.1?}")),
        None if was_ready => Ok(()),
        None => Err("it was never Ready".to_owned()),
    }
}

fn unready_stay_unready(history: &[Entry]) -> Result<(), String> {
    let pods = history.iter().filter_map(|entry| match &entry.event {
        Event::Pod(name, Some(pod)) if pod.purpose == Purpose::NeverReady => {
            Some((entry.at, name, pod.ready))
        }
        _ => None,
    });
    match pods.clone().find(|(_, _, ready)| *ready) {
        Some((at, name, _)) => Err(format!("pod {name} was made ready at {at:.1?}")),
        None if pods.count() == 0 => Err("no step added an unready pod".to_owned()),
        None => Ok(()),
    }
}
