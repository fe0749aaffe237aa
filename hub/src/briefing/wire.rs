//! Briefings in the form that gRPC has for them.

use std::sync::Arc;

use holdfast_core::routing::{MAX_PODS, Port, Register, Resident};
use holdfast_proto::evictions::EvictionNotice;
use holdfast_proto::peer;
use k8s_openapi::ByteString;

/// Holds the largest notice, and the most pods with 1.5 kB of labels each.
pub(super) const MAX_BYTES: usize = 1 << 20;

pub(super) fn register_to_wire(register: &Register) -> peer::Register {
    let port = |port: Port| peer::NamedPort {
        name: port.name,
        protocol: port.protocol,
        number: port.number.into(),
    };
    let resident = |pod: Resident| peer::Resident {
        uid: pod.uid,
        namespace: pod.namespace,
        name: pod.name,
        labels: pod.labels.into_iter().collect(),
        ports: pod.ports.into_iter().map(port).collect(),
        hostname: pod.hostname,
        subdomain: pod.subdomain,
        terminating: pod.terminating,
        ready: pod.ready,
        addresses: pod.addresses.iter().map(ToString::to_string).collect(),
    };
    let residents = register.residents.iter().map(|pod| Resident::clone(pod));
    peer::Register {
        version: register.version,
        residents: residents.map(resident).collect(),
    }
}

/// `None` if it is too long, or has a port or an address that is none.
pub(super) fn register_from_wire(register: peer::Register) -> Option<Register> {
    let port = |port: peer::NamedPort| {
        Some(Port {
            name: port.name,
            protocol: port.protocol,
            number: port.number.try_into().ok()?,
        })
    };
    let resident = |pod: peer::Resident| {
        Some(Arc::new(Resident {
            uid: pod.uid,
            namespace: pod.namespace,
            name: pod.name,
            labels: pod.labels.into_iter().collect(),
            ports: pod.ports.into_iter().map(port).collect::<Option<_>>()?,
            hostname: pod.hostname,
            subdomain: pod.subdomain,
            terminating: pod.terminating,
            ready: pod.ready,
            addresses: (pod.addresses.iter().map(|it| it.parse().ok())).collect::<Option<_>>()?,
        }))
    };
    let residents = Some(register.residents).filter(|all| all.len() <= MAX_PODS)?;
    Some(Register {
        version: register.version,
        residents: residents.into_iter().map(resident).collect::<Option<_>>()?,
    })
}

pub(super) fn notice_to_wire(notice: EvictionNotice) -> peer::EvictionNotice {
    peer::EvictionNotice {
        statement: notice.statement,
        signature: notice.signature.0,
        certificate: notice.certificate,
    }
}

pub(super) fn notice_from_wire(notice: peer::EvictionNotice) -> EvictionNotice {
    EvictionNotice {
        statement: notice.statement,
        signature: ByteString(notice.signature),
        certificate: notice.certificate,
    }
}
