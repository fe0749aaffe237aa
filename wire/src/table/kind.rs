//! The kinds that have rows here, and what selects their objects.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{event, network, node, pod};
use crate::json::text;
use crate::object::TypeMeta;
use crate::request::Resource;
use crate::selector::{NAME_FIELD, NAMESPACE_FIELD};

/// A kind of object that the hub can print.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// `v1` Pod
    Pod,
    /// `v1` Node
    Node,
    /// `v1` Service
    Service,
    /// `discovery.k8s.io/v1` EndpointSlice
    EndpointSlice,
    /// `v1` Event
    Event,
}

impl Kind {
    /// Each of them.
    pub const ALL: [Self; 5] = [
        Self::Pod,
        Self::Node,
        Self::Service,
        Self::EndpointSlice,
        Self::Event,
    ];

    /// The kind of a resource's objects.
    pub fn of(resource: &Resource) -> Option<Self> {
        (Self::ALL.into_iter()).find(|kind| resource.is(kind.api_version(), kind.plural()))
    }

    /// What an object has as its `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Node => "Node",
            Self::Service => "Service",
            Self::EndpointSlice => "EndpointSlice",
            Self::Event => "Event",
        }
    }

    /// Its resource's name.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Pod => "pods",
            Self::Node => "nodes",
            Self::Service => "services",
            Self::EndpointSlice => "endpointslices",
            Self::Event => "events",
        }
    }

    /// What an object has as its `apiVersion`.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::EndpointSlice => "discovery.k8s.io/v1",
            _ => "v1",
        }
    }

    /// The type of its objects.
    pub fn type_meta(self) -> TypeMeta {
        TypeMeta {
            kind: self.name().into(),
            api_version: self.api_version().into(),
        }
    }

    /// A table's `columnDefinitions`.
    pub fn columns(self) -> Value {
        let columns = match self {
            Self::Pod => pod::COLUMNS,
            Self::Node => node::COLUMNS,
            Self::Service => network::SERVICE_COLUMNS,
            Self::EndpointSlice => network::SLICE_COLUMNS,
            Self::Event => event::COLUMNS,
        };
        Value::from_iter(columns.iter().map(|&(name, is_wide)| {
            json!({
                "name": name,
                "type": "string",
                "format": if name == "Name" { "name" } else { "" },
                "description": "",
                "priority": u8::from(is_wide),
            })
        }))
    }

    /// A row's `cells`, for an object in JSON.
    pub fn cells(self, object: &Value, now: Timestamp) -> Value {
        match self {
            Self::Pod => pod::cells(object, now),
            Self::Node => node::cells(object, now),
            Self::Service => network::service_cells(object, now),
            Self::EndpointSlice => network::slice_cells(object, now),
            Self::Event => event::cells(object, now),
        }
    }

    /// What a field selector compares for `field`; `None` if the API server knows no such field.
    pub fn field(self, object: &Value, field: &str) -> Option<String> {
        let at_path = || field.split('.').fold(object, |value, key| &value[key]);
        match (self, field) {
            (Self::Pod, "spec.hostNetwork") | (Self::Node, "spec.unschedulable") => {
                Some((*at_path() == true).to_string())
            }
            (Self::Event, "source") => Some(event::reporter(object).to_owned()),
            (_, NAME_FIELD | NAMESPACE_FIELD)
            | (
                Self::Pod,
                "spec.nodeName"
                | "spec.restartPolicy"
                | "spec.schedulerName"
                | "spec.serviceAccountName"
                | "status.phase"
                | "status.podIP"
                | "status.nominatedNodeName",
            )
            | (Self::Service, "spec.clusterIP" | "spec.type")
            | (
                Self::Event,
                "involvedObject.kind"
                | "involvedObject.namespace"
                | "involvedObject.name"
                | "involvedObject.uid"
                | "involvedObject.apiVersion"
                | "involvedObject.resourceVersion"
                | "involvedObject.fieldPath"
                | "reason"
                | "reportingComponent"
                | "type",
            ) => Some(text(at_path()).to_owned()),
            _ => None,
        }
    }
}
