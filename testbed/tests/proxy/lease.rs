//! The kubelet's lease when the cloud errs, refuses or is slow.

use std::time::Duration;

use anyhow::{Result, ensure};
use holdfast_proto::names::ALIVE_PEERS;
use holdfast_testbed::{Impairment, wait};
use serde_json::{Value, json};

use crate::edge::{Edge, WAIT_TIMEOUT};
use crate::kubelet::{lease_path, renew};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

#[tokio::test]
async fn a_get_alone_is_proof_of_life_whatever_the_address_answers() -> Result<()> {
    let edge = Edge::start("getter").await?;
    let (kubelet, path) = (edge.kubelet()?, lease_path(&edge));
    assert_eq!(edge.status("/kubelet").await?, "silent");
    // A balancer's 403 is not the API server's word on the node's rights.
    for status in [403, 503] {
        edge.cluster.answer_with(&edge.name, status).await?;
        let answer = kubelet.get(&path).await?;
        assert!(answer.code == 200 && answer.is_cached());
        assert_eq!(edge.status("/kubelet").await?, "notStored");
        assert!(renew(&edge).await?);
    }
    edge.finish().await
}

#[tokio::test]
async fn a_failed_renewal_is_answered_locally_unless_the_node_is_refused() -> Result<()> {
    let edge = Edge::start("denied").await?;
    let (kubelet, path) = (edge.kubelet()?, lease_path(&edge));
    assert!(!renew(&edge).await?);
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["leases"], "resourceNames": [edge.name]});
    let denial = |reason| json!([{"expression": "false", "reason": reason}]);
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": denial("Invalid")});
    let binding = json!({"policyName": edge.name, "validationActions": ["Deny"]});
    let policies = format!("{ADMISSION}/validatingadmissionpolicies");
    let bindings = format!("{ADMISSION}/validatingadmissionpolicybindings");
    for (kind, spec) in [(&policies, policy), (&bindings, binding)] {
        let object = json!({"metadata": {"name": edge.name}, "spec": spec});
        edge.admin.call("POST", kind, &object).await?.ok();
    }
    wait::until("a local answer", WAIT_TIMEOUT, || async {
        Ok(renew(&edge).await?.then_some(()))
    })
    .await?;
    assert_eq!(edge.status("/kubelet").await?, "notStored");
    assert_eq!(edge.status("/uplink").await?, "up");

    let forbid = json!({"spec": {"validations": denial("Forbidden")}});
    let policy = format!("{policies}/{}", edge.name);
    edge.admin.call("PATCH", &policy, &forbid).await?.ok();
    let lease = kubelet.get(&path).await?.ok();
    wait::until("the refusal", WAIT_TIMEOUT, || async {
        Ok((kubelet.call("PUT", &path, &lease).await?.code == 403).then_some(()))
    })
    .await?;
    edge.finish().await
}

#[tokio::test]
async fn on_a_slow_link_a_renewal_lands_although_another_writer_was_first() -> Result<()> {
    let edge = Edge::start("patched").await?;
    let (kubelet, path) = (edge.kubelet()?, lease_path(&edge));
    assert!(!renew(&edge).await?);
    let outdated = kubelet.get(&path).await?.ok();
    let slow = Impairment {
        round_trip: Duration::from_millis(1200),
        loss: 0.0,
    };
    edge.cluster.slow(&edge.name, slow).await?;
    let ahead = "2090-01-01T00:00:00.000000Z";
    let annotations = json!({ALIVE_PEERS: "peer", "example.com/other": "kept"});
    let other = json!({"metadata": {"annotations": annotations}, "spec": {"renewTime": ahead}});
    edge.admin.call("PATCH", &path, &other).await?.ok();
    let stored = wait::until("the renewal to land", WAIT_TIMEOUT, || async {
        kubelet.call("PUT", &path, &outdated).await?;
        let stored = edge.admin.get(&path).await?.ok();
        ensure!(stored["spec"]["renewTime"] != ahead, "it has not");
        Ok(Some(stored))
    })
    .await?;
    assert!(stored["spec"]["renewTime"].as_str() > Some(ahead));
    let annotations = &stored["metadata"]["annotations"];
    assert_eq!(annotations[ALIVE_PEERS], Value::Null);
    assert_eq!(annotations["example.com/other"], "kept");
    edge.finish().await
}
