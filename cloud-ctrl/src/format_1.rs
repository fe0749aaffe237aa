//! The records that the released controller wrote are read, and still written in a way that it reads.

use holdfast_core::policy::{Hold, Loss, Recorded};
use holdfast_proto::names::{LIFTED_TOLERATIONS, NODE_RECORD};
use holdfast_proto::node_addresses::NodeAddresses;
use holdfast_proto::node_pool::NodePool;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::view::record::{decode_node, decode_pod, encode_node, encode_pod};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn fixture() -> Value {
    parsed(include_str!("../../fixtures/format-1/cloud.json"))
}

/// Later releases may add fields, but must keep these.
fn assert_keeps(written: &Value, released: &Value) {
    let mut merged = written.clone();
    json_patch::merge(&mut merged, released);
    assert_eq!(&merged, written);
}

#[test]
fn each_state_of_a_node_keeps_its_meaning() {
    use Recorded::{Held, Lost, Returning};
    let nodes = &fixture()["nodes"];
    for (name, state) in [
        ("held/delegated", Held(Hold::Delegated)),
        ("held/pool-disconnected", Held(Hold::PoolDisconnected)),
        ("held/autonomous", Held(Hold::Autonomous)),
        ("held/autonomous-dead", Held(Hold::AutonomousDead)),
        ("lost/dead", Lost(Loss::Dead)),
        ("lost/pool-autonomy-off", Lost(Loss::PoolAutonomyOff)),
        ("lost/hold-expired", Lost(Loss::HoldExpired)),
        ("lost/out-of-service", Lost(Loss::OutOfService)),
        ("returning", Returning),
    ] {
        let text = nodes[name]["annotations"][NODE_RECORD].as_str().unwrap();
        let record = decode_node(text);
        assert_eq!((record.state, record.excluded), (state, true), "{name}");
        assert_keeps(&parsed(&encode_node(record)), &parsed(text));
    }
}

#[test]
fn a_pods_lifted_limits_are_all_read() {
    let annotations = &fixture()["pod"]["metadata"]["annotations"];
    let text = annotations[LIFTED_TOLERATIONS].as_str().unwrap();
    assert_keeps(&parsed(&encode_pod(&decode_pod(text))), &parsed(text));
}

#[test]
fn the_resources_lose_no_field() {
    fn check<Resource: Serialize + DeserializeOwned>(released: &Value) {
        let read = Resource::deserialize(released).unwrap();
        assert_keeps(&serde_json::to_value(read).unwrap(), released);
    }
    check::<NodePool>(&fixture()["pool"]);
    check::<NodeAddresses>(&fixture()["addresses"]);
}
