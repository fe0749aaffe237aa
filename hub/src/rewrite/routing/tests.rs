use std::sync::Arc;

use holdfast_core::routing::{Knowledge, Topology};
use holdfast_wire::accept::Encoding;
use holdfast_wire::object::Object;
use serde_json::{Value, json};

use super::plan::Plan;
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
    let slice = json!({"metadata": metadata, "endpoints": [endpoint], "future": 2});
    Item {
        key: format!("shop/{name}"),
        version: 7,
        encoding: Encoding::Json,
        bytes: slice.to_string().into(),
    }
}

fn b_is_dead() -> Arc<Steering> {
    let knowledge = Knowledge {
        node: "a".into(),
        members: ["a".into(), "b".into()].into(),
        cut_off: true,
        dead: ["b".into()].into(),
        pods: Default::default(),
    };
    Arc::new(Steering::new(Some(Arc::new(knowledge)), Default::default()))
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
