//! The pool's messages in the forms that gRPC and the API server have for them.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::hearing::Hearing;
use holdfast_core::pool::{
    Abstention, Answer, Call, Group, Member, NodeName, Proof, RaftMessage, Refusal, Roster,
    RosterError, Testimony,
};
use holdfast_core::routing::{Bulletin, Edition, PodReport, PodStatus};
use holdfast_proto::names::{ALIVE_PEERS, CALLS_SOME, HEARS, NO_WITNESS};
use holdfast_proto::node_pool::NodePool;
use holdfast_proto::peer;
use kube::ResourceExt;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::heartbeat;

/// Holds the largest roster, with the longest names.
pub const MAX_MESSAGE_BYTES: usize = 512 * 1024;
/// On a refusal: the refusing hub's kubelet is alive.
const KUBELET_ALIVE: &str = "holdfast-kubelet-alive";

pub fn raft_to_wire(message: RaftMessage) -> peer::RaftMessage {
    let Group { epoch, round } = message.group;
    peer::RaftMessage {
        group: Some(peer::Group { epoch, round }),
        payload: message.payload,
    }
}

pub fn raft_from_wire(message: peer::RaftMessage) -> RaftMessage {
    let peer::Group { epoch, round } = message.group.unwrap_or_default();
    RaftMessage {
        group: Group { epoch, round },
        payload: message.payload,
    }
}

pub fn call_to_wire(call: Call) -> peer::Call {
    let member = |member: &Member| peer::Member {
        name: member.name.to_string(),
        addresses: texts(&member.addresses),
        voter: member.voter,
    };
    peer::Call {
        nonce: call.nonce,
        assurance: call.assured_except.map(|except| peer::Assurance {
            except: texts(&except),
        }),
        roster: call.roster.map(|roster| peer::Roster {
            pool: roster.pool().to_owned(),
            epoch: roster.epoch(),
            members: roster.members().iter().map(member).collect(),
        }),
        renewed_serial: call.renewed_serial,
    }
}

pub fn call_from_wire(call: peer::Call) -> Result<Call, RosterError> {
    let roster = call.roster.map(|roster| {
        let members = roster
            .members
            .iter()
            .map(|m| member(&m.name, &m.addresses, m.voter));
        Roster::new(roster.pool, roster.epoch, members.collect()).map(Arc::new)
    });
    let names = |assurance: peer::Assurance| {
        assurance
            .except
            .iter()
            .map(|name| NodeName::from(name.as_str()))
            .collect()
    };
    Ok(Call {
        nonce: call.nonce,
        assured_except: call.assurance.map(names),
        roster: roster.transpose()?,
        renewed_serial: call.renewed_serial,
    })
}

pub fn answer_to_wire(answer: Answer) -> peer::Answer {
    let millis = |span: Duration| span.as_millis().try_into().unwrap_or(u64::MAX);
    peer::Answer {
        nonce: answer.nonce,
        can_delegate: answer.can_delegate,
        epoch: answer.epoch,
        starting: answer.starting,
        proof: answer.proof.map(|proof| peer::Proof {
            serial: proof.serial,
            age_ms: millis(proof.age),
            interval_ms: millis(proof.interval),
            wants_delegate: proof.wants_delegate,
            wall_clock_micros: proof.wall_clock_micros,
        }),
    }
}

pub fn answer_from_wire(answer: peer::Answer) -> Answer {
    Answer {
        nonce: answer.nonce,
        can_delegate: answer.can_delegate,
        epoch: answer.epoch,
        starting: answer.starting,
        proof: answer.proof.map(|proof| Proof {
            serial: proof.serial,
            age: Duration::from_millis(proof.age_ms),
            interval: Duration::from_millis(proof.interval_ms),
            wants_delegate: proof.wants_delegate,
            wall_clock_micros: proof.wall_clock_micros,
        }),
    }
}

pub fn bulletin_to_wire(bulletin: Bulletin) -> peer::Bulletin {
    let edition = |Edition { run, serial }| Some(peer::Edition { run, serial });
    let report = |pod: &PodReport| peer::PodReport {
        uid: pod.uid.clone(),
        ready: pod.status.ready,
        addresses: texts(pod.status.addresses.as_deref().unwrap_or_default()),
        stored: pod.stored,
    };
    peer::Bulletin {
        edition: edition(bulletin.edition),
        reports: bulletin.pods.map(|pods| peer::PodReports {
            pods: pods.iter().map(report).collect(),
        }),
        held: edition(bulletin.held),
    }
}

