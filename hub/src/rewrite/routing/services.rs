//! The Services, read from the views of the node's own clients. A watch of the hub's own would
//! cost the uplink as much again.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::routing::{Residents, Selection, ServicePort, ServiceRules, TargetPort};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use k8s_openapi::api::core::v1::{self as core, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{register, slice};
use crate::cache::{Stored, Views};
use crate::pod_reports::Registers;

/// Reading this many Services takes about a millisecond.
const BETWEEN_YIELDS: usize = 50;

#[derive(Default)]
pub(super) struct Services {
    stamp: u64,
    known: BTreeMap<String, Known>,
}

struct Known {
    encoding: Encoding,
    stored: Stored,
    rules: ServiceRules,
    /// Read when it is first needed, which is only in an outage.
    selection: Option<Box<Selection>>,
}

impl Services {
    /// Reads those that have changed, and says whether any may have.
    pub(super) fn refresh(&mut self, views: &Views) -> bool {
        let stamp = views.census_stamp("v1", "services");
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        let (census, mut before) = (
            views.census("v1", "services"),
            std::mem::take(&mut self.known),
        );
        let read = census.into_iter().filter_map(|(key, (encoding, stored))| {
            let known = match before.remove(&key) {
                Some(known) if known.stored.version() == stored.version() => known,
                _ => Known {
                    rules: slice::service_rules(Object {
                        encoding,
                        bytes: &stored.open()?,
                    })?,
                    selection: None,
                    encoding,
                    stored,
                },
            };
            Some((key, known))
        });
        self.known = read.collect();
        true
    }

    /// The rules of those that ask for something.
    pub(super) fn asking(&self) -> BTreeMap<String, ServiceRules> {
        let rules = self.known.iter().map(|(key, known)| (key, known.rules));
        let asking = rules.filter(|(_, rules)| *rules != ServiceRules::default());
        asking.map(|(key, rules)| (key.clone(), rules)).collect()
    }

    pub(super) async fn select(&mut self, registers: Registers) -> Residents {
        let pods = registers.values().flat_map(|register| &register.residents);
        let namespaces = BTreeSet::from_iter(pods.map(|pod| pod.namespace.clone()));
        let unread = Vec::from_iter(self.known.iter_mut().filter(|(key, known)| {
            let namespace = key.split_once('/').unwrap_or_default().0;
            known.selection.is_none() && namespaces.contains(namespace)
        }));
        for (count, (_, known)) in unread.into_iter().enumerate() {
            known.selection = Some(Box::new(known.read_selection().unwrap_or_default()));
            if count % BETWEEN_YIELDS == 0 {
                tokio::task::yield_now().await;
            }
        }
        let known = self.known.iter();
        let selections =
            known.filter_map(|(key, it)| Some((key.as_str(), it.selection.as_deref()?)));
        Residents::new(registers, selections)
    }
}

impl Known {
    fn read_selection(&self) -> Option<Selection> {
        let (encoding, bytes) = (self.encoding, &self.stored.open()?);
        let spec = register::parse::<Service>(Object { encoding, bytes })?.spec?;
        let port = |port: core::ServicePort| {
            Some(ServicePort {
                name: port.name.unwrap_or_default(),
                protocol: port.protocol?,
                target: match port.target_port? {
                    IntOrString::Int(number) => TargetPort::Number(number.try_into().ok()?),
                    IntOrString::String(name) => TargetPort::Name(name),
                },
            })
        };
        Some(Selection {
            selector: spec.selector?,
            ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
        })
    }
}
