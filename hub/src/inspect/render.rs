//! The commands' answers as text.

use std::collections::BTreeMap;

use holdfast_files::table;
use holdfast_wire::json::items;
use jiff::Timestamp;
use serde_json::Value;

use super::contents::Entry;
use super::finding::{Finding, Grade};
use super::status::{Certificate, Heartbeat, Status};
use crate::cache::Health;
use crate::pool::PeerStatus;
use crate::site_api::Unwell;
use crate::uplink::Uplink;

pub(super) fn status(status: &Status, peers: &[PeerStatus], now: Timestamp) -> String {
    let uplink = match (&status.server, &status.uplink_problem) {
        (Some(server), problem) => match (&status.relayed_by, problem) {
            (Some(peer), Some(problem)) => {
                format!("up through {peer}, to {server}; its own link is down ({problem})")
            }
            _ if status.relaying_for.is_empty() => format!("up, to {server}"),
            _ => format!(
                "up, to {server}; relays for {}",
                status.relaying_for.join(", ")
            ),
        },
        (None, problem) => {
            let since = (status.uplink_since)
                .map(|since| format!(", since {since:.0}, {} ago", span(since, now)));
            let problem = problem.as_deref().unwrap_or_default();
            format!("down ({problem}){}", since.unwrap_or_default())
        }
    };
    let kubelet = match status.kubelet {
        Heartbeat::Silent => "silent",
        Heartbeat::Pending | Heartbeat::Stored => "renews its lease",
        Heartbeat::NotStored => "alive, but its renewals do not reach the cloud",
    };
    let pool = match (&status.pool.name, &status.pool.leader) {
        (None, _) => "none".into(),
        (Some(name), None) => format!("{name}, no leader"),
        (Some(name), Some(leader)) => format!("{name}, led by {leader}"),
    };
    let gates = status.gates.iter().map(|gate| match gate.open {
        true => format!("{} open", gate.condition),
        false => format!("{} closed ({})", gate.condition, gate.message),
    });
    let certificates = status.certificates();
    let certificates = certificates.map(|(name, it)| format!("{name} {}", expiry(it, now)));
    let summary = [
        ("Node", format!("{}, hub {}", status.node, status.version)),
        ("Uplink", uplink),
        ("Changes", changes(status, now)),
        ("Kubelet", kubelet.into()),
        ("Pool", pool),
        ("Cache", cache(status, now)),
        ("Gates", joined(gates, "none")),
        ("Addresses", addresses(&status.addresses)),
        ("Certificates", Vec::from_iter(certificates).join("; ")),
    ];
    let mut text = table(summary.map(|(name, value)| [name.to_owned(), value]));
    if !peers.is_empty() {
        let header = ["MEMBER", "ROLE", "UPLINK", "KUBELET", "DELEGATE"].map(String::from);
        let rows = peers.iter().map(|peer| member(status, peer));
        text = text + "\n" + &table([header].into_iter().chain(rows));
    }
    let overrides: Vec<_> = items(&status.routing["overrides"]).map(endpoint).collect();
    if !overrides.is_empty() {
        let header = ["SERVICE", "ENDPOINT", "NODE", "SHOWN AS", "CAUSE"].map(String::from);
        text = text + "\n" + &table([header].into_iter().chain(overrides));
    }
    text
}

/// Empty if there is nothing to say.
pub(super) fn unwell(unwell: &Unwell) -> String {
    let mut text = String::new();
    if !unwell.pods.is_empty() {
        let header = ["UNWELL POD", "NODE", "READY", "STATUS", "RESTARTS"].map(String::from);
        let rows = (unwell.pods.iter().cloned()).map(|pod| {
            let name = format!("{}/{}", pod.namespace, pod.name);
            [name, pod.node, pod.ready, pod.status, pod.restarts]
        });
        text = text + "\n" + &table([header].into_iter().chain(rows));
    }
    if !unwell.gaps.is_empty() {
        text = text + "\n" + &table(unwell.gaps.iter().map(|gap| [format!("Note: {gap}")]));
    }
    text
}

fn changes(status: &Status, now: Timestamp) -> String {
    let Some(outage) = status.outage else {
        return "not deferred".into();
    };
    if !outage.defers_changes {
        return "not deferred, at an operator's wish, for the rest of this outage".into();
    }
    let (waited, settle) = (span(outage.since, now), outage.settle_seconds);
    let wait = format!("deferred for {waited}, until the uplink has held for {settle}s");
    match outage.flickers {
        0 => wait,
        count => format!("{wait}; flickers: {count}; `holdfast-hub apply-changes` ends the wait"),
    }
}

fn endpoint(change: &Value) -> [String; 5] {
    let text = |key| change[key].as_str().unwrap_or("-").to_owned();
    let readiness = if change["ready"] == true {
        "ready"
    } else {
        "not ready"
    };
    let shown = match change["movedTo"].as_str() {
        Some(address) => format!("{readiness} at {address}"),
        None if change["added"] == true => "added".to_owned(),
        None => readiness.to_owned(),
    };
    [
        text("service"),
        text("address"),
        text("node"),
        shown,
        text("cause"),
    ]
}

