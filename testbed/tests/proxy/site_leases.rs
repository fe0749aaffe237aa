//! Site Leases as their clients see them, beside the API server's own answers.

use anyhow::{Result, ensure};
use holdfast_proto::names::SITE_LABEL;
use holdfast_testbed::{NodeSpec, Process, wait};
use serde_json::{Value, json};

use crate::client::{Client, JSON, PROTOBUF, text};
use crate::edge::{Edge, WAIT_TIMEOUT};

fn leases(edge: &Edge) -> String {
    format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
        edge.name
    )
}

async fn label_namespace(edge: &Edge, pool: Value) -> Result<()> {
    let (path, is_decided) = (format!("/api/v1/namespaces/{}", edge.name), !pool.is_null());
    let patch = json!({"metadata": {"labels": {SITE_LABEL: pool}}});
    edge.admin.call("PATCH", &path, &patch).await?.ok();
    wait::until("the hand-over", WAIT_TIMEOUT, || async {
        let list = edge.pod.get(&leases(edge)).await?;
        Ok((list.code == 200 && list.is_cached() == is_decided).then_some(()))
    })
    .await
}

async fn until_copy(edge: &Edge, name: &str, holder: Value) -> Result<()> {
    wait::until("the cloud's copy", WAIT_TIMEOUT, || async {
        let copy = edge.admin.get(&format!("{}/{name}", leases(edge))).await?;
        let copy: Value = serde_json::from_slice(&copy.body)?;
        ensure!(copy["spec"]["holderIdentity"] == holder, "it is {copy}");
        Ok(Some(()))
    })
    .await
}

/// Every verb, rightly and wrongly used. Returns what came of each call.
async fn converse(client: &Client, all: &str, encoding: &str) -> Result<Vec<String>> {
    let (one, mut told) = (format!("{all}/boss"), Vec::new());
    let client = client.accepting(encoding);
    let lease = json!({"metadata": {"name": "boss", "labels": {"tier": "top"}}, "spec": {"holderIdentity": "a"}});
    told.push(client.code(&one).await?);
    told.push(client.call("PATCH", &one, &json!({})).await?.code);
    let list = client.get(all).await?;
    let mut watch =
        (client.watch(&format!("{all}?watch=1&resourceVersion={}", list.version()))).await?;
    let created = client.call("POST", all, &lease).await?;
    let mut events = vec![watch.expect().await?];
    told.extend([created.code, client.call("POST", all, &lease).await?.code]);

    let patched = client
        .call("PATCH", &one, &json!({"spec": {"holderIdentity": "b"}}))
        .await?;
    events.push(watch.expect().await?);
    assert!(patched.version() != created.version());
    let same = client.with("content-type", encoding);
    told.push(
        same.call_raw("PUT", &one, created.body.to_vec())
            .await?
            .code,
    );
    told.push(
        same.call_raw("PUT", &one, patched.body.to_vec())
            .await?
            .code,
    );
    for wrong in [
        json!({"spec": {"leaseDurationSeconds": -1}}),
        json!({"metadata": {"labels": {"no spaces": "x"}}}),
        json!({"metadata": {"resourceVersion": created.version()}}),
    ] {
        told.push(client.call("PATCH", &one, &wrong).await?.code);
    }
    for (kind, patch) in [
        (
            "json-patch+json",
            r#"[{"op": "test", "path": "/spec/holderIdentity", "value": "a"}]"#,
        ),
        (
            "json-patch+json",
            r#"[{"op": "replace", "path": "/spec/holderIdentity", "value": "c"}]"#,
        ),
        (
            "strategic-merge-patch+json",
            r#"{"spec": {"leaseTransitions": 2}}"#,
        ),
    ] {
        let client = client.with("content-type", &format!("application/{kind}"));
        told.push(client.call_raw("PATCH", &one, patch.into()).await?.code);
    }
    events.push(client.accepting(JSON).get(&one).await?.ok()["spec"].to_string());
    for query in [
        "",
        "labelSelector=tier%3Dtop",
        "labelSelector=tier%3Dlow",
        "fieldSelector=metadata.name%3Dboss",
    ] {
        events.push(
            client
                .get(&format!("{all}?{query}"))
                .await?
                .names()
                .join(","),
        );
    }
    let stale = json!({"preconditions": {"resourceVersion": created.version()}});
    told.push(client.call("DELETE", &one, &stale).await?.code);
    told.push(client.call("DELETE", &one, &Value::Null).await?.code);
    told.push(client.code(&one).await?);
    while watch.expect().await? != "DELETED boss" {}
    Ok(told.iter().map(u16::to_string).chain(events).collect())
}

