//! Turns a history into a lane for each node: what each of its tracks showed, and from when.

use std::collections::BTreeMap;

use holdfast_proto::names::{
    CLOUD_DELEGATE, REASON_HEARTBEAT_DELEGATED, REASON_NODE_AUTONOMY, REASON_NODE_LOST,
    REASON_POOL_DISCONNECTED,
};

use crate::drill::file::Agent;
use crate::drill::history::{Call, Entry, Event, replay};
use crate::drill::world::{Host, World};

pub(super) const TRACKS: [&str; 6] = [
    "uplink",
    "leader",
    "lease by",
    "verdict",
    "pods",
    "endpoints",
];
pub(super) const LEASE_TRACK: usize = 2;

/// How a state is coloured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shade {
    Well,
    Fault,
    Held,
    Gone,
    Leads,
    Blank,
}

/// A state, which lasts until the next one.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stretch {
    pub from: f64,
    pub shade: Shade,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Lane {
    pub pool: Option<String>,
    pub tracks: [Vec<Stretch>; TRACKS.len()],
    /// When its lease was renewed.
    pub renewals: Vec<f64>,
}

pub(super) struct Lanes {
    /// When the steps began, in seconds since the drill did.
    pub start: f64,
    /// With `edge-2` before `edge-10`.
    pub nodes: Vec<(String, Lane)>,
    /// What the callers of Services saw.
    pub calls: BTreeMap<Call, Vec<Stretch>>,
}

type State = (Shade, String);

impl Lanes {
    /// `None` if the drill never reached its steps.
    pub fn of(history: &[Entry], end: f64, lease_duration: f64) -> Option<Self> {
        let mut start = None;
        let mut lanes = BTreeMap::<String, Lane>::new();
        let mut calls = BTreeMap::<Call, Vec<Stretch>>::new();
        replay(history, |entry, before, world| {
            let from = entry.at.as_secs_f64();
            start.get_or_insert(from);
            for (node, host) in &world.hosts {
                let lane = lanes.entry(node.clone()).or_default();
                lane.pool.clone_from(&host.pool);
                lane.note(node, entry, before);
            }
            for (node, lane) in &mut lanes {
                let states = Lane::states(node, world);
                for (track, state) in lane.tracks.iter_mut().zip(states) {
                    extend(track, from, state);
                }
            }
            for (call, answered) in &world.answers {
                let state = match answered {
                    true => (Shade::Well, "answers".to_owned()),
                    false => (Shade::Gone, "no answer".to_owned()),
                };
                extend(calls.entry(call.clone()).or_default(), from, state);
            }
        });
        let start = start?;
        for lane in lanes.values_mut() {
            lane.show_lapses(end, lease_duration);
        }
        let mut nodes: Vec<_> = lanes.into_iter().collect();
        nodes.sort_by_key(|(node, _)| node.len());
        Some(Self {
            start,
            nodes,
            calls,
        })
    }
}

fn extend(track: &mut Vec<Stretch>, from: f64, (shade, text): State) {
    if (track.last()).is_none_or(|last| (last.shade, &last.text) != (shade, &text)) {
        track.push(Stretch { from, shade, text });
    }
}

impl Lane {
    fn note(&mut self, node: &String, entry: &Entry, before: &World) {
        match &entry.event {
            Event::Lease(name, Some(lease))
                if name == node
                    && before
                        .leases
                        .get(node)
                        .is_none_or(|was| was.renewed != lease.renewed) =>
            {
                self.renewals.push(entry.at.as_secs_f64());
            }
            _ => {}
        }
    }