fn member(status: &Status, peer: &PeerStatus) -> [String; 5] {
    let leads = status.pool.leader.as_ref() == Some(&peer.name);
    let uplink = match peer.uplink {
        Some(Uplink::Up) => "up",
        Some(Uplink::Down) => "down",
        None => "no answer",
    };
    let kubelet = match peer.kubelet_alive {
        Some(true) => "alive",
        _ if status.pool.dead.contains(&peer.name) => "dead",
        Some(false) => "silent",
        None => "unknown",
    };
    [
        peer.name.clone(),
        if leads { "leader" } else { "member" }.into(),
        uplink.into(),
        kubelet.into(),
        joined(peer.delegates.iter().cloned(), "-"),
    ]
}

fn cache(status: &Status, now: Timestamp) -> String {
    let cache = &status.cache;
    let health = match &cache.health {
        Health::Loading => return "loading".into(),
        Health::Healthy => "healthy".into(),
        Health::Degraded(cause) => format!("degraded ({cause})"),
    };
    let size = format!(
        "{} objects in {} KiB",
        cache.objects,
        cache.bytes.div_ceil(1024)
    );
    let age = (cache.confirmed).map(|then| format!("last confirmed {} ago", span(then, now)));
    let queue = (cache.queued_events > 0).then(|| format!("{} events queued", cache.queued_events));
    joined([health, size].into_iter().chain(age).chain(queue), "")
}

fn addresses(addresses: &Value) -> String {
    if let Some(problem) = addresses["problem"].as_str() {
        return format!("NONE FOR NEW PODS: {problem}");
    }
    let Some(state) = addresses["state"]
        .as_str()
        .filter(|state| *state != "unmanaged")
    else {
        return "not managed by Holdfast".into();
    };
    let families = [("ipv4", "IPv4"), ("ipv6", "IPv6")].into_iter();
    let counts = families
        .filter(|(key, _)| addresses[key].is_object())
        .map(|(key, name)| {
            let counts = ["used", "warm", "cooling", "requested"]
                .map(|what| format!("{} {what}", addresses[key][what]));
            format!("; {name} {}", counts.join(", "))
        });
    state.to_owned() + &counts.collect::<String>()
}

fn expiry(certificate: Option<&Certificate>, now: Timestamp) -> String {
    match certificate.map(|certificate| certificate.expires) {
        None => "not issued".into(),
        Some(end) if end < now => format!("EXPIRED {} ago", span(end, now)),
        Some(end) => format!("expires in {}", span(now, end)),
    }
}

pub(super) fn findings(findings: &[Finding]) -> String {
    let rows = findings.iter().map(|finding| {
        let grade = match finding.grade {
            Grade::Ok => "ok",
            Grade::Warning => "warning",
            Grade::Missing => "MISSING",
        };
        [
            grade.to_owned(),
            finding.check.clone(),
            finding.detail.clone(),
        ]
    });
    let verdict = match findings.iter().map(|finding| finding.grade).max() {
        Some(Grade::Missing) => "No: mend what is missing.",
        Some(Grade::Warning) => "Yes, unless a warning applies.",
        _ => "Yes.",
    };
    format!(
        "{}\nWill this node survive a reboot without the cloud? {verdict}",
        table(rows)
    )
}

pub(super) fn views(entries: &[Entry], now: Timestamp) -> String {
    let header = [
        "RESOURCE",
        "NAMESPACE",
        "READER",
        "OBJECTS",
        "CONFIRMED",
        "SELECTOR",
    ];
    let or_dash = |text: &String| {
        if text.is_empty() {
            "-".into()
        } else {
            text.clone()
        }
    };
    let mut rows: Vec<_> = (entries.iter())
        .map(|entry| {
            [
                entry.resource.clone(),
                or_dash(&entry.namespace),
                entry.reader.clone(),
                entry.objects.len().to_string(),
                format!("{} ago", span(entry.confirmed, now)),
                or_dash(&entry.selector),
            ]
        })
        .collect();
    rows.sort();
    table([header.map(String::from)].into_iter().chain(rows))
}

pub(super) fn objects(entries: &[Entry], now: Timestamp) -> String {
    let mut confirmed = BTreeMap::new();
    for entry in entries {
        for name in &entry.objects {
            let latest = confirmed.entry(name.clone()).or_insert(entry.confirmed);
            *latest = entry.confirmed.max(*latest);
        }
    }
    let rows =
        (confirmed.into_iter()).map(|(name, then)| [name, format!("{} ago", span(then, now))]);
    table(
        [["NAME", "CONFIRMED"].map(String::from)]
            .into_iter()
            .chain(rows),
    )
}

/// In its largest unit. A clock that has gone back makes it nothing.
pub(super) fn span(from: Timestamp, to: Timestamp) -> String {
    holdfast_proto::duration::brief(to.duration_since(from))
}

fn joined(parts: impl Iterator<Item = String>, otherwise: &str) -> String {
    let text = parts.collect::<Vec<_>>().join(", ");
    if text.is_empty() {
        otherwise.into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cells_line_up_and_stay_text() {
        let rows = [["a\x1b[2J", "b\nc"], ["é", "d"]].map(|row| row.map(String::from));
        assert_eq!(table(rows), "a\u{fffd}[2J  b\u{fffd}c\né      d\n");
    }

    #[test]
    fn addresses_are_counted_by_family() {
        let ipv4 = json!({"used": 3, "warm": 2, "cooling": 1, "requested": 5});
        assert_eq!(
            addresses(&json!({"state": "ready", "ipv4": ipv4, "ipv6": null})),
            "ready; IPv4 3 used, 2 warm, 1 cooling, 5 requested"
        );
    }
}