#[tokio::test]
async fn a_dark_site_answers_each_verb_as_the_api_server_does() -> Result<()> {
    let [edge] = Edge::pool(["lease-verbs"], json!({})).await?;
    let all = leases(&edge);
    let expected = converse(&edge.directly(&edge.pod), &all, JSON).await?;
    label_namespace(&edge, json!(edge.name)).await?;
    assert_eq!(converse(&edge.pod, &all, JSON).await?, expected);
    edge.cut().await?;
    for encoding in [JSON, PROTOBUF] {
        assert_eq!(
            converse(&edge.pod, &all, encoding).await?,
            expected,
            "in {encoding}"
        );
    }

    // What began at the site reaches the cloud, and goes back to it with the label.
    let lease = json!({"metadata": {"name": "born-dark"}, "spec": {"holderIdentity": "till"}});
    edge.pod.call("POST", &all, &lease).await?.ok();
    edge.heal().await?;
    until_copy(&edge, "born-dark", json!("till")).await?;
    let (one, theft) = (
        format!("{all}/born-dark"),
        json!({"spec": {"holderIdentity": "thief"}}),
    );
    assert_eq!(edge.admin.call("PATCH", &one, &theft).await?.code, 403);
    assert_eq!(
        edge.admin
            .call("POST", &all, &json!({"metadata": {"name": "new"}}))
            .await?
            .code,
        403
    );
    label_namespace(&edge, Value::Null).await?;
    wait::until("the cloud to decide", WAIT_TIMEOUT, || async {
        Ok((edge.admin.call("PATCH", &one, &theft).await?.code == 200).then_some(()))
    })
    .await?;
    assert_eq!(
        edge.pod.get(&one).await?.ok()["spec"]["holderIdentity"],
        "thief"
    );
    edge.finish().await
}

#[tokio::test]
async fn a_caller_may_do_in_the_dark_what_the_api_server_allows_it_and_no_more() -> Result<()> {
    let [edge] = Edge::pool(["lease-rights"], json!({})).await?;
    let (all, one) = (leases(&edge), format!("{}/boss", leases(&edge)));
    let rules = |verbs| json!({"apiGroups": ["", "coordination.k8s.io"], "resources": ["leases", "configmaps"], "verbs": verbs});
    let allowed = "configmaps/kube-root-ca.crt";
    let reader = edge
        .account_with("reader", rules(json!(["get"])), allowed)
        .await?;
    let rival = edge
        .account_with("rival", rules(json!(["get", "update"])), allowed)
        .await?;
    let stranger = edge.account("stranger").await?;
    let lease = json!({"metadata": {"name": "boss", "labels": {SITE_LABEL: edge.name}}, "spec": {"holderIdentity": "a"}});
    edge.admin.call("POST", &all, &lease).await?.ok();
    edge.until_status("/siteLeases/holders/lease-rights~1boss", json!("a"))
        .await?;

    // Neither has sent an update. A verb that is not yet known gets 503, so 403 shows the answer.
    wait::until("the hub to have asked ahead", WAIT_TIMEOUT, || async {
        for client in [&reader, &rival] {
            assert!(client.get(&one).await?.is_cached());
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        edge.cut().await?;
        let mut known = true;
        for client in [&reader, &rival] {
            known &= client.call("DELETE", &one, &Value::Null).await?.code == 403;
        }
        if !known {
            edge.heal().await?;
        }
        Ok(known.then_some(()))
    })
    .await?;
    edge.restart_hub().await?;
    edge.until_code(&reader, &one, 200).await?;
    let mut taken = reader.get(&one).await?.ok();
    taken["spec"]["holderIdentity"] = json!("b");
    assert_eq!(reader.call("PUT", &one, &taken).await?.code, 403);
    assert_eq!(stranger.code(&one).await?, 401);
    assert_eq!(rival.with_token("forged").code(&one).await?, 401);
    let taken = wait::until("the rival to take it", WAIT_TIMEOUT, || async {
        let answer = rival.call("PUT", &one, &taken).await?;
        ensure!(answer.code == 200, "{answer:?}");
        Ok(Some(answer.ok()))
    })
    .await?;
    assert_eq!(text(&taken, "name"), "boss");
    edge.heal().await?;
    until_copy(&edge, "boss", json!("b")).await?;
    edge.finish().await
}

#[tokio::test]
async fn renewals_cost_no_write_and_with_no_quorum_the_answer_is_503() -> Result<()> {
    let [edge] = Edge::pool(["quorum"], json!({})).await?;
    edge.cluster
        .add_nodes(&[NodeSpec::new("quorum-peer", "quorum")])
        .await?;
    let (all, one) = (leases(&edge), format!("{}/boss", leases(&edge)));
    let file = edge.cluster.hub_state_dir(&edge.name).join("site-log");
    edge.until_status("/pool/members", json!(["quorum", "quorum-peer"]))
        .await?;
    assert!(!file.exists(), "a pool with no site Lease has a log");
    label_namespace(&edge, json!(edge.name)).await?;
    edge.until_status("/siteLeases/voters", json!(["quorum", "quorum-peer"]))
        .await?;
    let lease = json!({"metadata": {"name": "boss"}, "spec": {"holderIdentity": "a"}});
    edge.pod.call("POST", &all, &lease).await?.ok();
    until_copy(&edge, "boss", json!("a")).await?;

    let renewal = |second: u32| json!({"spec": {"renewTime": format!("2030-01-01T00:00:{second:02}.000000Z")}});
    let stored = std::fs::read(&file)?;
    for second in 0..50 {
        edge.pod.call("PATCH", &one, &renewal(second)).await?.ok();
    }
    assert!(std::fs::read(&file)? == stored, "a renewal was stored");

    edge.cut().await?;
    edge.cluster.kill("quorum-peer", Process::Hub).await?;
    assert_eq!(edge.pod.call("PATCH", &one, &renewal(59)).await?.code, 503);
    assert_eq!(edge.pod.code(&one).await?, 503);
    // The cloud breaks the tie.
    edge.heal().await?;
    edge.until_code(&edge.pod, &one, 200).await?;
    edge.cluster.remove_node("quorum-peer").await?;
    edge.finish().await
}
