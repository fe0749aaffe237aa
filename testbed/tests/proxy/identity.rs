//! Nobody gets more through the hub than from the API server, online or offline.

use anyhow::Result;
use base64::prelude::*;
use holdfast_testbed::NodeSpec;
use serde_json::{Value, json};

use crate::client::{Client, text};
use crate::edge::{DAY, Edge, spec};

async fn user_of(client: &Client) -> Result<Value> {
    let review = client
        .call(
            "POST",
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            &json!({}),
        )
        .await?;
    Ok(review.ok()["status"]["userInfo"]["username"].take())
}

pub fn token_of(client: &Client) -> &str {
    client.headers["authorization"]
        .to_str()
        .unwrap()
        .strip_prefix("Bearer ")
        .unwrap()
}

#[tokio::test]
async fn only_the_nodes_key_or_the_plain_listener_gives_the_nodes_rights() -> Result<()> {
    let hub_config = json!({"listen": {"plainHttp": "127.0.0.1:10260"}});
    let edge = Edge::start_as(NodeSpec {
        hub_config,
        ..spec("rights")
    })
    .await?;
    let (kubelet, node) = (edge.kubelet()?, edge.node_path());
    let plain = Client {
        address: "127.0.0.1:10260".parse()?,
        authority: None,
        ..kubelet.clone()
    };
    for client in [&kubelet, &plain] {
        assert_eq!(user_of(client).await?, "system:node:rights");
        assert_eq!(
            user_of(&client.with_token(token_of(&edge.pod))).await?,
            "system:serviceaccount:rights:app"
        );
        assert_eq!(client.with_token("wrong").code(&node).await?, 401);
        assert_eq!(client.code(&node).await?, 200);
    }
    let keyless = Client {
        certificate: None,
        ..kubelet.clone()
    }
    .with("user-agent", "kubelet/v1.34.3");
    let at_pods_listener = Client {
        certificate: kubelet.certificate.clone(),
        headers: http::HeaderMap::new(),
        ..edge.pod.clone()
    };
    for client in [&keyless, &at_pods_listener] {
        assert!([401, 403].contains(&client.code(&node).await?));
    }
    for certificate in [
        edge.cluster.node_credentials("another", DAY)?,
        edge.admin.certificate.clone().unwrap(),
    ] {
        assert!(
            Client {
                certificate: Some(certificate),
                ..kubelet.clone()
            }
            .get(&node)
            .await
            .is_err()
        );
    }
    edge.cut().await?;
    for (client, code) in [
        (&kubelet, 200),
        (&plain, 200),
        (&keyless, 401),
        (&at_pods_listener, 401),
        (&edge.pod, 503),
    ] {
        assert_eq!(client.code(&node).await?, code);
    }
    assert_eq!(
        kubelet
            .with("impersonate-user", "someone")
            .code(&node)
            .await?,
        503
    );
    assert_eq!(
        [
            plain.code("/apis").await?,
            keyless.code("/apis").await?,
            keyless.code("/version").await?
        ],
        [200, 401, 200]
    );
    edge.finish().await
}

#[tokio::test]
async fn a_view_belongs_to_one_account_whatever_its_token() -> Result<()> {
    let edge = Edge::start("views-apart").await?;
    let (other, demoted) = (edge.account("other").await?, edge.account("demoted").await?);
    let secrets = edge.path("secrets");
    edge.create("secrets", json!({"metadata": {"name": "s"}}))
        .await?;
    let fresh = async || {
        anyhow::Ok(
            edge.pod
                .with_token(&edge.cluster.token(&edge.name, "app").await?),
        )
    };
    let (rotated, unseen) = (fresh().await?, fresh().await?);
    // The claims of `app` under no valid signature, alone and behind another account's valid token.
    let (signed, _) = token_of(&edge.pod).rsplit_once('.').unwrap();
    let unsigned = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode("none"));
    let (forged, appended) = (
        edge.pod.with_token(&unsigned),
        edge.pod
            .with_token(&format!("{} {unsigned}", token_of(&other))),
    );
    for (client, target, code) in [
        (&edge.pod, &*secrets, 200),
        (&demoted, &secrets, 200),
        (&rotated, "/version", 200),
        (&other, "/version", 200),
        (&appended, "/version", 200),
        (&forged, "/version", 401),
    ] {
        assert_eq!(client.code(target).await?, code);
    }
    edge.admin
        .call(
            "DELETE",
            &format!("{}/demoted", edge.role_bindings()),
            &Value::Null,
        )
        .await?
        .ok();
    edge.until_code(&demoted, &secrets, 403).await?;
    edge.cut().await?;
    edge.restart_hub().await?;

    let callers = [
        (&edge.pod, 200),
        (&rotated, 200),
        (&other, 503),
        (&demoted, 503),
        (&edge.kubelet()?, 503),
        (&unseen, 401),
        (&forged, 401),
        (&appended, 503),
    ];
    for (index, (client, code)) in callers.into_iter().enumerate() {
        for target in [
            secrets.clone(),
            format!("{secrets}/s"),
            format!("{secrets}?watch=true&timeoutSeconds=1"),
        ] {
            assert_eq!(
                client.code(&target).await?,
                code,
                "caller {index}, {target}"
            );
        }
    }
    assert!(!edge.log()?.contains(token_of(&edge.pod)));
    edge.finish().await
}

