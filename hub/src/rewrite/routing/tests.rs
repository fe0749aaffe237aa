use std::sync::Arc;

use holdfast_core::routing::{
    Knowledge, Register, Resident, Residents, Selection, ServicePort, TargetPort, Topology,
};
use holdfast_wire::accept::Encoding;
use holdfast_wire::convert::convert;
use holdfast_wire::object::Object;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use super::plan::Plan;
use super::register;
use super::slice::{self, Slice};
use super::steering::Steering;
use crate::answer::Item;
use crate::request::mark::{self, Mark};

fn json_object(bytes: &[u8]) -> Object<'_> {
    Object {
        encoding: Encoding::Json,
        bytes,
    }
}

fn slice_on(name: &str, node: &str, address: &str) -> Item {
    let labels = json!({"kubernetes.io/service-name": "web"});
    let metadata =
        json!({"namespace": "shop", "name": name, "resourceVersion": "7", "labels": labels});
    let endpoint = json!({"addresses": [address], "nodeName": node, "future": 1});
    let family = if address.contains(':') {
        "IPv6"
    } else {
        "IPv4"
    };
    let slice =
        json!({"metadata": metadata, "addressType": family, "endpoints": [endpoint], "future": 2});
    Item {
        key: format!("shop/{name}"),
        version: 7,
        encoding: Encoding::Json,
        bytes: slice.to_string().into(),
    }
}

fn b_is_dead() -> Arc<Steering> {
    b_is_dead_with(Residents::default())
}

fn b_is_dead_with(residents: Residents) -> Arc<Steering> {
    let knowledge = Knowledge {
        node: "a".into(),
        members: ["a".into(), "b".into()].into(),
        cut_off: true,
        dead: ["b".into()].into(),
        pods: Default::default(),
    };
    Arc::new(Steering::new(
        Some(Arc::new(knowledge)),
        Default::default(),
        residents,
    ))
}

#[test]
fn a_service_is_judged_over_all_its_slices_of_one_family() {
    let on_dead = slice_on("web-1", "b", "10.0.0.2");
    let steer = |sibling: &Item| Plan::new(b_is_dead(), &Slice::read(sibling)).steer_item(&on_dead);
    assert!(steer(&slice_on("web-2", "a", "fd00::1")).is_none());
    let steered = steer(&slice_on("web-2", "a", "10.0.0.1")).unwrap();
    let served: Value = serde_json::from_slice(&steered.bytes).unwrap();
    let conditions = json!({"ready": false, "serving": false});
    assert_eq!(
        served["endpoints"],
        json!([{"addresses": ["10.0.0.2"], "nodeName": "b", "future": 1, "conditions": conditions}])
    );
    assert_eq!(served["future"], 2);
    assert_eq!(served["metadata"]["resourceVersion"], steered.mark.on(7));
}

#[test]
fn a_new_pod_at_an_old_address_is_written_in_either_encoding() {
    let labels = [("app".to_owned(), "web".to_owned())];
    let pod = Resident {
        uid: "new".into(),
        namespace: "shop".into(),
        name: "web-0".into(),
        hostname: "web-0".into(),
        subdomain: "web".into(),
        labels: labels.clone().into(),
        ready: true,
        addresses: vec!["10.0.0.2".parse().unwrap()],
        ..Resident::default()
    };
    let (name, protocol, target) = ("http".into(), "TCP".into(), TargetPort::Number(81));
    let selection = Selection {
        selector: labels.into(),
        ports: vec![ServicePort {
            name,
            protocol,
            target,
        }],
    };
    let register = Arc::new(Register {
        version: 8,
        residents: vec![Arc::new(pod)],
    });
    let steering = b_is_dead_with(Residents::new(
        [("a".into(), register)].into(),
        [("shop/web", &selection)],
    ));
    for encoding in [Encoding::Json, Encoding::Protobuf] {
        let item = slice_on("web-1", "b", "10.0.0.2");
        let bytes = convert(
            &register::type_of::<EndpointSlice>(),
            item.object(),
            encoding,
        )
        .unwrap()
        .bytes
        .into();
        let item = Item {
            encoding,
            bytes,
            ..item
        };
        let bytes = &Plan::new(steering.clone(), &Slice::read(&item))
            .steer_item(&item)
            .unwrap()
            .bytes;
        let served = json!(register::parse::<EndpointSlice>(Object { encoding, bytes }).unwrap());
        let endpoint = json!({
            "addresses": ["10.0.0.2"],
            "conditions": {"ready": true, "serving": true, "terminating": false},
            "hostname": "web-0",
            "nodeName": "a",
            "targetRef": {"kind": "Pod", "namespace": "shop", "name": "web-0", "uid": "new"},
        });
        assert_eq!(served["endpoints"], json!([endpoint]));
        assert_eq!(
            served["ports"],
            json!([{"name": "http", "protocol": "TCP", "port": 81}])
        );
        assert_eq!(served["addressType"], "IPv4");
    }
}

#[test]
fn a_mark_comes_off_a_request_and_nothing_else_does() {
    let mark = Mark::of("anything");
    let mut uri = format!("/x?watch=true&resourceVersion={}&limit=5", mark.on(12))
        .parse()
        .unwrap();
    assert_eq!(mark::take_from(&mut uri), Some(mark));
    assert_eq!(uri, "/x?watch=true&resourceVersion=12&limit=5");
    assert_eq!(mark::take_from(&mut uri), None);
}

#[test]
fn topologies_in_both_spellings() {
    let cases = [
        (json!({}), Topology::Cluster),
        (json!({"holdfast.dev/topology": "pool"}), Topology::Pool),
        (json!({"holdfast.dev/topology": "node"}), Topology::Node),
        (
            json!({"holdfast.dev/topology": "galaxy"}),
            Topology::Cluster,
        ),
        (
            json!({"openyurt.io/topologyKeys": "openyurt.io/nodepool"}),
            Topology::Pool,
        ),
        (
            json!({"openyurt.io/topologyKeys": "kubernetes.io/zone"}),
            Topology::Pool,
        ),
        (
            json!({"openyurt.io/topologyKeys": "kubernetes.io/hostname"}),
            Topology::Node,
        ),
        (
            json!({"holdfast.dev/topology": "pool", "openyurt.io/topologyKeys": "kubernetes.io/hostname"}),
            Topology::Pool,
        ),
    ];
    for (annotations, expected) in cases {
        let service = json!({"metadata": {"annotations": annotations}}).to_string();
        assert_eq!(
            slice::service_rules(json_object(service.as_bytes()))
                .unwrap()
                .topology,
            expected,
            "{service}"
        );
    }
}