    /// A lease goes on naming its last writer. Once it has run out, that is nobody.
    fn show_lapses(&mut self, end: f64, lease_duration: f64) {
        let track = &mut self.tracks[LEASE_TRACK];
        let first = track.first().map(|stretch| stretch.from);
        let times: Vec<f64> = first
            .into_iter()
            .chain(self.renewals.iter().copied())
            .chain([end])
            .collect();
        for (&renewed, &next) in times.iter().zip(times.iter().skip(1)) {
            let from = renewed + lease_duration;
            let at = track.partition_point(|stretch| stretch.from <= from);
            let Some(last) = track[..at]
                .last()
                .filter(|last| from < next && last.shade != Shade::Blank)
            else {
                continue;
            };
            let resumes = next < end && track.get(at).is_none_or(|later| later.from > next);
            let resumed = resumes.then(|| Stretch {
                from: next,
                ..last.clone()
            });
            let lapse = Stretch {
                from,
                shade: Shade::Blank,
                text: "nobody".to_owned(),
            };
            track.splice(at..at, [lapse].into_iter().chain(resumed));
        }
    }

    fn states(node: &str, world: &World) -> [State; TRACKS.len()] {
        let Some(host) = world.hosts.get(node) else {
            return TRACKS.map(|_| (Shade::Blank, "removed".to_owned()));
        };
        let leader = match world.leads(node) {
            true => (Shade::Leads, "leads".to_owned()),
            false => (Shade::Blank, String::new()),
        };
        let endpoints = match world.endpoints_on(node).len() {
            0 => (Shade::Gone, "none".to_owned()),
            count => (Shade::Well, format!("{count} serving")),
        };
        [
            uplink(host),
            leader,
            lease(node, world),
            verdict(node, world),
            pods(node, world),
            endpoints,
        ]
    }
}

/// With the other faults of the host, since each keeps something from passing.
fn uplink(host: &Host) -> State {
    if host.off {
        return (Shade::Fault, "powered off".to_owned());
    }
    let faults = [
        (host.cut, "cut"),
        (host.link.slow && !host.cut, "slow"),
        (
            host.link.drops_large_packets && !host.cut,
            "small packets only",
        ),
        (host.link.answers_errors && !host.cut, "answers errors"),
        (host.split, "LAN split"),
        (!host.runs(Agent::Hub), "hub stopped"),
        (!host.runs(Agent::Kubelet), "kubelet stopped"),
    ];
    let faults: Vec<_> = faults
        .into_iter()
        .filter_map(|(is, name)| is.then_some(name))
        .collect();
    match faults.is_empty() {
        true => (Shade::Well, "up".to_owned()),
        false => (Shade::Fault, faults.join(", ")),
    }
}

fn lease(node: &str, world: &World) -> State {
    match world
        .leases
        .get(node)
        .map(|lease| lease.delegate.as_deref())
    {
        None => (Shade::Blank, String::new()),
        Some(None) => (Shade::Well, "itself".to_owned()),
        Some(Some(CLOUD_DELEGATE)) => (Shade::Held, "controller".to_owned()),
        Some(Some(peer)) => (Shade::Held, peer.to_owned()),
    }
}

fn verdict(node: &str, world: &World) -> State {
    let Some(state) = world.nodes.get(node) else {
        return (Shade::Blank, String::new());
    };
    let (shade, text) = match state.reason.as_str() {
        _ if state.ready => (Shade::Well, "Ready"),
        REASON_HEARTBEAT_DELEGATED => (Shade::Held, "held: delegated"),
        REASON_POOL_DISCONNECTED => (Shade::Held, "held: pool silent"),
        REASON_NODE_AUTONOMY => (Shade::Held, "held: autonomy"),
        REASON_NODE_LOST => (Shade::Gone, "lost"),
        other => return (Shade::Gone, format!("NotReady: {other}")),
    };
    (shade, text.to_owned())
}

fn pods(node: &str, world: &World) -> State {
    let all = world.pods_on(node).count();
    let ready = world.pods_on(node).filter(|(_, pod)| pod.ready).count();
    match (ready, all) {
        (_, 0) => (Shade::Gone, "none".to_owned()),
        (0, _) => (Shade::Gone, format!("{all} unready")),
        _ if ready == all => (Shade::Well, format!("{all} ready")),
        _ => (Shade::Well, format!("{ready} of {all} ready")),
    }
}