pub fn bulletin_from_wire(bulletin: peer::Bulletin) -> Bulletin {
    let edition = |edition: Option<peer::Edition>| {
        let peer::Edition { run, serial } = edition.unwrap_or_default();
        Edition { run, serial }
    };
    let report = |pod: peer::PodReport| PodReport {
        status: PodStatus {
            ready: pod.ready,
            addresses: Some(ip_addresses(&pod.addresses)).filter(|all| !all.is_empty()),
        },
        uid: pod.uid,
        stored: pod.stored,
    };
    Bulletin {
        edition: edition(bulletin.edition),
        pods: bulletin
            .reports
            .map(|reports| reports.pods.into_iter().map(report).collect()),
        held: edition(bulletin.held),
    }
}

pub fn refusal_to_wire(refusal: Refusal) -> Status {
    let mut status = Status::permission_denied("not a member of this hub's pool");
    if refusal.kubelet_alive {
        status
            .metadata_mut()
            .insert(KUBELET_ALIVE, MetadataValue::from_static("true"));
    }
    status
}

pub fn refusal_from_wire(status: &Status) -> Option<Refusal> {
    let kubelet_alive = status.metadata().contains_key(KUBELET_ALIVE);
    (status.code() == Code::PermissionDenied).then_some(Refusal { kubelet_alive })
}

/// The roster in a pool's status; `None` until the controller has written one.
pub fn published_roster(pool: &NodePool) -> Option<Roster> {
    let status = pool
        .status
        .as_ref()
        .filter(|status| !status.nodes.is_empty())?;
    let members = status
        .nodes
        .iter()
        .map(|m| member(&m.name, &m.addresses, m.voter));
    Roster::new(
        pool.name_any(),
        status.epoch.unsigned_abs(),
        members.collect(),
    )
    .inspect_err(
        |error| tracing::error!(pool = pool.name_any(), %error, "cannot use the NodePool's status"),
    )
    .ok()
}

/// A testimony as annotations for the kubelet's lease.
pub fn annotations(testimony: &Testimony, hearing: &Hearing) -> heartbeat::Testimony {
    let abstention = testimony.abstention.map(|abstention| match abstention {
        Abstention::NoIdentity => (NO_WITNESS, "the hub has no valid certificate".to_owned()),
        Abstention::CatchingUp => (NO_WITNESS, heartbeat::CATCHING_UP.to_owned()),
        Abstention::NoRoster => (
            NO_WITNESS,
            "the hub has not read its pool's members".to_owned(),
        ),
    });
    let alive =
        (!testimony.alive.is_empty()).then(|| (ALIVE_PEERS, texts(&testimony.alive).join(",")));
    // A controller of 0.1.0 would take the renewal for evidence against every peer.
    let partial = hearing
        .is_partial()
        .then(|| (NO_WITNESS, CALLS_SOME.to_owned()));
    let hears = (HEARS, hearing.to_string());
    (abstention
        .or(partial)
        .into_iter()
        .chain(alive)
        .chain([hears]))
    .collect()
}

fn member(name: &str, addresses: &[String], voter: bool) -> Member {
    Member {
        name: name.into(),
        addresses: ip_addresses(addresses),
        voter,
    }
}

/// An address that does not parse is of no use, and there may be others.
fn ip_addresses(texts: &[String]) -> Vec<std::net::IpAddr> {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

pub fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_crosses_the_wire() {
        let members = vec![
            member("a", &["10.0.0.1".into(), "fd00::1".into()], true),
            member("b", &[], false),
        ];
        let call = Call {
            nonce: 1,
            assured_except: Some(vec!["b".into()]),
            roster: Some(Arc::new(Roster::new("site".into(), 2, members).unwrap())),
            renewed_serial: 3,
        };
        assert_eq!(call_from_wire(call_to_wire(call.clone())).unwrap(), call);
        let proof = Proof {
            serial: 4,
            age: Duration::from_millis(5),
            interval: Duration::from_millis(6),
            wants_delegate: true,
            wall_clock_micros: 7,
        };
        let answer = Answer {
            nonce: 8,
            can_delegate: true,
            epoch: 9,
            proof: Some(proof),
            starting: true,
        };
        assert_eq!(answer_from_wire(answer_to_wire(answer)), answer);
        for kubelet_alive in [false, true] {
            let refusal = Refusal { kubelet_alive };
            assert_eq!(refusal_from_wire(&refusal_to_wire(refusal)), Some(refusal));
        }
        assert_eq!(refusal_from_wire(&Status::unavailable("")), None);
    }
}
