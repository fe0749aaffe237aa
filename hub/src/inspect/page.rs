//! The site at a glance, for a person who does not know Kubernetes.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::render::span;
use super::status::{Heartbeat, Status};
use crate::pool::PeerStatus;
use crate::site_api::Unwell;
use crate::uplink::Uplink;

const REFRESH_SECONDS: u32 = 10;

pub(crate) fn page(
    status: &Status,
    peers: &[PeerStatus],
    unwell: &Unwell,
    now: Timestamp,
) -> String {
    let site = status.pool.name.as_ref().unwrap_or(&status.node);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(REFRESH_SECONDS);
                title { (site) " · Holdfast" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (site) }
                p { "As " (status.node) " sees it at " (clock(now)) "." }
                section #link { (link(status, now)) }
                section #nodes { (nodes(status, peers)) }
                section #pods { (pods(unwell)) }
            }
        }
    };
    page.into_string()
}

fn link(status: &Status, now: Timestamp) -> Markup {
    let Some(problem) = &status.uplink_problem else {
        return html! { h2.good { "The link to the cloud is up" } };
    };
    // An outage outlasts a reboot and a flicker.
    let since = (status.outage.map(|it| it.since)).or(status.uplink_since);
    html! {
        h2.bad { "The link to the cloud is down" }
        @if let Some(since) = since { p { "Since " (clock(since)) ", " (span(since, now)) " ago." } }
        p { "Why: " (problem) }
        p { "The site goes on running what it has." }
    }
}

fn nodes(status: &Status, peers: &[PeerStatus]) -> Markup {
    let alone = [PeerStatus {
        name: status.node.clone(),
        uplink: Some(status.uplink),
        kubelet_alive: Some(status.kubelet != Heartbeat::Silent),
        delegates: Vec::new(),
    }];
    let nodes = if peers.is_empty() { &alone } else { peers };
    let alive = nodes
        .iter()
        .filter(|it| it.kubelet_alive == Some(true))
        .count();
    let state = |node: &PeerStatus| match node.kubelet_alive {
        Some(true) => ("good", "Alive"),
        Some(false) => ("bad", "On, but its kubelet has stopped"),
        None if status.pool.dead.contains(&node.name) => {
            ("bad", "Dead: check its power and its network cable")
        }
        None => ("unsure", "No answer: check its power and its network cable"),
    };
    html! {
        h2.(if alive == nodes.len() { "good" } else { "bad" }) { "Nodes alive: " (alive) " of " (nodes.len()) }
        table {
            tr { th { "Node" } th { "State" } th { "Its link" } }
            @for node in nodes {
                @let (class, words) = state(node);
                tr {
                    td { (node.name) }
                    td.(class) { (words) }
                    td { @match node.uplink { Some(Uplink::Up) => "up", Some(Uplink::Down) => "down", None => "unknown" } }
                }
            }
        }
    }
}

fn pods(unwell: &Unwell) -> Markup {
    html! {
        @if !unwell.pods.is_empty() {
            h2.bad { "Pods unwell: " (unwell.pods.len()) }
            table {
                tr { th { "Pod" } th { "Node" } th { "Trouble" } th { "Restarts" } }
                @for pod in &unwell.pods {
                    tr {
                        td { (pod.namespace) "/" (pod.name) }
                        td { (pod.node) }
                        td { (trouble(&pod.status)) " (" (pod.status) ")" }
                        td { (pod.restarts) }
                    }
                }
            }
        } @else if unwell.gaps.is_empty() {
            h2.good { "All pods are well" }
        } @else {
            h2.unsure { "Not all pods can be seen" }
        }
        @for gap in &unwell.gaps { p.unsure { "Note: " (gap) "." } }
    }
}

fn trouble(status: &str) -> &'static str {
    match status.trim_start_matches("Init:") {
        "CrashLoopBackOff" => "It keeps crashing",
        "Error" | "Completed" | "Failed" => "It has stopped",
        "OOMKilled" => "It ran out of memory",
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" => "Its image is not on the node",
        "Running" => "It runs, but is not ready",
        "Terminating" => "It is being removed",
        "Unknown" => "No word from its node",
        _ => "It has not started",
    }
}

fn clock(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_peer_says_stays_text() {
        let gaps = vec!["<script>alert(1)</script>".to_owned()];
        let html = pods(&Unwell {
            pods: Vec::new(),
            gaps,
        })
        .into_string();
        assert!(
            html.contains("&lt;script&gt;") && !html.contains("<script"),
            "{html}"
        );
    }
}
