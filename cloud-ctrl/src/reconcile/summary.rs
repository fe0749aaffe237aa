//! How a site stands as a whole, and the record of its outages.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_proto::fleet::{Outage, SiteState, Summary};
use holdfast_proto::names::OFFLINE_READY;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::view::node::Readiness;

const MOST_OUTAGES: usize = 10;
const MOST_NAMED: usize = 10;
/// A site goes dark node by node, and that is one outage.
const TOGETHER: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Connected,
    /// It is back, and its link has yet to hold.
    Returning,
    /// It is held, and a peer renews its lease.
    Delegated,
    Silent,
    /// With so many pods that go.
    Lost(i32),
}

pub struct Attendance<'a> {
    pub name: &'a str,
    pub presence: Presence,
    pub away_since: Option<Timestamp>,
    pub readiness: Option<&'a Readiness>,
}

/// The site's state and outages. Its readiness stays as it was.
pub fn of_links(
    old: &Summary,
    members: &[Attendance<'_>],
    max_hold: Option<Duration>,
    now: Timestamp,
) -> Summary {
    let is_any = |test: fn(Presence) -> bool| members.iter().any(|it| test(it.presence));
    let state = if members.is_empty() {
        SiteState::Empty
    } else if !is_any(|it| {
        matches!(
            it,
            Presence::Connected | Presence::Returning | Presence::Delegated
        )
    }) {
        SiteState::Dark
    } else if is_any(|it| !matches!(it, Presence::Connected | Presence::Returning)) {
        SiteState::Degraded
    } else if is_any(|it| it == Presence::Returning) {
        SiteState::Recovering
    } else {
        SiteState::Connected
    };
    let absences = members.iter().filter_map(|it| it.away_since);
    let began = match state {
        SiteState::Dark => absences.clone().max(),
        SiteState::Degraded if old.state.is_none_or(|it| it >= SiteState::Connected) => {
            absences.clone().min()
        }
        _ => None,
    };
    let since = old
        .since
        .clone()
        .filter(|_| old.state == Some(state))
        .unwrap_or(time(began.unwrap_or(now)));
    let held = members
        .iter()
        .filter(|it| matches!(it.presence, Presence::Delegated | Presence::Silent));
    let first_held = held.filter_map(|it| it.away_since).min();
    let message = match state {
        SiteState::Dark => "No member reaches the cloud.",
        SiteState::Degraded => "Some members are cut off or lost.",
        SiteState::Recovering => "All members are back, and their links have yet to hold.",
        SiteState::Connected => "All members reach the cloud.",
        SiteState::Empty => "The pool has no members.",
    };
    let mut new = Summary {
        state: Some(state),
        hold_ends: first_held
            .zip(max_hold)
            .and_then(|(since, limit)| since.checked_add(limit).ok())
            .map(time),
        outages: Some(outages(old, state, &since, members, now)).filter(|it| !it.is_empty()),
        since: Some(since),
        ..old.clone()
    };
    let status = Some(state == SiteState::Connected);
    set_condition(
        &mut new,
        ("Connected", status),
        &format!("{state:?}"),
        message.to_owned(),
        now,
    );
    new
}

fn outages(
    old: &Summary,
    state: SiteState,
    since: &Time,
    members: &[Attendance<'_>],
    now: Timestamp,
) -> Vec<Outage> {
    let mut all = old.outages.clone().unwrap_or_default();
    let is_on = state < SiteState::Connected;
    // A dead node must not hide the outages that come and go beside it.
    let are_only_lost = members
        .iter()
        .all(|it| matches!(it.presence, Presence::Connected | Presence::Lost(_)));
    if let Some(open) = all.last_mut().filter(|it| it.ended.is_none()) {
        let is_over = match open.state {
            _ if !is_on => true,
            SiteState::Dark => state != SiteState::Dark && are_only_lost,
            _ => state == SiteState::Dark && since.0.duration_since(open.began.0) > TOGETHER,
        };
        open.ended = is_over.then(|| time(now));
    }
    let lost = members.iter().filter_map(|it| match it.presence {
        Presence::Lost(pods) => Some((it, pods)),
        _ => None,
    });
    let last_end = all.last().and_then(|it| it.ended.clone());
    let is_known = |it: &Attendance<'_>| {
        let is_older = last_end
            .as_ref()
            .is_some_and(|end| it.away_since.is_some_and(|at| at < end.0));
        is_older && matches!(it.presence, Presence::Lost(_))
    };
    let is_news =
        !are_only_lost || state == SiteState::Dark || lost.clone().any(|it| !is_known(it.0));
    if is_on && is_news && all.last().is_none_or(|it| it.ended.is_some()) {
        let fresh = members
            .iter()
            .filter(|it| !is_known(it))
            .filter_map(|it| it.away_since);
        all.push(Outage {
            began: fresh.min().map_or(since.clone(), time),
            ended: None,
            state,
            lost_nodes: Vec::new(),
            lost_pods: 0,
        });
    }
    if let Some(open) = all.last_mut().filter(|it| it.ended.is_none()) {
        open.state = open.state.min(state);
        for (member, pods) in lost
            .filter(|it| it.0.away_since.is_none_or(|at| time(at) >= open.began))
            .collect::<Vec<_>>()
        {
            if open.lost_nodes.len() < MOST_NAMED
                && open.lost_nodes.iter().all(|it| it != member.name)
            {
                open.lost_nodes.push(member.name.to_owned());
                open.lost_pods = open.lost_pods.saturating_add(pods);
            }
        }
    }
    all.split_off(all.len().saturating_sub(MOST_OUTAGES))
}

/// Adds what the members' hubs last said of their readiness.
pub fn add_readiness(summary: &mut Summary, members: &[Attendance<'_>], now: Timestamp) {
    let reports = || {
        members
            .iter()
            .filter_map(|it| Some((it.name, it.readiness?)))
    };
    let ready = reports().filter(|it| it.1.is_ready).count();
    let versions = BTreeSet::from_iter(reports().map(|it| it.1.facts.version.clone()));
    summary.offline_ready = (!members.is_empty()).then(|| format!("{ready}/{}", members.len()));
    summary.hub_versions =
        Some(Vec::from_iter(versions.into_iter().take(MOST_NAMED))).filter(|it| !it.is_empty());
    summary.credentials_expire = reports()
        .filter_map(|it| it.1.facts.credentials_expire)
        .min()
        .map(time);
    let unreported = members.iter().find(|it| it.readiness.is_none());
    let (status, reason, message) = match (reports().find(|it| !it.1.is_ready), unreported) {
        (Some((name, report)), _) => (
            Some(false),
            "MemberNotReady",
            format!("{name}: {}", report.verdict),
        ),
        (None, Some(member)) => (
            None,
            "NotReported",
            format!("The hub of {} has not reported.", member.name),
        ),
        (None, None) => (
            Some(true),
            "AllReady",
            "Each member would survive a reboot without the cloud.".into(),
        ),
    };
    set_condition(summary, (OFFLINE_READY, status), reason, message, now);
}

fn set_condition(
    summary: &mut Summary,
    (kind, status): (&str, Option<bool>),
    reason: &str,
    message: String,
    now: Timestamp,
) {
    let status = status.map_or("Unknown", |it| if it { "True" } else { "False" });
    let conditions = summary.conditions.get_or_insert_default();
    let old = conditions.extract_if(.., |it| it.type_ == kind).last();
    conditions.push(Condition {
        last_transition_time: old
            .filter(|it| it.status == status)
            .map_or(time(now), |it| it.last_transition_time),
        message,
        observed_generation: None,
        reason: reason.to_owned(),
        status: status.to_owned(),
        type_: kind.to_owned(),
    });
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
}

/// The API server keeps whole seconds.
fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

#[cfg(test)]
mod tests {
    use super::Presence::*;
    use super::*;

    /// Each step is a second, and how `a` and `b` stand then, with when their absences began.
    fn after(steps: &[(i64, [(Presence, i64); 2])]) -> Summary {
        let at = |second| Timestamp::from_second(second).unwrap();
        steps
            .iter()
            .fold(Summary::default(), |old, (now, members)| {
                let members = Vec::from_iter(["a", "b"].into_iter().zip(members).map(
                    |(name, (presence, since))| Attendance {
                        name,
                        presence: *presence,
                        away_since: (*presence != Connected).then(|| at(*since)),
                        readiness: None,
                    },
                ));
                let new = of_links(&old, &members, Some(Duration::from_secs(5000)), at(*now));
                assert_eq!(
                    of_links(&new, &members, Some(Duration::from_secs(5000)), at(now + 1)),
                    new,
                    "at {now}"
                );
                new
            })
    }

    fn outline(summary: &Summary) -> Vec<String> {
        let line = |it: &Outage| {
            let (began, ended) = (
                it.began.0.as_second(),
                it.ended.as_ref().map(|it| it.0.as_second()),
            );
            format!(
                "{:?} {began} {ended:?} {} {}",
                it.state,
                it.lost_nodes.concat(),
                it.lost_pods
            )
        };
        summary.outages.iter().flatten().map(line).collect()
    }

    const WELL: (Presence, i64) = (Connected, 0);

    #[test]
    fn a_flicker_does_not_end_an_outage_or_restart_its_clock() {
        let dark = [(Silent, 100), (Silent, 110)];
        let flicker = [(Returning, 100), (Returning, 110)];
        let steps = [
            (0, [WELL; 2]),
            (105, [(Delegated, 100), WELL]),
            (120, dark),
            (500, flicker),
            (520, dark),
            (900, [WELL; 2]),
        ];
        let during = after(&steps[..5]);
        assert_eq!(
            (during.state, during.since.unwrap().0.as_second()),
            (Some(SiteState::Dark), 110)
        );
        assert_eq!(during.hold_ends.unwrap().0.as_second(), 5100);
        assert_eq!(outline(&after(&steps)), ["Dark 100 Some(900)  0"]);
    }

    #[test]
    fn a_dead_node_hides_no_later_outage_and_is_counted_once() {
        let dead = (Lost(3), 100);
        let mut steps = vec![
            (0, [WELL; 2]),
            (130, [dead, WELL]),
            (140, [(Lost(0), 100), WELL]),
        ];
        for start in [1000, 2000] {
            steps.extend([
                (start + 20, [dead, (Silent, start)]),
                (start + 500, [dead, WELL]),
            ]);
        }
        let expected = [
            "Degraded 100 Some(1020) a 3",
            "Dark 1000 Some(1500)  0",
            "Dark 2000 Some(2500)  0",
        ];
        assert_eq!(outline(&after(&steps)), expected);
    }

    #[test]
    fn the_record_is_bounded() {
        let steps = (1..30).flat_map(|nth| {
            [
                (nth * 100, [(Silent, nth * 100); 2]),
                (nth * 100 + 50, [WELL; 2]),
            ]
        });
        assert_eq!(outline(&after(&Vec::from_iter(steps))).len(), MOST_OUTAGES);
    }
}
