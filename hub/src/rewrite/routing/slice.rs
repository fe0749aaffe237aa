//! Reads and changes EndpointSlices, and reads Services, keeping every field that it does not touch.

use holdfast_core::routing::{Endpoint, EndpointAction, Port, Published, ServiceRules, Topology};
use holdfast_proto::names::{OPENYURT_TOPOLOGY, SPARE_INFIX, TOPOLOGY};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::{self, Object};
use holdfast_wire::protobuf::{self, find, put, put_integer, repeated, replaced, without};
use serde_json::{Value, json};

use crate::answer::Item;

/// Reading a slice costs about this many times as much as looking at its labels.
pub(super) const PARSING_COST: usize = 4;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

const METADATA: u64 = 1;
const RESOURCE_VERSION: u64 = 6;
pub(super) const ENDPOINTS: u64 = 2;
pub(super) const PORTS: u64 = 3;
const ADDRESS_TYPE: u64 = 4;
const PORT_NAME: u64 = 1;
const PORT_PROTOCOL: u64 = 2;
const PORT_NUMBER: u64 = 3;
const ADDRESSES: u64 = 1;
const CONDITIONS: u64 = 2;
const TARGET_NAME: [u64; 2] = [4, 3];
const TARGET_UID: [u64; 2] = [4, 4];
const NODE_NAME: u64 = 6;
const READY: u64 = 1;
const SERVING: u64 = 2;
const TERMINATING: u64 = 3;
const PUBLISHES_UNREADY: [u64; 2] = [2, 13];

/// What routing needs of an EndpointSlice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Slice {
    /// Its namespace and name.
    pub key: String,
    /// Its Service's namespace and name.
    pub service: String,
    pub published: Published,
    /// For each endpoint, whether its name is a spare's.
    pub spares: Vec<bool>,
}

impl Slice {
    /// `None` if it is of no Service, or its endpoints are not IP addresses.
    pub fn read(item: &Item) -> Option<Self> {
        let (service, family, mut ports, endpoints): (String, String, Vec<_>, Option<_>);
        let (mut spares, is_spare) = (Vec::new(), |name: &str| name.contains(SPARE_INFIX));
        match item.encoding {
            Encoding::Json => {
                let slice: Value = serde_json::from_slice(&item.bytes).ok()?;
                let each = |key: &str| slice[key].as_array().into_iter().flatten();
                service = slice["metadata"]["labels"][SERVICE_LABEL]
                    .as_str()?
                    .to_owned();
                family = slice["addressType"].as_str()?.to_owned();
                ports = each("ports").filter_map(json_port).collect();
                endpoints = each("endpoints").map(json_endpoint).collect();
                let names = each("endpoints").map(|it| it["targetRef"]["name"].as_str());
                spares.extend(names.map(|name| name.is_some_and(is_spare)));
            }
            Encoding::Protobuf => {
                let each = |number| repeated(&item.bytes, number);
                service = item.object().labels().ok()?.remove(SERVICE_LABEL)?;
                family = protobuf::text(&item.bytes, &[ADDRESS_TYPE]).ok()?;
                ports = each(PORTS).filter_map(protobuf_port).collect();
                endpoints = each(ENDPOINTS).map(protobuf_endpoint).collect();
                let names = each(ENDPOINTS).map(|it| protobuf::text(it, &TARGET_NAME));
                spares.extend(names.map(|name| name.is_ok_and(|name| is_spare(&name))));
            }
        }
        ports.sort();
        Some(Self {
            service: object::key(item.key.split_once('/')?.0, &service),
            key: item.key.clone(),
            spares,
            published: Published {
                version: item.version,
                is_ipv4: family == "IPv4",
                ports,
                endpoints: endpoints?,
            },
        })
    }
}

fn json_port(port: &Value) -> Option<Port> {
    Some(Port {
        name: port["name"].as_str().unwrap_or_default().to_owned(),
        protocol: port["protocol"].as_str()?.to_owned(),
        number: port["port"].as_u64()?.try_into().ok()?,
    })
}

fn protobuf_port(port: &[u8]) -> Option<Port> {
    Some(Port {
        name: protobuf::text(port, &[PORT_NAME]).ok()?,
        protocol: protobuf::text(port, &[PORT_PROTOCOL]).ok()?,
        number: protobuf::integer(port, &[PORT_NUMBER])
            .ok()?
            .try_into()
            .ok()?,
    })
}

/// An absent `ready` means true, and an absent `serving` means the same as `ready`.
fn endpoint(
    address: &str,
    node: &str,
    pod: &str,
    [ready, serving, terminating]: [Option<bool>; 3],
) -> Option<Endpoint> {
    Some(Endpoint {
        node: (!node.is_empty()).then(|| node.into()),
        pod: (!pod.is_empty()).then(|| pod.to_owned()),
        address: address.parse().ok()?,
        ready: ready.unwrap_or(true),
        serving: serving.or(ready).unwrap_or(true),
        terminating: terminating.unwrap_or(false),
    })
}