#[tokio::test]
async fn tokens_are_repeated_offline_and_die_with_their_pods() -> Result<()> {
    let edge = Edge::start("tokens").await?;
    let (kubelet, maps) = (edge.kubelet()?, edge.path("configmaps"));
    let request = |pod: &Value, audiences: Value| {
        let bound = json!({"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
        json!({"spec": {"audiences": audiences, "expirationSeconds": 3607, "boundObjectRef": bound}})
    };
    let path = edge.path("serviceaccounts/app/token");
    let issue = async |request: &Value| {
        holdfast_testbed::wait::until("a token", crate::edge::WAIT_TIMEOUT, || async {
            let answer = kubelet.call("POST", &path, request).await?;
            Ok((answer.code == 201)
                .then(|| answer.ok()["status"]["token"].as_str().unwrap().to_owned()))
        })
        .await
    };
    let (stays, goes) = (
        edge.bound_pod("stays").await?,
        edge.bound_pod("goes").await?,
    );
    let own_pods = "/api/v1/pods?fieldSelector=spec.nodeName%3Dtokens";
    let from = kubelet.get(own_pods).await?.version();
    let mut pods = kubelet
        .watch(&format!("{own_pods}&watch=true&resourceVersion={from}"))
        .await?;
    let (token, doomed) = (
        issue(&request(&stays, Value::Null)).await?,
        issue(&request(&goes, Value::Null)).await?,
    );
    edge.pod.get(&maps).await?.ok();
    edge.delete("pods/goes").await?;
    while pods.expect().await? != "DELETED goes" {}
    edge.cut().await?;
    edge.restart_hub().await?;

    assert_eq!(issue(&request(&stays, Value::Null)).await?, token);
    assert_eq!(edge.pod.with_token(&token).code(&maps).await?, 200);
    assert_eq!(edge.pod.with_token(&doomed).code(&maps).await?, 401);
    for unknown in [
        request(&goes, Value::Null),
        request(&stays, json!(["vault"])),
    ] {
        assert_eq!(kubelet.call("POST", &path, &unknown).await?.code, 503);
    }
    assert_eq!(
        edge.pod
            .call("POST", &path, &request(&stays, Value::Null))
            .await?
            .code,
        503
    );
    edge.heal().await?;
    assert_ne!(issue(&request(&stays, Value::Null)).await?, token);
    edge.finish().await
}

#[tokio::test]
async fn an_answer_that_needs_no_authentication_vouches_for_no_token() -> Result<()> {
    let edge = Edge::start("unsigned").await?;
    let secrets = edge.path("secrets");
    let (signed, _) = token_of(&edge.pod).rsplit_once('.').unwrap();
    let unsigned = edge.pod.with_token(&format!("{signed}.AAAA"));
    assert_eq!(edge.pod.code(&secrets).await?, 200);
    assert_eq!(unsigned.call("OPTIONS", "*", &Value::Null).await?.code, 200);
    edge.cut().await?;
    assert_eq!(unsigned.code(&secrets).await?, 401);
    assert_eq!(edge.pod.code(&secrets).await?, 200);
    edge.finish().await
}

#[tokio::test]
async fn a_cached_page_goes_only_to_a_caller_whom_the_server_still_allows() -> Result<()> {
    let edge = Edge::start("pages").await?;
    let (demoted, maps) = (edge.account("demoted").await?, edge.path("configmaps"));
    edge.config_map("a", json!({}), 1).await?;
    for client in [&edge.pod, &demoted] {
        client.get(&maps).await?.ok();
    }
    edge.cut().await?;
    let mut next_pages = Vec::new();
    for client in [&edge.pod, &demoted] {
        let first = client.get(&format!("{maps}?limit=1")).await?.ok();
        next_pages.push(format!(
            "{maps}?limit=1&continue={}",
            text(&first, "continue")
        ));
    }
    edge.unbind("demoted", &demoted).await?;
    edge.heal().await?;
    assert_eq!(
        edge.pod.get(&next_pages[0]).await?.names(),
        ["kube-root-ca.crt"]
    );
    assert_eq!(demoted.code(&next_pages[1]).await?, 403);
    edge.finish().await
}

#[tokio::test]
async fn a_refusal_of_one_verb_spares_what_was_read_with_another() -> Result<()> {
    let edge = Edge::start("other-verb").await?;
    edge.config_map("one", json!({}), 10).await?;
    let (get, list) = ("configmaps/one", "configmaps");
    let list_by_name = "configmaps?fieldSelector=metadata.name%3Done";
    let watch = "configmaps?watch=true&timeoutSeconds=1";
    let mut readers = Vec::new();
    for (account, verb, allowed, refused) in [
        ("getter", "get", get, list_by_name),
        ("lister", "list", list, get),
        ("poller", "list", list, watch),
    ] {
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]});
        let client = edge.account_with(account, rule, allowed).await?;
        client.get(&edge.path(allowed)).await?.ok();
        assert_eq!(client.get(&edge.path(refused)).await?.code, 403);
        readers.push((account, client, allowed));
    }
    edge.cut().await?;
    for (account, client, allowed) in readers {
        let answer = client.get(&edge.path(allowed)).await?;
        assert_eq!(answer.code, 200, "{account}");
    }
    edge.finish().await
}
