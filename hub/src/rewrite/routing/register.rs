//! The node's own pods, read from the kubelet's view of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_core::pool::NodeName;
use holdfast_core::routing::{MAX_PODS, Port, Register, Resident};
use holdfast_wire::Version;
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::object::{Object, TypeMeta};
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;

use crate::cache::Views;

#[derive(Default)]
pub(super) struct OwnPods {
    stamp: u64,
    /// `None` for a pod that has finished.
    read: BTreeMap<String, (Version, Option<Arc<Resident>>)>,
    pub(super) register: Option<Arc<Register>>,
}

impl OwnPods {
    /// Says whether the register has changed. Its version moves only with its content.
    pub(super) fn refresh(&mut self, views: &Views, node: &NodeName) -> bool {
        let stamp = views.census_stamp("v1", "pods");
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        let Some(next) = self.read(views, node) else {
            return false;
        };
        let is_new = (self.register.as_ref()).is_none_or(|old| old.residents != next.residents);
        if is_new {
            self.register = Some(Arc::new(next));
        }
        is_new
    }

    /// `None` unless every pod can be listed, since one that is left out counts as gone.
    fn read(&mut self, views: &Views, node: &NodeName) -> Option<Register> {
        let listing = views.pods_on(node.as_str())?;
        let (encoding, mut before) = (
            listing.representation.encoding,
            std::mem::take(&mut self.read),
        );
        for (key, stored) in listing.members() {
            let resident = match before.remove(key).filter(|it| it.0 == stored.version()) {
                Some((_, resident)) => resident,
                None if !listing.selects(stored)? => None,
                None => resident(parse(Object {
                    encoding,
                    bytes: &stored.open()?,
                })?)
                .map(Arc::new),
            };
            self.read.insert(key.clone(), (stored.version(), resident));
        }
        let residents = Vec::from_iter(self.read.values().filter_map(|it| it.1.clone()));
        let version = listing.version;
        (residents.len() <= MAX_PODS).then_some(Register { version, residents })
    }
}

/// A built-in object, from either encoding.
pub(super) fn parse<T: k8s_openapi::Resource + DeserializeOwned>(object: Object<'_>) -> Option<T> {
    let json = convert(&type_of::<T>(), object, Encoding::Json).ok()?;
    serde_json::from_slice(&json.bytes).ok()
}

pub(super) fn type_of<T: k8s_openapi::Resource>() -> TypeMeta {
    TypeMeta {
        kind: T::KIND.into(),
        api_version: T::API_VERSION.into(),
    }
}

fn resident(pod: Pod) -> Option<Resident> {
    let (metadata, spec, status) = (pod.metadata, pod.spec?, pod.status.unwrap_or_default());
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let sidecars = (spec.init_containers.into_iter().flatten())
        .filter(|container| container.restart_policy.as_deref() == Some("Always"));
    let ports = spec
        .containers
        .into_iter()
        .chain(sidecars)
        .flat_map(|it| it.ports)
        .flatten();
    let ports = ports.filter_map(|port| {
        Some(Port {
            name: port.name?,
            protocol: port.protocol?,
            number: port.container_port.try_into().ok()?,
        })
    });
    let mut conditions = status.conditions.iter().flatten();
    let addresses = status.pod_ips.iter().flatten();
    Some(Resident {
        uid: metadata.uid?,
        namespace: metadata.namespace?,
        name: metadata.name?,
        labels: metadata.labels.unwrap_or_default(),
        ports: ports.collect(),
        hostname: spec.hostname.unwrap_or_default(),
        subdomain: spec.subdomain.unwrap_or_default(),
        terminating: metadata.deletion_timestamp.is_some(),
        ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
        addresses: addresses.filter_map(|it| it.ip.parse().ok()).collect(),
    })
}
