//! What the hub changes in objects as it serves them. The cache holds them unchanged.
//!
//! The kubelet tells each pod the address and port of the Service `default/kubernetes`. Its view
//! of that Service, and nobody else's, names the hub.

use std::borrow::Cow;
use std::net::SocketAddr;

use holdfast_wire::Error;
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use holdfast_wire::protobuf::{self, fields, find, put, replaced, without};
use holdfast_wire::request::Resource;
use serde_json::{Value, json};

use crate::cache::{Objects, Stored};

/// The name in a view of the one object that is changed.
pub(super) const SERVICE: &str = "default/kubernetes";

const SPEC: u64 = 2;
const PORTS: u64 = 1;
const CLUSTER_IP: u64 = 3;
const CLUSTER_IPS: u64 = 18;
const PORT_NUMBER: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Overlay {
    pods_listener: SocketAddr,
}

impl Overlay {
    pub(super) fn new(pods_listener: SocketAddr) -> Self {
        Self { pods_listener }
    }

    pub(super) fn touches(resource: &Resource) -> bool {
        resource.is("v1", "services")
    }

    /// The bytes to serve for `object`, if they are not its own.
    pub(super) fn rewrite(self, object: Object<'_>) -> Option<Vec<u8>> {
        object.meta().ok().filter(|meta| meta.key() == SERVICE)?;
        match object.encoding {
            Encoding::Json => self.rewrite_json(object.bytes),
            Encoding::Protobuf => self.rewrite_protobuf(object.bytes).ok()?,
        }
    }

    /// Like [`Self::rewrite`], for an object of the cache.
    pub(super) fn reseal(
        self,
        objects: &Objects,
        encoding: Encoding,
        stored: &Stored,
    ) -> Option<Stored> {
        let bytes = &stored.open()?;
        let served = self.rewrite(Object { encoding, bytes })?;
        objects.intern(stored.version(), &served)
    }

    fn rewrite_json(self, service: &[u8]) -> Option<Vec<u8>> {
        let mut service: Value = serde_json::from_slice(service).ok()?;
        let spec = service.get_mut("spec")?.as_object_mut()?;
        spec.insert("clusterIP".into(), json!(self.pods_listener.ip()));
        spec.insert("clusterIPs".into(), json!([self.pods_listener.ip()]));
        *spec.get_mut("ports")?.get_mut(0)?.get_mut("port")? = json!(self.pods_listener.port());
        serde_json::to_vec(&service).ok()
    }

    fn rewrite_protobuf(self, service: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let old_spec = find(service, &[SPEC])?;
        let mut ports = fields(old_spec)
            .flatten()
            .filter(|field| field.number == PORTS);
        let Some(first) = ports.next() else {
            return Ok(None);
        };
        let mut port = without(first.value, |field| field.number == PORT_NUMBER)?;
        protobuf::put_integer(&mut port, PORT_NUMBER, self.pods_listener.port().into());
        let mut spec = without(old_spec, |field| {
            [PORTS, CLUSTER_IP, CLUSTER_IPS].contains(&field.number)
        })?;
        put(&mut spec, PORTS, &port);
        ports.for_each(|other| spec.extend_from_slice(other.raw));
        for number in [CLUSTER_IP, CLUSTER_IPS] {
            put(
                &mut spec,
                number,
                self.pods_listener.ip().to_string().as_bytes(),
            );
        }
        replaced(service, SPEC, &spec).map(Some)
    }
}

/// The bytes to serve for `object`.
pub(super) fn served(overlay: Option<Overlay>, object: Object<'_>) -> Cow<'_, [u8]> {
    overlay
        .and_then(|overlay| overlay.rewrite(object))
        .map_or(Cow::Borrowed(object.bytes), Cow::Owned)
}