fn json_endpoint(value: &Value) -> Option<Endpoint> {
    let conditions =
        ["ready", "serving", "terminating"].map(|name| value["conditions"][name].as_bool());
    let [address, node, pod] = [
        &value["addresses"][0],
        &value["nodeName"],
        &value["targetRef"]["uid"],
    ]
    .map(|text| text.as_str().unwrap_or_default());
    endpoint(address, node, pod, conditions)
}

fn protobuf_endpoint(message: &[u8]) -> Option<Endpoint> {
    let conditions = find(message, &[CONDITIONS]).ok()?;
    let conditions = [READY, SERVING, TERMINATING]
        .map(|number| repeated(conditions, number).last().map(|flag| flag != [0]));
    let address = str::from_utf8(repeated(message, ADDRESSES).next()?).ok()?;
    let (node, pod) = (
        protobuf::text(message, &[NODE_NAME]).ok()?,
        protobuf::text(message, &TARGET_UID).ok()?,
    );
    endpoint(address, &node, &pod, conditions)
}

/// The object at another `version`, with its first endpoints changed as `actions` say.
pub(super) fn rewrite(
    object: Object<'_>,
    version: &str,
    actions: &[EndpointAction],
) -> Option<Vec<u8>> {
    let actions = actions
        .iter()
        .copied()
        .chain(std::iter::repeat(EndpointAction::Kept));
    match object.encoding {
        Encoding::Json => rewrite_json(object.bytes, version, actions),
        Encoding::Protobuf => rewrite_protobuf(object.bytes, version, actions).ok(),
    }
}

fn rewrite_json(
    bytes: &[u8],
    version: &str,
    mut actions: impl Iterator<Item = EndpointAction>,
) -> Option<Vec<u8>> {
    let mut slice: Value = serde_json::from_slice(bytes).ok()?;
    *slice.get_mut("metadata")?.get_mut("resourceVersion")? = version.into();
    if let Some(endpoints) = slice.get_mut("endpoints").and_then(Value::as_array_mut) {
        endpoints.retain_mut(|endpoint| {
            let action = actions.next().unwrap_or(EndpointAction::Kept);
            if let (
                EndpointAction::Changed {
                    ready,
                    serving,
                    address,
                    ..
                },
                Some(endpoint),
            ) = (action, endpoint.as_object_mut())
            {
                endpoint.insert("addresses".into(), json!([address]));
                let conditions = endpoint.entry("conditions").or_insert(Value::Null);
                json_patch::merge(conditions, &json!({"ready": ready, "serving": serving}));
            }
            action != EndpointAction::Omitted
        });
    }
    serde_json::to_vec(&slice).ok()
}

fn rewrite_protobuf(
    bytes: &[u8],
    version: &str,
    actions: impl Iterator<Item = EndpointAction>,
) -> Result<Vec<u8>, holdfast_wire::Error> {
    let metadata = replaced(
        find(bytes, &[METADATA])?,
        RESOURCE_VERSION,
        version.as_bytes(),
    )?;
    let mut slice = without(bytes, |field| [METADATA, ENDPOINTS].contains(&field.number))?;
    put(&mut slice, METADATA, &metadata);
    for (endpoint, action) in repeated(bytes, ENDPOINTS).zip(actions) {
        match action {
            EndpointAction::Kept => put(&mut slice, ENDPOINTS, endpoint),
            EndpointAction::Omitted => {}
            EndpointAction::Changed {
                ready,
                serving,
                address,
                ..
            } => {
                let mut conditions = without(find(endpoint, &[CONDITIONS])?, |field| {
                    [READY, SERVING].contains(&field.number)
                })?;
                put_integer(&mut conditions, READY, ready.into());
                put_integer(&mut conditions, SERVING, serving.into());
                let endpoint = replaced(endpoint, CONDITIONS, &conditions)?;
                put(
                    &mut slice,
                    ENDPOINTS,
                    &replaced(&endpoint, ADDRESSES, address.to_string().as_bytes())?,
                );
            }
        }
    }
    Ok(slice)
}

/// What a Service asks for. A topology that this release does not know asks for nothing.
pub(super) fn service_rules(service: Object<'_>) -> Option<ServiceRules> {
    let annotations = service.annotations().ok()?;
    let value = |key: &str| annotations.get(key).map(|value| value.trim());
    let topology = match (value(TOPOLOGY), value(OPENYURT_TOPOLOGY)) {
        (Some("pool"), _) | (None, Some("openyurt.io/nodepool" | "kubernetes.io/zone")) => {
            Topology::Pool
        }
        (Some("node"), _) | (None, Some("kubernetes.io/hostname")) => Topology::Node,
        _ => Topology::Cluster,
    };
    let publishes_unready = match service.encoding {
        Encoding::Json => {
            serde_json::from_slice::<Value>(service.bytes).ok()?["spec"]["publishNotReadyAddresses"]
                == true
        }
        Encoding::Protobuf => protobuf::integer(service.bytes, &PUBLISHES_UNREADY).ok()? != 0,
    };
    Some(ServiceRules {
        topology,
        publishes_unready,
    })
}
